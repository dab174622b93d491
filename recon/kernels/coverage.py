"""Which pixels of a view show a surface point that the cloud already has."""

import numba
import numpy as np
import torch

from recon.kernels.jit import kernel

# Just over half a pixel's diagonal, so points cover every pixel of a view that is no finer than
# the one they came from, while a closer view can still add points between them.
RADIUS = 0.75
# The cosine to the camera under which a point is on the far side of a thin object.
BACK_FACING = -0.25


def mark_covered(
    points: np.ndarray,
    normals: np.ndarray,
    matrix: np.ndarray,
    shift: np.ndarray,
    depth: np.ndarray,
    max_share: float,
    covered: np.ndarray,
) -> None:
    """Set `covered`, (H, W) bool, where a point lands near a pixel and on its `depth`.

    `points` and `normals` are (N, 3) float32, and the camera sees a point at
    `matrix @ (point + shift)`, which is (x·depth, y·depth, depth).
    """
    matrix, shift = matrix.astype(np.float32), shift.astype(np.float32)
    _mark(points, normals, matrix, shift, depth, np.float32(max_share), covered)


def covered_twin(
    points: torch.Tensor,
    normals: torch.Tensor,
    matrix: torch.Tensor,
    shift: torch.Tensor,
    depth: torch.Tensor,
    max_share: float,
) -> torch.Tensor:
    rays = points + shift
    facing = -(rays * normals).sum(1) > BACK_FACING * rays.norm(dim=1)
    u, v, z = (rays @ matrix.T)[facing].T[..., None, None]
    y, x = torch.arange(depth.shape[0])[:, None], torch.arange(depth.shape[1])
    near = (u / z - x) ** 2 + (v / z - y) ** 2 < RADIUS**2
    return (near & (abs(z - depth) < max_share * depth)).any(0)


@kernel
def _mark(
    points: np.ndarray,
    normals: np.ndarray,
    matrix: np.ndarray,
    shift: np.ndarray,
    depth: np.ndarray,
    max_share: float,
    covered: np.ndarray,
) -> None:
    height, width = depth.shape
    for n in numba.prange(len(points)):  # Threads only ever write True, so their order is free.
        x, y, z = points[n, 0] + shift[0], points[n, 1] + shift[1], points[n, 2] + shift[2]
        w = matrix[2, 0] * x + matrix[2, 1] * y + matrix[2, 2] * z
        u = (matrix[0, 0] * x + matrix[0, 1] * y + matrix[0, 2] * z) / w
        v = (matrix[1, 0] * x + matrix[1, 1] * y + matrix[1, 2] * z) / w
        if not (w > 0 and -1 < u < width and -1 < v < height):
            continue
        towards = -(x * normals[n, 0] + y * normals[n, 1] + z * normals[n, 2])
        if towards <= np.float32(BACK_FACING) * np.sqrt(x * x + y * y + z * z):
            continue
        left, top = int(u + np.float32(1)) - 1, int(v + np.float32(1)) - 1
        for i in (np.uintp(max(top, 0)), np.uintp(min(top + 1, height - 1))):
            for j in (np.uintp(max(left, 0)), np.uintp(min(left + 1, width - 1))):
                du, dv = u - np.float32(np.intp(j)), v - np.float32(np.intp(i))
                near = du * du + dv * dv < np.float32(RADIUS**2)
                if (near & (abs(w - depth[i, j]) < max_share * depth[i, j])) > covered[i, j]:
                    covered[i, j] = True
