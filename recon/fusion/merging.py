"""Filtered depth maps to one cloud that holds each surface point once."""

from itertools import product
from typing import NamedTuple

import numpy as np

from recon.formats.clouds import Cloud
from recon.kernels.coverage import mark_covered
from recon.kernels.normals import surface_normals
from recon.scene.camera import Camera


class Patch(NamedTuple):
    """The points that one view added."""

    origin: np.ndarray  # (3,) float64: its camera's centre, which keeps float32 enough for the rest
    points: np.ndarray  # (N, 3) from the origin, along the world's axes
    normals: np.ndarray  # (N, 3)
    colours: np.ndarray  # (N, 3)
    corners: np.ndarray  # (8, 3) of a box around the points, in the world


class CloudBuilder:
    """Takes views in turn; each adds only the pixels that no earlier point already stands for."""

    def __init__(self, max_depth_error: float) -> None:
        self.max_depth_error = max_depth_error
        self.patches: list[Patch] = []

    def add(self, depth: np.ndarray, image: np.ndarray, camera: Camera) -> None:
        """`depth` is (H, W) with 0 for none, and `image` is (H, W, 3)."""
        covered = depth == 0
        matrix = camera.intrinsics @ camera.extrinsics[:3, :3]
        for patch in self.patches:
            if _may_see(camera, patch.corners):
                shift, tolerance = patch.origin - camera.centre, self.max_depth_error
                mark_covered(patch.points, patch.normals, matrix, shift, depth, tolerance, covered)
        y, x = np.divmod(np.flatnonzero(~covered), depth.shape[1])
        if not len(x):
            return
        points = (camera.unproject(x, y, depth[y, x]) - camera.centre).astype(np.float32)
        normals = surface_normals(depth, x, y, camera.intrinsics)
        normals = normals @ camera.pose[:3, :3].T.astype(np.float32)
        corners = np.array(list(product(*((axis.min(), axis.max()) for axis in points.T))))
        origin = camera.centre
        self.patches.append(Patch(origin, points, normals, image[y, x], corners + origin))

    def cloud(self) -> Cloud:
        if not self.patches:
            return Cloud(np.empty((0, 3)), np.empty((0, 3), np.uint8), np.empty((0, 3), np.float32))
        return Cloud(
            np.concatenate([patch.points + patch.origin for patch in self.patches]),
            np.concatenate([patch.colours for patch in self.patches]),
            np.concatenate([patch.normals for patch in self.patches]),
        )


def _may_see(camera: Camera, corners: np.ndarray) -> bool:
    """False if a box lies wholly beyond one side of the camera's frustum."""
    u, v, z = camera.intrinsics @ camera.extrinsics[:3, :3] @ (corners - camera.centre).T
    height, width = camera.size
    return not np.any(np.all([z < 0, u < -z, v < -z, u > width * z, v > height * z], axis=1))
