"""Completion against plain interpolation, from 64 rings to 500 points and maps with holes.

Ends with status 1 if interpolation wins anywhere.
"""

import argparse
import sys
from collections import defaultdict
from pathlib import Path

import cv2
import numpy as np
from scipy.interpolate import LinearNDInterpolator
from scipy.optimize import minimize

from benchmarks.completion_cases import DATA, held_out_cases, tuning_cases
from recon.completion.completer import DepthCompleter
from recon.completion.confidence import TOLERANCE, error_cues
from recon.completion.coverage import measure_coverage
from recon.completion.settings import CompletionSettings

SAMPLES = 3000  # Pixels a case, for fitting the confidence.


def interpolate(sparse: np.ndarray) -> np.ndarray:
    """Linear on Delaunay triangles, and the nearest value outside them."""
    known, dense = sparse > 0, measure_coverage(sparse).nearest
    rims = known & (cv2.erode(known.view(np.uint8), np.ones((3, 3), np.uint8)) == 0)
    linear = LinearNDInterpolator(np.argwhere(rims), sparse[rims])(np.argwhere(~known))
    dense[~known] = np.where(np.isnan(linear), dense[~known], linear)
    return dense


def errors(depth: np.ndarray, truth: np.ndarray) -> tuple[float, float]:
    """RMSE and MAE in millimetres."""
    error = 1000 * np.abs(depth - truth)
    return np.sqrt(np.mean(error**2)), error.mean()


def fit_confidence(samples: np.ndarray) -> np.ndarray:
    """Each row holds the cues, and then 1 if the depth was within the tolerance."""
    cues, sign = samples[:, :-1], 2 * samples[:, -1] - 1

    def loss(weights: np.ndarray) -> float:
        return np.logaddexp(0, -sign * (cues @ weights[:-1] + weights[-1])).mean()

    return minimize(loss, np.zeros(samples.shape[1])).x


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--data", type=Path, default=DATA)
    parser.add_argument("--weights", default=CompletionSettings.weights)
    parser.add_argument("--tuning", action="store_true", help="use training and generated frames")
    options = parser.parse_args()
    if not options.data.is_dir():
        return print(f"Skipped: the real data in {options.data} is absent.")
    completer = DepthCompleter(CompletionSettings(weights=options.weights))
    rows, pixels, samples, rng = defaultdict(list), [], [], np.random.default_rng(0)
    for case in (tuning_cases if options.tuning else held_out_cases)(options.data):
        result, scored = completer(case.image, case.sparse), case.truth > 0
        depth, truth, confidence = (
            result.depth[scored],
            case.truth[scored],
            result.confidence[scored],
        )
        good, kept = np.abs(depth / truth - 1) < TOLERANCE, confidence >= 0.5
        plain = errors(interpolate(case.sparse)[scored], truth)
        rows[case.name].append(
            (*errors(depth, truth), *plain, 100 * kept.mean(), errors(depth[kept], truth[kept])[0])
        )
        chosen = rng.integers(len(truth), size=SAMPLES)
        pixels.append(np.column_stack([confidence, good])[chosen])
        cues = [cue[scored] for cue in error_cues(result.depth, measure_coverage(case.sparse))]
        samples.append(np.column_stack([*cues, good])[chosen])

    print(
        "| Input | RMSE / MAE, mm | Interpolation | Confident | Their RMSE |"
        + "\n"
        + "|---" * 5
        + "|"
    )
    means = {name: np.mean(values, 0) for name, values in rows.items()}
    for name, values in means.items():
        print("| {} | {:.0f} / {:.1f} | {:.0f} / {:.1f} | {:.0f}% | {:.0f} |".format(name, *values))
    confidence, good = np.vstack(pixels).T
    print(f"\nShare within {TOLERANCE:.0%} of the truth, by confidence:")
    for low, high in ((0, 0), (0.01, 0.5), (0.5, 0.75), (0.75, 0.9), (0.9, 1)):
        print(f"  {low} to {high}: {good[(confidence >= low) & (confidence <= high)].mean():.0%}")
    if options.tuning:
        print("Fitted cue weights and bias:", fit_confidence(np.vstack(samples)).round(2))
    if lost := [name for name, values in means.items() if (values[:2] >= values[2:4]).any()]:
        sys.exit(f"Interpolation wins on: {'; '.join(lost)}")


if __name__ == "__main__":
    main()
