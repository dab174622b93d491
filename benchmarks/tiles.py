"""`recon mvs` on three generated views of 24 megapixels: its memory, and the seams of its tiles."""

import tempfile
from pathlib import Path

import numpy as np

from benchmarks import inputs
from benchmarks.measure import Targets, recon
from recon.formats.pfm import read_pfm

SIZE = (4000, 6000)


def main() -> None:
    with tempfile.TemporaryDirectory() as name:
        inputs.capture(Path(name), 3, SIZE)
        cost = recon("mvs", "scene", "--out", "run", "--max-size", SIZE[1], folder=Path(name))
        depth = read_pfm(Path(name, "run/depth_est/00000001.pfm"))
    error = SIZE[1] * inputs.STEP * (1 / depth - 1 / inputs.wall_view(0, SIZE).depth)
    error, targets = error[100:-100, 700:-700], Targets()  # Where both sources see.
    print(f"{cost.seconds:.0f} s; median error {np.median(abs(error)):.3f} px")
    targets.at_most("peak GB", cost.gigabytes, 8)
    step = max(abs(np.diff(np.median(error, axis))).max() for axis in (0, 1))
    targets.at_most("largest step between rows or columns, px", step, 0.05)
    targets.finish()


if __name__ == "__main__":
    main()
