"""Surface normals from a depth map. On a plane, inverse depth is linear in the pixel."""

import numba
import numpy as np
import torch
import torch.nn.functional as F

from recon.kernels.jit import kernel

REACH = 3  # The fit spans 7×7 pixels.
STEEPEST = 8.0  # The tangent of the steepest slant that still counts as the same surface.
DAMPING = 0.1  # Turns a lone pixel, or a line of them, to face the camera.


def surface_normals(
    depth: np.ndarray, x: np.ndarray, y: np.ndarray, intrinsics: np.ndarray
) -> np.ndarray:
    """(N, 3) unit normals, in the camera's axes and facing it, at pixels that have depth."""
    slopes = np.empty((len(x), 2), np.float32)
    _slopes(depth, x, y, np.float32(STEEPEST / intrinsics[0, 0]), slopes)
    across, down = slopes.T
    normals = -np.stack([across, down, 1 - across * x - down * y], 1) @ intrinsics
    return (normals / np.sqrt(np.einsum("ij,ij->i", normals, normals))[:, None]).astype(np.float32)


def slopes_twin(
    depth: torch.Tensor, x: torch.Tensor, y: torch.Tensor, max_slope: float
) -> torch.Tensor:
    """(N, 2): the relative change of inverse depth for a pixel across and down."""
    steps = torch.arange(-REACH, REACH + 1)
    dy, dx = torch.cartesian_prod(steps, steps).T
    around = F.pad(depth, (REACH,) * 4)[y[:, None] + REACH + dy, x[:, None] + REACH + dx]
    change = depth[y, x, None] / around - 1
    same = change.abs() <= max_slope * torch.maximum(dx.abs(), dy.abs())
    design = torch.stack([dx, dy], 1) * same[..., None].float()
    normal_matrix = design.mT @ design + DAMPING * torch.eye(2)
    return torch.linalg.solve(normal_matrix, design.mT @ (change * same).nan_to_num()[..., None])[
        ..., 0
    ]


@kernel
def _slopes(
    depth: np.ndarray, xs: np.ndarray, ys: np.ndarray, max_slope: float, out: np.ndarray
) -> None:
    height, width = depth.shape
    for n in numba.prange(len(xs)):
        x, y = xs[n], ys[n]
        xx = yy = np.float32(DAMPING)
        xy = xc = yc = np.float32(0)
        for i in range(max(y - REACH, 0), min(y + REACH + 1, height)):
            for j in range(max(x - REACH, 0), min(x + REACH + 1, width)):
                dx, dy = np.float32(j - x), np.float32(i - y)
                change = depth[y, x] / depth[np.uintp(i), np.uintp(j)] - np.float32(1)
                if abs(change) <= max_slope * max(abs(dx), abs(dy)):
                    xx, xy, yy = xx + dx * dx, xy + dx * dy, yy + dy * dy
                    xc, yc = xc + dx * change, yc + dy * change
        determinant = xx * yy - xy * xy
        out[n, 0], out[n, 1] = (yy * xc - xy * yc) / determinant, (xx * yc - xy * xc) / determinant
