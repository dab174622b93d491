"""How far completed depth can be trusted."""

import math

import cv2
import numpy as np

from recon.completion.coverage import Coverage, distance_to
from recon.completion.resampling import local_ratio

# Confidence is the chance of a relative error under this.
TOLERANCE = 0.05
# A logistic model of `error_cues`; `python -m benchmarks.completion_quality --tuning` fits it.
CUE_WEIGHTS, BIAS = (-1.18, -1.43, -0.64), -1.84
# Holes in a dense map count as enclosed up to this radius, as a share of the frame's diagonal.
HOLE_RADIUS = 0.05


def estimate_confidence(depth: np.ndarray, coverage: Coverage) -> np.ndarray:
    """(H, W) float32 in 0 to 1; 0 wherever measurements do not enclose the pixel."""
    cues = error_cues(depth, coverage)
    odds_against = np.exp(-BIAS - sum(w * cue for w, cue in zip(CUE_WEIGHTS, cues, strict=True)))
    return enclosure(coverage) / (1 + odds_against)


def error_cues(depth: np.ndarray, coverage: Coverage) -> list[np.ndarray]:
    """Logarithms of the gap, the depth's slope, and its departure from the nearest measurement."""
    departure = cv2.blur(np.abs(np.log(depth / coverage.nearest)), (9, 9))
    slope = np.log(local_ratio(depth, 1))
    return [np.log(coverage.gap + 1), np.log(slope + 0.01), np.log(departure + 0.003)]


def enclosure(coverage: Coverage) -> np.ndarray:
    """1 between measurements, falling to 0 just past the last: above the top ring, in the sky.

    A pixel is outside if a disc that holds no measurement can cover it.
    """
    fade = coverage.spacing + 2
    radius = 2 * fade
    if coverage.dense:
        radius = max(radius, HOLE_RADIUS * math.hypot(*coverage.gap.shape))
    inside = distance_to(coverage.gap > radius).clip(max=radius)
    return ((inside - radius) / fade + 1).clip(0)
