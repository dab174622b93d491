"""Photographs that were resized after their cameras were solved, in layouts that state no size.

The principal point hints at the factor. Matched features then measure it: only at the right one do
they lie on each other's epipolar lines.
"""

import math
from dataclasses import replace

import cv2
import numpy as np

from recon.scene.camera import Camera
from recon.scene.pixels import view_image
from recon.scene.scene import Scene, View

SUSPICIOUS = 0.06  # How far the principal point must be from the middle on both axes.
SEARCH = 1.15  # Around the factor that it hints at.
MATCHING_SIZE, PAIRS, MIN_MATCHES = 800, 4, 20
MAX_MISS = 0.5  # Pixels from the epipolar line, in the median.

Matches = tuple[Camera, Camera, np.ndarray, np.ndarray]  # Two cameras, and (N, 3) pixels in each.


def fit_intrinsics(scene: Scene) -> Scene:
    """The scene with its intrinsics scaled to its photographs, where that is clearly right."""
    views = list(scene.views.values())
    if len(views) < 2:
        return scene
    hints = np.median(
        [(view.camera.intrinsics[:2, 2] + 0.5) / view.camera.size[::-1] for view in views], 0
    )
    if min(hints) <= 0 or not (min(hints) > 0.5 + SUSPICIOUS or max(hints) < 0.5 - SUSPICIOUS):
        return scene
    matches = [m for view in views[:: -(-len(views) // PAIRS)] if (m := _match(view, views))]
    if not matches:
        return scene
    factors = 2 * hints.mean() * np.geomspace(1 / SEARCH, SEARCH, 281)
    best = min(factors, key=lambda factor: _miss(matches, factor))
    # Rigs that move along one axis fit any factor alike; a simple one is then the likeliest.
    simple = round(2 * hints.mean()) if hints.mean() > 0.5 else 1 / round(0.5 / hints.mean())
    if factors[0] < simple < factors[-1] and _miss(matches, simple) < 2 * _miss(matches, best):
        best = simple
    if not _miss(matches, best) < min(MAX_MISS, _miss(matches, 1) / 3):
        return scene
    fitted = {view.id: replace(view, camera=_scaled(view.camera, best)) for view in views}
    return replace(scene, views=fitted).noting(
        f"The intrinsics were for {best:.4g} times the image size, and are scaled to fit."
    )


def _scaled(camera: Camera, factor: float) -> Camera:
    scale = np.array([[1, 0, (1 - factor) / 2], [0, 1, (1 - factor) / 2], [0, 0, factor]]) / factor
    return replace(camera, intrinsics=scale @ camera.intrinsics)


def _match(view: View, views: list[View]) -> Matches | None:
    """Features that `view` shares with the view nearest to it."""
    distances = [math.dist(x.camera.centre, view.camera.centre) or np.inf for x in views]
    pair, pixels, descriptors = (view, views[np.argmin(distances)]), [], []
    for each in pair:
        small = each.camera.limited_to(MATCHING_SIZE)
        sift = cv2.SIFT.create(2000, enable_precise_upscale=True)
        points, described = sift.detectAndCompute(view_image(each, small), None)
        if len(points) < MIN_MATCHES:
            return None
        to_full = each.camera.intrinsics @ np.linalg.inv(small.intrinsics)
        pixels.append(np.array([(*point.pt, 1) for point in points]) @ to_full.T)
        descriptors.append(described)
    nearest = cv2.BFMatcher().knnMatch(descriptors[0], descriptors[1], 2)
    clear = [(a.queryIdx, a.trainIdx) for a, b in nearest if a.distance < 0.7 * b.distance]
    if len(clear) < MIN_MATCHES:
        return None
    first, second = np.transpose(clear)
    return pair[0].camera, pair[1].camera, pixels[0][first], pixels[1][second]


def _miss(matches: list[Matches], factor: float) -> float:
    """The median distance from the epipolar lines, in pixels at the size of the matching."""
    misses = []
    for first, second, here, there in matches:
        transfer = _scaled(first, factor).transfer_to(_scaled(second, factor))
        lines = np.cross(transfer[:, 3], here @ transfer[:, :3].T)
        distances = abs((lines * there).sum(1)) / np.hypot(*lines.T[:2]).clip(1e-300)
        misses.append(distances * min(1, MATCHING_SIZE / max(second.size)))
    return float(np.median(np.concatenate(misses)))
