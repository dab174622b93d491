"""`recon stereo` beside OpenCV's SGBM: errors on the `val` sets.

Status 1 if a target is missed.
"""

import argparse
import math
import sys
import time
from collections.abc import Callable
from pathlib import Path
from statistics import fmean

import cv2
import numpy as np

from benchmarks.measure import SHARED
from recon.evaluation.disparity import disparity_errors
from recon.formats.stereo_layouts import StoredPair, kitti_pairs, middlebury_pairs
from recon.formats.weights import weights_path
from recon.stereo.consistency import fill_rows
from recon.stereo.matcher import StereoMatcher
from recon.stereo.settings import StereoSettings
from recon.training.stereo.datasets import read_sample

TARGETS = {
    ("middlebury", "recon"): ("bad2", 7.0),
    ("kitti-stereo", "recon"): ("d1", 5.0),
    ("kitti-stereo", "recon --weights kitti"): ("d1", 3.5),
}

Method = Callable[[np.ndarray, np.ndarray, StoredPair], np.ndarray]


def sgbm(left: np.ndarray, right: np.ndarray, pair: StoredPair) -> np.ndarray:
    """The 3WAY mode, given the range; its holes are filled from the background."""
    assert pair.left
    calibration, block, count = pair.left.with_name("calib.txt"), 5, 128
    if calibration.exists():
        stated = int(calibration.read_text().split("ndisp=")[1].split()[0])
        block, count = 3, 16 * math.ceil(stated / 16)
    penalties, mode = (24 * block**2, 96 * block**2), cv2.STEREO_SGBM_MODE_SGBM_3WAY
    matcher = cv2.StereoSGBM.create(0, count, block, *penalties, 1, 63, 10, 100, 2, mode)
    padded = (np.pad(x, ((0, 0), (count, 0), (0, 0)), "edge") for x in (left, right))
    disparity = matcher.compute(*padded)[:, count:] / np.float32(16)
    return fill_rows(disparity, disparity < 0)


def ours(settings: StereoSettings) -> Method:
    matcher = StereoMatcher(settings)
    return lambda left, right, _: matcher(left, right).disparity


def score(method: Method, pairs: list[StoredPair]) -> dict[str, float]:
    """Means by pair, over all pixels with truth."""
    rows = []
    for pair in [pairs[0], *pairs]:
        sample = read_sample(pair)
        began, known = time.perf_counter(), sample.disparity > 0
        disparity = method(sample.left, sample.right, pair)
        seconds = {"seconds": time.perf_counter() - began}
        rows.append(disparity_errors(disparity[known], sample.disparity[known]) | seconds)
    return {key: fmean(row[key] for row in rows[1:]) for key in rows[0]}  # The first warms up.


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--data", type=Path, default=SHARED / "data")
    parser.add_argument("--split", choices=("val", "train"), default="val")
    options = parser.parse_args()
    sets = {
        "middlebury": middlebury_pairs(options.data / "middlebury" / options.split),
        "kitti-stereo": kitti_pairs(options.data / "kitti-stereo" / options.split),
    }
    if not all(sets.values()):
        return print(f"Skipped: the real data in {options.data} is absent.")
    methods = {
        "SGBM": sgbm,
        "recon --fast": ours(StereoSettings(fast=True)),
        "recon": ours(StereoSettings()),
    }
    if weights_path("kitti", "cascade").exists():
        methods["recon --weights kitti"] = ours(StereoSettings("kitti"))
    missed = []
    print("| Set | Method | EPE px | bad2 % | D1 % | Pair s |\n" + "| --- " * 6 + "|")
    for name, pairs in sets.items():
        for label, method in methods.items():
            if ("--fast" if name == "kitti-stereo" else "kitti") in label:
                continue
            row = score(method, pairs)
            cells = " | ".join(f"{row[key]:.2f}" for key in ("epe", "bad2", "d1", "seconds"))
            print(f"| {name} | {label} | {cells} |", flush=True)
            key, target = TARGETS.get((name, label), ("epe", math.inf))
            if row[key] > target:
                missed.append(f"{key} of {target} % on {name} for {label}")
    if missed:
        sys.exit(f"Missed: {'; '.join(missed)}.")


if __name__ == "__main__":
    main()
