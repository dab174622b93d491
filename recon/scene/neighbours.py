"""Which views to match with which."""

from collections.abc import Mapping
from dataclasses import replace

import numpy as np

from recon.scene.camera import Camera
from recon.scene.scene import Scene, Skipped, View

MAX_NEIGHBOURS = 10
# Angles between two rays to one point, in degrees.
BEST_ANGLE, NARROWEST_ANGLE, WIDEST_ANGLE = 8, 0.05, 75


def with_neighbours(scene: Scene) -> Scene:
    """Every view with usable neighbours: those that its layout lists, else the best placed."""
    cameras = {number: view.camera for number, view in scene.views.items()}
    views, skipped = {}, list(scene.skipped)
    for number, view in scene.views.items():
        if view.depth_range is None:
            skipped.append(Skipped(number, f"{view.image} has no depth range in its camera file."))
            continue
        points = frustum_points(view.camera, *view.depth_range)
        listed = {other: cameras[other] for other in view.neighbours if other in cameras}
        scores = pair_scores(view.camera, points, listed)
        chosen = [other for other in listed if scores[other] > 0]
        if not chosen:
            scores = pair_scores(view.camera, points, cameras)
            chosen = sorted((n for n in scores if scores[n] > 0), key=lambda n: -scores[n])
        if chosen:
            views[number] = replace(view, neighbours=tuple(chosen))
        else:
            reason = f"{view.image}: no other view sees its scene from another place."
            skipped.append(Skipped(number, reason))

    def among_kept(view: View) -> View:
        kept = [other for other in view.neighbours if other in views]
        return replace(view, neighbours=tuple(kept[:MAX_NEIGHBOURS]))

    views = {number: among_kept(view) for number, view in views.items()}
    return replace(scene, views=views, skipped=tuple(skipped))


def frustum_points(camera: Camera, near: float, far: float) -> np.ndarray:
    """(N, 3) points spread through the part of the world that a view searches."""
    height, width = camera.size
    depths = np.geomspace(max(near, far / 50), far, 6)[1:-1]
    grid = np.meshgrid(np.linspace(0.1, 0.9, 6) * width, np.linspace(0.1, 0.9, 6) * height, depths)
    return camera.unproject(*(axis.ravel() for axis in grid))


def pair_scores(
    camera: Camera, points: np.ndarray, others: Mapping[int, Camera]
) -> dict[int, float]:
    """How well each other camera would triangulate `points`, (N, 3): 0 for not at all, up to 1."""
    rays = _unit(points - camera.centre)
    scores = {}
    for number, other in others.items():
        pixels, depths = other.project(points)
        seen = (depths > 0) & ((pixels >= 0) & (pixels < other.size[::-1])).all(1)
        cosines = (rays * _unit(points - other.centre)).sum(1)
        angles = np.degrees(np.arccos(cosines.clip(-1, 1)))
        # Precision grows with the angle, until the surface starts to look different.
        merit = np.where(
            angles < BEST_ANGLE, angles / BEST_ANGLE, np.exp(-((angles - BEST_ANGLE) ** 2) / 300)
        )
        usable = seen & (angles > NARROWEST_ANGLE) & (angles < WIDEST_ANGLE)
        scores[number] = float((merit * usable).mean())
    return scores


def _unit(vectors: np.ndarray) -> np.ndarray:
    return vectors / np.linalg.norm(vectors, axis=-1, keepdims=True).clip(1e-300)
