"""The failures that users see. Each message names the file, the cause and the remedy."""


class ReconError(Exception):
    """A failure that needs no traceback."""

    exit_status = 1


class InputError(ReconError):
    """The input, an option or the place for the output is unusable."""

    exit_status = 2


class RunError(ReconError):
    """The input was accepted, but the work failed."""
