"""What every command shows. Results go to standard output; all else goes to standard error."""

import logging
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path

from rich.console import Console

from recon.progress import Progress

# Markup is off, so that a file called "[red]" or ":smile:" is shown as it is.
results = Console(markup=False, emoji=False, highlight=False, soft_wrap=True)
messages = Console(markup=False, emoji=False, highlight=False, soft_wrap=True, stderr=True)


class MessageHandler(logging.Handler):
    """Shows the package's log above any progress bars."""

    def emit(self, record: logging.LogRecord) -> None:
        if record.levelno >= logging.WARNING:
            messages.print(f"Warning: {record.getMessage()}", style="yellow")
        else:
            messages.print(record.getMessage())


@contextmanager
def progress_bars() -> Iterator[Progress]:
    """A `Progress` that draws one bar, with the time left, for each step that reports."""
    from rich import progress

    bars = progress.Progress(
        progress.TextColumn("{task.description}", markup=False),
        progress.BarColumn(),
        progress.MofNCompleteColumn(),
        progress.TimeRemainingColumn(elapsed_when_finished=True),
        console=messages,
        refresh_per_second=4,
    )
    tasks: dict[str, progress.TaskID] = {}

    def report(step: str, done: int, total: int) -> None:
        if step not in tasks:
            bars.start()
            tasks[step] = bars.add_task(step, total=total)
        bars.update(tasks[step], completed=done, total=total)

    try:
        yield report
    finally:
        if tasks:
            bars.stop()


def print_summary(rows: Iterable[tuple[str, object]]) -> None:
    """Labels and values in two columns, never wrapped, so that paths can be copied."""
    rows = list(rows)
    width = max(len(label) for label, _ in rows)
    for label, value in rows:
        results.print(f"{label:<{width}}  {value}")


def file_rows(written: Iterable[Mapping[str, Path]], folders: bool) -> list[tuple[str, object]]:
    """A row of the summary for each kind of file: its path or, with `folders`, its folder."""
    places = {kind: path for files in written for kind, path in files.items()}
    return [(kind.capitalize(), x.parent if folders else x) for kind, x in places.items()]
