"""The depths between which a view is searched."""

from collections.abc import Sequence

import numpy as np

from recon.scene.camera import Camera
from recon.scene.neighbours import frustum_points
from recon.scene.scene import View

Range = tuple[float, float]

OUTLIERS = 0.001  # The share of measured depths at each end that a range may leave out.
TOLERATED = 0.003  # The share that a range from a file may cut off before it is widened.
DEEPEST = 1000  # Far over near. Beyond it, depth is as good as infinite.
SLACK = 2  # A file's limit counts only within this factor of what was measured.


def overlap_range(camera: Camera, sources: Sequence[Camera]) -> Range:
    """All depths at which some source could see a part of what `camera` does."""
    baseline = np.mean([np.linalg.norm(source.centre - camera.centre) for source in sources])
    depths = baseline * np.geomspace(0.7, 1e4, 100)
    points, shares = frustum_points(camera, depths), []
    for source in sources:
        pixels, z = source.project(points)
        seen = (z > 0) & ((pixels >= 0) & (pixels < source.size[::-1])).all(1)
        shares.append(seen.reshape(len(depths), -1).mean(1))
    best = np.max(shares, 0)
    shared = np.flatnonzero(best >= 0.3 * best.max())
    return float(depths[max(shared[0] - 1, 0)]), float(depths[min(shared[-1] + 1, len(depths) - 1)])


def hinted_range(view: View) -> Range | None:
    """What the camera file says, or else what the sparse points do, less their outliers."""
    if view.depth_range or view.landmarks is None:
        return view.depth_range
    depths = view.camera.project(view.landmarks)[1]
    if np.count_nonzero(depths > 0) < 10:
        return None
    near, far = np.quantile(depths[depths > 0], (0.02, 0.9))
    return 0.9 * near, 1.1 * far


def checked_range(hint: Range | None, measured: np.ndarray) -> Range:
    """A range that holds `measured`, (N,) depths. A `hint` stands as far as it fits them."""
    near, far = np.quantile(measured, (OUTLIERS, 1 - OUTLIERS))
    margin = 0.05 * (1 / near - 1 / far)
    near, far = 1 / (1.08 / near + margin), 1 / max(0.96 / far - margin, 1 / (DEEPEST * near))
    near, far = (float(f"{limit:.3g}") for limit in (near, far))
    if hint is None or hint[0] > far or hint[1] < near:
        return near, far
    hinted_near, hinted_far = hint
    if np.mean(measured < hinted_near) <= TOLERATED and hinted_near > near / SLACK:
        near = hinted_near
    if np.mean(measured > hinted_far) <= TOLERATED and hinted_far < far * SLACK:
        far = hinted_far
    return near, far


def plausible_range(hint: Range | None, overlap: Range) -> Range:
    """Where nothing could be measured: the hint, as far as the views overlap there."""
    near, far = max((hint or overlap)[0], overlap[0]), min((hint or overlap)[1], overlap[1])
    return (near, far) if near < far else overlap
