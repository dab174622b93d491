"""`recon label-drive`."""

from pathlib import Path
from typing import Annotated

import typer

from recon.cli.console import print_summary, progress_bars


def command(
    drive: Annotated[
        Path, typer.Argument(help="A raw KITTI *_sync folder, with its calibration beside it.")
    ],
    out: Annotated[Path, typer.Option(help="Folder for the frames.", metavar="DIR")] = Path(
        "out/labelled"
    ),
) -> None:
    """Make model-labelled frames for `recon train completion` from a raw KITTI drive."""
    from recon.training.completion.labelling import label_drive

    with progress_bars() as progress:
        count = label_drive(drive, out, progress)
    print_summary([("Model-labelled frames", count), ("Folder", out)])
