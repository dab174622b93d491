"""`recon mvs` with no options on every real capture, and its error against a depth sensor."""

import argparse
import tempfile
from pathlib import Path

import numpy as np

from benchmarks.measure import SHARED, Targets, recon, require_shared
from recon.formats.depth_maps import read_depth
from recon.mvs.run_folder import RunFolder

CAPTURES = SHARED / "data/captures"
RESEARCH_CODE_ERROR = 5.5


def sensor_error(run: RunFolder) -> float:
    """Per cent, unfiltered: the middle eight views, where the sensor reads over 0.5 m."""
    errors = []
    for view in run.read_record().views[2:10]:
        truth = read_depth(CAPTURES / "hololens_000/depth" / Path(view.source).name, 1000)
        depth, known = run.read_map("depth_est", view), truth > 0.5
        errors.append(np.mean(abs(depth[known] / truth[known] - 1)))
    return 100 * float(np.mean(errors))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--keep", type=Path, help="An empty folder to leave the runs in.")
    keep = parser.parse_args().keep
    require_shared()
    print("| Capture | Layout | Views | Seconds | Peak GB | Points | Pixels fused |")
    with tempfile.TemporaryDirectory() as scratch:
        out = keep or Path(scratch)
        for capture in sorted(CAPTURES.iterdir()):
            cost = recon("mvs", capture, "--out", out / capture.name)
            record = RunFolder(out / capture.name).read_record()
            print(
                f"| `{capture.name}` | {record.layout.split()[0]} | {len(record.views)} "
                f"| {cost.seconds:.0f} | {cost.gigabytes:.1f} | {record.fusion.points:,} "
                f"| {record.fusion.consistent / record.fusion.pixels:.0%} |",
                flush=True,
            )
        targets, error = Targets(), sensor_error(RunFolder(out / "hololens_000"))
        targets.at_most("hololens_000: error against the sensor, %", error, RESEARCH_CODE_ERROR)
    targets.finish()


if __name__ == "__main__":
    main()
