"""Time and size of each output: python -m benchmarks.exports RUN. The run is not changed."""

import argparse
import sys
import tempfile
import time
from dataclasses import replace
from pathlib import Path

import numpy as np

from recon.exports.job import write_exports
from recon.exports.settings import ExportSettings
from recon.exports.thinning import sample, thin
from recon.formats.clouds import read_cloud
from recon.mvs.run_folder import RunFolder, RunRecord
from recon.progress import silent

REPORT_SECONDS, REPORT_MEGABYTES = 1, 15  # The targets, for about 50 views.
MANY_VIEWS = 5000


def linked(source: RunFolder, folder: Path, count: int) -> tuple[RunFolder, RunRecord]:
    """A run of `count` views, whose files are links to those of `source` in turn."""
    run, record = RunFolder(folder), source.read_record()
    views = []
    for number in range(count):
        view = record.views[number % len(record.views)]
        views.append(replace(view, id=number))
        for kind in ("depth_est", "confidence", "cams", "images", "previews", "masks"):
            run.file(kind, number).parent.mkdir(parents=True, exist_ok=True)
            run.file(kind, number).symlink_to(source.file(kind, view.id).absolute())
    return run, replace(record, views=views, completion=None)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("run", type=RunFolder)
    source = parser.parse_args().run
    cloud = read_cloud(source.cloud_path)

    def measure(
        name: str, run: tuple[RunFolder, RunRecord], settings: ExportSettings
    ) -> tuple[float, float]:
        began = time.perf_counter()
        (path,) = write_exports(*run, cloud, settings, silent)
        seconds = time.perf_counter() - began
        size = sum(file.stat().st_size for file in (path, *path.rglob("*"))) / 1e6
        print(f"{name:<24}{seconds:6.2f} s{size:7.1f} MB", flush=True)
        return seconds, size

    with tempfile.TemporaryDirectory() as folder:
        run = linked(source, Path(folder, "own"), len(source.read_record().views))
        print(f"{len(run[1].views)} views, {len(cloud):,} points")
        seconds, size = measure("report", run, ExportSettings())
        for suffix in ("pcd", "xyz", "las"):
            measure(suffix, run, ExportSettings(cloud_format=suffix, report=False))
        measure("colmap", run, ExportSettings(colmap=True, report=False))
        measure("mesh", run, ExportSettings(mesh="ply", report=False))
        many = linked(source, Path(folder, "many"), MANY_VIEWS)
        measure(f"report of {MANY_VIEWS} views", many, ExportSettings())
    spacing = float(np.ptp(cloud.points, axis=0).max()) / 500
    thin(sample(cloud, 1000), spacing)  # Loads its kernels.
    began = time.perf_counter()
    kept = len(thin(cloud, spacing))
    print(f"{'thinning':<24}{time.perf_counter() - began:6.2f} s, to {kept:,} points")
    if seconds > REPORT_SECONDS or size > REPORT_MEGABYTES:
        sys.exit(f"The report misses its target of {REPORT_SECONDS} s and {REPORT_MEGABYTES} MB.")


if __name__ == "__main__":
    main()
