"""Running the network at the sizes that suit a frame's gaps.

It is trained on gaps of some pixels. Wider ones are filled better at a smaller size, so the
frame is halved while they remain, and each pixel blends the sizes by its own gap.
"""

import math
from collections.abc import Callable

import cv2
import numpy as np

from recon.completion.coverage import Coverage
from recon.completion.resampling import enlarge_depth, resize_sparse
from recon.formats.images import resize_image

Predictor = Callable[[np.ndarray, np.ndarray], np.ndarray]
"""From (H, W, 3) uint8 and (H, W) sparse depth to (H, W) dense depth."""

# The half-size result's share rises from nothing to COARSE_SHARE between these gaps, in pixels.
NARROW_GAP, WIDE_GAP, COARSE_SHARE = 3, 12, 0.8
# The half size is skipped when its mean share among the missing pixels would be under this.
WORTHWHILE_SHARE = 0.15
MAX_HALVINGS = 3
MIN_SIDE = 32
# The first size is small enough to bring the measurements' spacing down to this, in pixels.
MAX_SPACING = 32
# The network sees this far beyond the outermost measurements, in pixels.
MARGIN = 8


def predict_depth(
    predict: Predictor,
    image: np.ndarray,
    sparse: np.ndarray,
    coverage: Coverage,
    max_megapixels: float,
) -> np.ndarray:
    """(H, W) float32. Beyond the measurements' bounds and a margin, the border is repeated."""
    height, width = sparse.shape
    left, top, columns, rows = cv2.boundingRect((sparse > 0).view(np.uint8))
    margin = max(MARGIN, math.ceil(2 * coverage.spacing))
    y, x = _window(top, rows, margin, height), _window(left, columns, margin, width)
    image, sparse, gap = image[y, x], sparse[y, x], coverage.gap[y, x]
    shrinks = [
        max(1, coverage.spacing / MAX_SPACING, math.sqrt(sparse.size / 1e6 / max_megapixels))
    ]
    gaps = coverage.gap[top : top + rows, left : left + columns]
    gaps = gaps[gaps > 0]
    while (
        len(shrinks) <= MAX_HALVINGS
        and min(sparse.shape) >= 2 * MIN_SIDE * shrinks[-1]
        and _coarse_share(gaps / shrinks[-1]).sum() > WORTHWHILE_SHARE * len(gaps)
    ):
        shrinks.append(2 * shrinks[-1])
    depth = None
    for shrink in reversed(shrinks):
        size = (math.ceil(sparse.shape[0] / shrink), math.ceil(sparse.shape[1] / shrink))
        coarse, depth = depth, predict(resize_image(image, size), resize_sparse(sparse, size))
        if coarse is not None:
            share = _coarse_share(resize_image(gap, size) / shrink)
            depth = depth + share * (enlarge_depth(coarse, size) - depth)
    assert depth is not None
    beyond = ((y.start, height - y.stop), (x.start, width - x.stop))
    return np.pad(enlarge_depth(depth, sparse.shape), beyond, "edge")


def _coarse_share(gap: np.ndarray) -> np.ndarray:
    span = WIDE_GAP / NARROW_GAP
    return np.log((gap / NARROW_GAP).clip(1, span)) * (COARSE_SHARE / math.log(span))


def _window(start: int, length: int, margin: int, limit: int) -> slice:
    """The span with its margins, and as much more as the network would fill with padding."""
    first, last = max(0, start - margin), min(limit, start + length + margin)
    length = min(limit, math.ceil((last - first) / MIN_SIDE) * MIN_SIDE)
    first = max(0, last - length)
    return slice(first, first + length)
