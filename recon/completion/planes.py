"""Blank walls: even areas of an image whose rims show them to be flat.

A hole hundreds of pixels wide is too wide for the network to fill as accurately as stereo
measures. But a plane is linear in inverse depth, and its rim and what hangs on it fix it.
"""

import cv2
import numpy as np

MAX_VARIATION = 4  # Grey levels within 3×3 pixels of the smoothed image.
BLOWN = 245  # An area this bright is more likely sky or a window than a wall.
SKY_BLUE = 25  # So is one at the top of the image whose blue exceeds its red by this much.
MIN_AREA = 0.001  # As a share of the image.
RIM = 8  # Pixels from an area within which depth counts as its rim.
ON_PLANE, BEHIND = 0.006, 0.03  # Shares of the depth.
# A plane holds this share of an area's rim, and its points span this share of the area.
MIN_SUPPORT, MIN_SPAN = 0.15, 0.2
MAX_PLANES, TRIALS, TRIAL_POINTS, CANDIDATES = 3, 400, 1000, 8
MIN_POINTS = 40
# Stereo rounds off corners, which brings a rim forward, so its farther points weigh more.
FAR_WEIGHT = 3


def blank_planes(image: np.ndarray, stereo: np.ndarray, scan: np.ndarray) -> np.ndarray:
    """(H, W) depth on the blank planes, else 0. `stereo` and `scan` are (H, W), 0 for none."""
    square = np.ones((3, 3), np.uint8)
    variation = cv2.morphologyEx(cv2.blur(image, (3, 3)), cv2.MORPH_GRADIENT, square)
    holes = (stereo == 0).view(np.uint8)
    even = cv2.inRange(variation, (0,) * 3, (MAX_VARIATION,) * 3) & holes
    count, labels, stats, _ = cv2.connectedComponentsWithStats(even, connectivity=4)
    edge = cv2.dilate(holes, square) > holes
    planes = np.zeros_like(stereo)
    for label in np.flatnonzero(stats[1:count, cv2.CC_STAT_AREA] > MIN_AREA * even.size) + 1:
        left, top, width, height, _ = stats[label]
        box = np.s_[max(0, top - RIM) : top + height + RIM, max(0, left - RIM) : left + width + RIM]
        area = (labels[box] == label).view(np.uint8)
        red, green, blue, _ = cv2.mean(image[box], area)
        if min(red, green, blue) > BLOWN or (top == 0 and blue > red + SKY_BLUE):
            continue
        rim = cv2.dilate(area, np.ones((2 * RIM + 1,) * 2, np.uint8)) & edge[box]
        depth = _fill_area(area > 0, stereo[box] * rim, scan[box] * area)
        np.copyto(planes[box], depth, where=depth > 0)
    return planes


def _fill_area(area: np.ndarray, rim: np.ndarray, scan: np.ndarray) -> np.ndarray:
    """Walls of one colour may meet unseen, so each plane fills only what its points span."""
    depth, rng = np.zeros_like(rim), np.random.default_rng(0)
    rows, scanned = _rows(rim), _rows(scan)
    if len(rows) < MIN_POINTS:
        return depth
    sample = rows[rng.integers(len(rows), size=TRIAL_POINTS)]
    trials = np.linalg.pinv(rows[rng.integers(len(rows), size=(TRIALS, 3))]).sum(2)
    votes = np.abs(trials @ sample.T - 1) < ON_PLANE
    unclaimed, found = np.ones(TRIAL_POINTS, bool), 0
    for _ in range(CANDIDATES):
        # Points that an earlier candidate held count for little, but corners belong to two.
        best = np.argmax(votes @ np.where(unclaimed, 1, 0.1))
        if votes[best].mean() < MIN_SUPPORT or found == MAX_PLANES:
            break
        plane, support = _refit(trials[best], rows, FAR_WEIGHT), rim
        if np.count_nonzero(np.abs(scanned @ plane - 1) < ON_PLANE) >= MIN_POINTS:
            plane, support = _refit(plane, scanned), np.where(scan > 0, scan, rim)
        unclaimed &= ~votes[best]
        votes[(votes & votes[best]).sum(1) > 0.8 * votes.sum(1)] = False
        span = _span(plane, support)
        new = span & area & (depth == 0)
        if new.sum() < MIN_SPAN * area.sum() or not _is_credible(plane, rim * span, scan * new):
            continue
        y, x = np.nonzero(new)
        depth[y, x] = 1 / (plane[0] * x + plane[1] * y + plane[2])
        found += 1
    return depth.clip(0)


def _rows(sparse: np.ndarray) -> np.ndarray:
    """(N, 3) of (x, y, 1) · depth: its product with a plane is that depth over the plane's."""
    y, x = np.nonzero(sparse)
    return np.column_stack([x, y, np.ones(len(x))]) * sparse[y, x, None]


def _refit(plane: np.ndarray, rows: np.ndarray, far_weight: float = 1) -> np.ndarray:
    for _ in range(6):
        offset = (rows @ plane - 1) / ON_PLANE
        weight = (1 - offset**2).clip(0) * np.where(offset > 0, far_weight, 1)
        plane = np.linalg.lstsq(rows * weight[:, None], weight)[0]
    return plane


def _span(plane: np.ndarray, rim: np.ndarray) -> np.ndarray:
    """The convex hull of the stretches of rim on the plane; others merely cross it."""
    known = rim > 0
    on = np.zeros_like(rim)
    on[known] = np.abs(_rows(rim) @ plane - 1) < ON_PLANE
    window = (4 * RIM + 1,) * 2
    on *= cv2.blur(on, window) > 0.6 * cv2.blur(known.astype(np.float32), window)
    span = np.zeros(rim.shape, np.uint8)
    if on.any():
        cv2.fillConvexPoly(span, cv2.convexHull(cv2.findNonZero(on)), (1,))
    return span > 0


def _is_credible(plane: np.ndarray, rim: np.ndarray, scan: np.ndarray) -> bool:
    """Things may stand before a wall, but nothing is seen behind it, and a scan must confirm it.

    A scan may also hold the wall's other side.
    """
    if np.count_nonzero(_rows(rim) @ plane > 1 + BEHIND) > 0.03 * np.count_nonzero(rim):
        return False
    offset = _rows(scan) @ plane - 1
    on = np.count_nonzero(np.abs(offset) < ON_PLANE)
    return bool(on >= 0.15 * len(offset) and on >= 0.8 * np.count_nonzero(offset < BEHIND))
