"""The left-right check, and what stands in for the pixels that fail it."""

import cv2
import numpy as np

TOLERANCE, RELATIVE_TOLERANCE = 1.5, 0.02  # Pixels, and a share of the disparity.
DOUBTED = 0.5  # Under this confidence the network's own guess at a hidden pixel is not kept.


def mismatches(left: np.ndarray, right: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """(H, W) bool, for two images' disparities: the left pixels whose match leads elsewhere, and
    those whose match lies outside the right image."""
    height, width = left.shape
    columns = np.arange(width, dtype=np.float32) - left
    rows = np.repeat(np.arange(height, dtype=np.float32)[:, None], width, 1)
    back = cv2.remap(right, columns, rows, cv2.INTER_NEAREST, None, cv2.BORDER_REPLICATE)
    outside = columns < -0.5
    return (cv2.absdiff(back, left) > TOLERANCE + RELATIVE_TOLERANCE * left) & ~outside, outside


def with_background(
    disparity: np.ndarray, confidence: np.ndarray, failed: np.ndarray
) -> np.ndarray:
    """A doubted pixel that fails the check is no nearer than the surfaces beside its gap."""
    behind = fill_rows(disparity, failed)
    return np.where(confidence < DOUBTED, np.minimum(disparity, behind), disparity)


def fill_rows(values: np.ndarray, gaps: np.ndarray) -> np.ndarray:
    """(H, W): each run of `gaps` in a row takes the smaller of the values at its ends, or the one
    that it has. A row that is all gap stays as it is."""
    border = ((0, 0), (1, 1))
    framed = np.pad(values, border, constant_values=np.inf).ravel()
    missing = np.pad(gaps, border).ravel()
    before, last = np.flatnonzero(missing[1:] != missing[:-1]).reshape(-1, 2).T
    ends = np.repeat(np.minimum(framed[before], framed[last + 1]), last - before)
    framed[missing] = np.where(ends < np.inf, ends, framed[missing])
    return framed.reshape(len(values), -1)[:, 1:-1]
