"""`recon complete` from process start to exit, on KITTI. Status 1 if a target is missed."""

import argparse
import shutil
import sys
import tempfile
from pathlib import Path

from benchmarks.completion_cases import DATA
from benchmarks.measure import recon

SINGLE_SECONDS, FOLDER_SECONDS = 3.0, 0.15
COPIES = 8


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--data", type=Path, default=DATA)
    root = parser.parse_args().data / "kitti-completion/val"
    if not root.is_dir():
        return print(f"Skipped: the real data in {root} is absent.")
    missed = False
    with tempfile.TemporaryDirectory() as name:
        scratch = Path(name)
        folders = [scratch / kind for kind in ("image", "velodyne_raw", "intrinsics")]
        for folder in folders:
            folder.mkdir()
            for index, path in enumerate(sorted((root / folder.name).iterdir()) * COPIES):
                shutil.copyfile(path, folder / f"{index}{path.suffix}")
        count, out = len(list(folders[0].iterdir())), ("--out", scratch / "out")
        one = (folders[0] / "0.png", folders[1] / "0.png", *out)
        for label, options in (("no cloud", ()), ("with clouds", ("--calibration", folders[2]))):
            single = min(recon("complete", *one, *options).seconds for _ in range(2))
            each = (recon("complete", *folders[:2], *out, *options).seconds - single) / (count - 1)
            print(f"{label}: one frame {single:.2f} s; each further frame {each:.3f} s")
            missed |= single > SINGLE_SECONDS or (each > FOLDER_SECONDS and not options)
    if missed:
        sys.exit(f"The targets are {SINGLE_SECONDS} s and, with no cloud, {FOLDER_SECONDS} s.")


if __name__ == "__main__":
    main()
