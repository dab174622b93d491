"""Time `recon eval` on generated scans, beside the public evaluators if their checkouts are named.

    python -m benchmarks.evaluation dtu [--scale 0.1] [--peer DTUeval-python]
    python -m benchmarks.evaluation tnt [--peer TanksAndTemples --peer-python PYTHON]

Each figure is of a whole process, start-up included. The exit status is 1 if a target is missed.
"""

import argparse
import json
import math
import multiprocessing
import os
import re
import subprocess
import sys
import tempfile
import time
from dataclasses import dataclass
from pathlib import Path

import numpy as np

# Points of the result and of the truth at --scale 1.
SIZES = {"dtu": (25_000_000, 3_000_000), "tnt": (1_000_000, 500_000)}
KEYS = {"dtu": ("accuracy", "completeness", "overall"), "tnt": ("precision", "recall", "fscore")}
SPACING = 0.21  # Of the truth's points, in DTU's millimetres.
TNT_UNIT = 0.025  # Metres for each of those, which puts Barn's threshold among the errors.
VIEWS = 49
AGREEMENT, SPEED_UP, GIGABYTES = 0.005, 5, 3


@dataclass(frozen=True)
class Run:
    output: str
    seconds: float
    cpu_seconds: float
    gigabytes: float


def terrain(results: int, truths: int, seed: int) -> tuple[np.ndarray, np.ndarray, float]:
    """A result, its truth, and their width. Any size has the same density of points.

    Like a fused cloud, the result is made of overlapping views, each with a bias of its own. It
    has noise with long tails, holes up to 50 mm wide, and 1% of outliers up to 40 mm off.
    """
    rng = np.random.default_rng(seed)
    width = SPACING * math.sqrt(truths)

    def surface(count: int, corner: np.ndarray, side: float) -> np.ndarray:
        steps = np.linspace(0, side, math.isqrt(count - 1) + 1)
        x, y = (grid.ravel()[:count] for grid in np.meshgrid(steps, steps))
        x, y = corner[:, None] + [x, y] + rng.normal(0, 0.01, (2, count))
        return np.column_stack(
            [x, y, 18 * np.sin(x / 23) * np.cos(y / 31) + 2 * np.sin(x / 5 + y / 3)]
        )

    views = []
    for _ in range(VIEWS):
        count = results // VIEWS + 1
        corner = rng.uniform(-0.15, 0.55, 2) * width
        view = surface(round(1.8 * count), corner, 0.6 * width)
        holes = np.sin(view[:, 0] / 29 + 1) * np.sin(view[:, 1] / 37) > 0.75
        view = view[~holes][:count]
        view[:, 2] += rng.normal(0, 0.1) + 0.12 * rng.standard_t(3, len(view))
        strays = rng.random(len(view)) < 0.01
        view[strays] += rng.uniform(-40, 40, (strays.sum(), 3))
        views.append(view.astype(np.float32))
    return np.vstack(views)[:results], surface(truths, np.zeros(2), width), width


def generate(dataset: str, root: Path, scale: float, seed: int) -> None:
    from examples import make_benchmark
    from recon.evaluation.datasets.dtu import Region
    from recon.formats.clouds import Cloud, write_cloud

    result, truth, width = terrain(*(round(scale * count) for count in SIZES[dataset]), seed)
    print(f"{len(result):,} points against {len(truth):,}", flush=True)
    if dataset == "tnt":
        corners = (
            width
            * TNT_UNIT
            * np.array([[0.05, 0.1], [0.9, 0.02], [0.7, 0.5], [0.95, 0.9], [0.1, 0.95]])
        )
        crop = {"orthogonal_axis": "Z", "axis_min": -0.45, "axis_max": 0.9}
        crop["bounding_polygon"] = [[x, y, 0] for x, y in corners.tolist()]
        make_benchmark.save_tnt_scene(root, "Barn", truth * TNT_UNIT, result * TNT_UNIT, crop)
        return
    box = np.array([[-5, -5, -50], [width + 5, width + 5, 50]])
    observed = np.ones((np.ptp(box, axis=0) / 2).astype(int), bool)
    observed[: len(observed) // 4, : len(observed) // 3] = False
    region = Region(observed, box, 2.0, np.array([0.01, 0.02, 1, 8]))
    make_benchmark.save_dtu_truth(root / "data" / "dtu", "scan1", truth, region)
    (root / "out" / "scan1").mkdir(parents=True)
    colours, normals = np.zeros(result.shape, np.uint8), np.zeros_like(result)
    write_cloud(root / "out" / "scan1" / "cloud.ply", Cloud(result, colours, normals))


def run(label: str, command: list[object], folder: Path) -> Run:
    with tempfile.TemporaryFile("w+") as output:
        began = time.perf_counter()
        process = subprocess.Popen(
            list(map(str, command)), cwd=folder, stdout=output, stderr=subprocess.DEVNULL
        )
        _, status, usage = os.wait4(process.pid, 0)
        seconds = time.perf_counter() - began
        if status:
            sys.exit(f"This failed in {folder}: {' '.join(map(str, command))}")
        output.seek(0)
        peak = usage.ru_maxrss / (1e9 if sys.platform == "darwin" else 1e9 / 1024)
        done = Run(output.read(), seconds, usage.ru_utime + usage.ru_stime, peak)
    print(f"{label:<18} {seconds:6.1f} s {done.cpu_seconds:6.1f} CPU s {peak:5.2f} GB", flush=True)
    return done


def run_peer(dataset: str, checkout: Path, python: str, root: Path) -> tuple[Run, list[float]]:
    if dataset == "dtu":
        options = "--data out/scan1/cloud.ply --scan 1 --mode pcd --dataset_dir data/dtu"
        done = run("DTUeval-python", [python, checkout / "eval.py", *options.split()], root)
        return done, [float(word) for word in done.output.split()[-3:]]
    options = "--dataset-dir data/tnt/Barn --traj-path out/Barn.log --ply-path out/Barn.ply"
    script = checkout / "python_toolbox" / "evaluation" / "run.py"
    done = run("TanksAndTemples", [python, script, *options.split()], root)
    printed = re.findall(r"^(?:precision|recall|f-score) : (\S+)", done.output, re.MULTILINE)
    return done, [100 * float(value) for value in printed]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("dataset", choices=SIZES)
    parser.add_argument("--scale", type=float, default=1, help="of the numbers of points")
    parser.add_argument("--seed", type=int, default=0, help="of the scene")
    parser.add_argument("--peer", type=Path, help="the evaluator's checkout")
    parser.add_argument("--peer-python", default=sys.executable, help="an interpreter that runs it")
    parser.add_argument("--keep", type=Path, help="a folder for the scan, or one that holds it")
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch:
        root, dataset = options.keep or Path(scratch), options.dataset
        if not (root / "out").exists():
            # In a process of its own, as a child's peak memory starts from its parent's.
            with multiprocessing.get_context("spawn").Pool(1) as pool:
                pool.apply(generate, (dataset, root, options.scale, options.seed))
        command = [sys.executable, "-m", "recon", "eval", "--dataset", dataset, "--json"]
        command += ["--truth", Path("data", dataset)]
        run("recon eval", command, root)
        # The evaluators always write coloured clouds, so this is the run to compare.
        ours = run("recon eval --out", [*command, "--out", "scores"], root)
        scores = [json.loads(ours.output)[key] for key in KEYS[dataset]]
        print("Scores:", *(f"{score:.5f}" for score in scores), flush=True)
        met = ours.gigabytes <= GIGABYTES
        if options.peer:
            peer, theirs = run_peer(dataset, options.peer.resolve(), options.peer_python, root)
            gap = max(abs(mine / other - 1) for mine, other in zip(scores, theirs, strict=True))
            speed_up = peer.seconds / ours.seconds
            print("Theirs:", *(f"{score:.5f}" for score in theirs))
            print(f"They differ by {gap:.3%} at most, and recon is {speed_up:.1f} times as fast.")
            timed = dataset == "dtu" and options.scale >= 1
            met &= gap <= AGREEMENT and (speed_up >= SPEED_UP or not timed)
    sys.exit(0 if met else 1)


if __name__ == "__main__":
    main()
