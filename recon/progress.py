"""How long jobs report. Warnings go to the standard `logging` logger named "recon"."""

from collections.abc import Callable

Progress = Callable[[str, int, int], None]
"""Called with a step's name, the items done so far and their total."""


def silent(step: str, done: int, total: int) -> None:
    """The `Progress` that shows nothing."""
