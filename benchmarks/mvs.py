"""`recon mvs` on real scenes: scores, time beside the research code, and all of DTU's scan 10."""

import argparse
import json
import re
import sys
import tempfile
import time
from pathlib import Path

import numpy as np

from benchmarks.measure import SHARED, Targets, measure, recon, require_shared

SCENES = SHARED / "data/mvs"
# median, within2 and agree of the research code, less the margins that we allow ourselves.
FLOORS = {"scan10-5": (0.380, 97.7, 70.7), "fountain-5": (0.420, 96.8, 79.3)}


def scores(scratch: Path, targets: Targets) -> None:
    for name, (median, within2, agree) in FLOORS.items():
        recon("mvs", SCENES / name, "--out", scratch / name)
        scorer = sys.executable, SHARED / "tools/score_mvs.py"
        score = json.loads(measure(*scorer, SCENES / name, scratch / name / "depth_est").output)
        targets.at_most(f"{name}: median", score["median"], median)
        targets.at_least(f"{name}: within2", score["within2"], within2)
        targets.at_least(f"{name}: agree", score["agree"], agree)


def seconds_a_view(scene: Path) -> float:
    """One image's features and one view's matching: the medians over the scene."""
    from recon import MvsSettings
    from recon.mvs.models.base import Described
    from recon.mvs.models.loading import load_model
    from recon.runtime import inference
    from recon.scene.layouts import read_scene
    from recon.scene.pixels import view_image

    model, views = load_model(MvsSettings()), read_scene(scene).views
    described, features, matching = {}, [], []
    with inference():
        for number, view in [*views.items()] * 2:
            image, began = view_image(view, view.camera), time.perf_counter()
            described[number] = Described(model.describe(image), view.camera)
            features.append(time.perf_counter() - began)
        for number, view in [*views.items()] * 2:
            began = time.perf_counter()
            model.match(
                described[number], [described[n] for n in view.neighbours], *view.depth_range
            )
            matching.append(time.perf_counter() - began)
    return float(np.median(features) + np.median(matching))


def one_view(scratch: Path, targets: Targets) -> None:
    prototype, scene = SHARED / "prototype", SCENES / "scan10-5"
    tuned = dict.fromkeys(("MALLOC_MMAP_THRESHOLD_", "MALLOC_TRIM_THRESHOLD_"), "4000000000")
    command = sys.executable, "-B", prototype / "run_cascade.py", prototype / "cascade.safetensors"
    printed = measure(*command, 3, scene, scratch / "peer", NUMBA_CACHE_DIR=str(scratch), **tuned)
    theirs = sum(map(float, re.findall(r"\d+\.\d*", printed.output)))
    targets.at_most("seconds a view, against the research code's", seconds_a_view(scene), theirs)


def whole_scan(scratch: Path, targets: Targets) -> None:
    targets.at_most("recon --help: seconds", min(recon("--help").seconds for _ in range(3)), 0.3)
    run = recon("mvs", SCENES / "scan10", "--out", scratch / "scan10")
    steps = json.loads((scratch / "scan10/run.json").read_text())["seconds"]
    targets.at_most("scan10: seconds", run.seconds, 40)
    targets.at_most("scan10: peak GB", run.gigabytes, 2)
    targets.at_most("scan10: fusion's share of the time", steps["fusion"] / run.seconds, 0.2)
    print(steps)


def main() -> None:
    parts = {part.__name__: part for part in (scores, whole_scan, one_view)}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--only", choices=parts)
    only = parser.parse_args().only
    require_shared()
    targets = Targets()
    with tempfile.TemporaryDirectory() as scratch:
        for name in [only] if only else parts:
            parts[name](Path(scratch), targets)
    targets.finish()


if __name__ == "__main__":
    main()
