"""Surface normals from a depth map. On a plane, inverse depth is linear in the pixel."""

from typing import TYPE_CHECKING

import numpy as np

from recon.kernels import simd
from recon.kernels.jit import serial_kernel

if TYPE_CHECKING:
    from torch import Tensor

REACH = 3  # The fit spans 7×7 pixels.
STEEPEST = 8.0  # The tangent of the steepest slant that still counts as the same surface.
DAMPING = 0.1  # Turns a lone pixel, or a line of them, to face the camera.


def surface_normals(
    depth: np.ndarray, x: np.ndarray, y: np.ndarray, intrinsics: np.ndarray
) -> np.ndarray:
    """(N, 3) unit normals, in the camera's axes and facing it, at pixels that have depth."""
    slopes = depth_slopes(depth, x, y, STEEPEST / intrinsics[0, 0])
    across, down = slopes.T
    normals = -np.stack([across, down, 1 - across * x - down * y], 1) @ intrinsics
    return (normals / np.sqrt(np.einsum("ij,ij->i", normals, normals))[:, None]).astype(np.float32)


def depth_slopes(depth: np.ndarray, x: np.ndarray, y: np.ndarray, max_slope: float) -> np.ndarray:
    padded = np.pad(np.ascontiguousarray(depth, np.float32), (REACH, REACH + 1))
    slopes = np.empty((len(x), 2), np.float32)
    _slopes(padded, x, y, np.float32(max_slope), slopes)
    return slopes


def slopes_twin(depth: "Tensor", x: "Tensor", y: "Tensor", max_slope: float) -> "Tensor":
    """(N, 2): the relative change of inverse depth for a pixel across and down."""
    import torch
    import torch.nn.functional as F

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


@serial_kernel
def _slopes(
    padded: np.ndarray, xs: np.ndarray, ys: np.ndarray, max_slope: float, out: np.ndarray
) -> None:
    """A row of the window is one vector, whose last lane is left over and never counts."""
    side, width = 2 * REACH + 1, padded.shape[1]
    steps, limits = np.empty(8, np.float32), np.zeros((side, 8), np.float32)
    for j in range(8):
        steps[j] = j - REACH
    for i in range(side):
        for j in range(side):
            limits[i, j] = (max_slope * max(abs(i - REACH), abs(j - REACH))) ** 2
    dx = simd.load(steps, 0, 8)
    for n in range(len(xs)):
        corner = ys[n] * width + xs[n]
        own = simd.element(padded, corner + REACH * width + REACH)
        count = by_row = by_square = changes = changes_by_row = simd.zeros(8)
        for i in range(side):
            dy = np.float32(i - REACH)
            change = own / simd.load(padded, corner + i * width, 8) - 1
            size, limit = change * change, simd.load(limits, 8 * i, 8)
            same, change = simd.where_less(size, limit, 1), simd.where_less(size, limit, change)
            count, by_row, by_square = count + same, by_row + same * dy, by_square + same * dy * dy
            changes, changes_by_row = changes + change, changes_by_row + change * dy
        xx, yy = simd.total(count * dx * dx) + DAMPING, simd.total(by_square) + DAMPING
        xy, xc, yc = simd.total(by_row * dx), simd.total(changes * dx), simd.total(changes_by_row)
        determinant = xx * yy - xy * xy
        out[n, 0], out[n, 1] = (yy * xc - xy * yc) / determinant, (xx * yc - xy * xc) / determinant
