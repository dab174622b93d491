"""Which pixels of a view show a surface point that the cloud already has."""

from typing import TYPE_CHECKING

import numpy as np
from numba.np.unsafe.ndarray import to_fixed_tuple

from recon.kernels import simd
from recon.kernels.jit import inline, serial_kernel

if TYPE_CHECKING:
    from torch import Tensor

# Just over half a pixel's diagonal, so points cover every pixel of a view that is no finer than
# the one they came from, while a closer view can still add points between them.
RADIUS = 0.75
# The cosine to the camera under which a point is on the far side of a thin object.
BACK_FACING = -0.25
BLOCK = 512  # Points that go through each loop together.
ZERO, ONE = np.float32(0), np.float32(1)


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
    if min(depth.shape) > 1:
        camera = np.append(matrix, shift).astype(np.float32)
        _mark(points, normals, camera, depth, np.float32(max_share), covered.view(np.uint8))


def covered_twin(
    points: "Tensor",
    normals: "Tensor",
    matrix: "Tensor",
    shift: "Tensor",
    depth: "Tensor",
    max_share: float,
) -> "Tensor":
    import torch

    rays = points + shift
    facing = -(rays * normals).sum(1) > BACK_FACING * rays.norm(dim=1)
    u, v, z = (rays @ matrix.T)[facing].T[..., None, None]
    y, x = torch.arange(depth.shape[0])[:, None], torch.arange(depth.shape[1])
    near = (u / z - x) ** 2 + (v / z - y) ** 2 < RADIUS**2
    return (near & (abs(z - depth) < max_share * depth)).any(0)


@inline
def _project(
    points: np.ndarray, normals: np.ndarray, m: tuple, size: tuple[int, int], seen: np.ndarray
) -> None:
    """`seen` gets five rows: the first of the four nearest pixels, as x and y; the point's place
    from there; and its depth, or 0 if it faces away."""
    bottom, right = np.float32(size[0] - 2), np.float32(size[1] - 2)
    for n in range(len(points)):
        x, y, z = _row(points, n)
        x, y, z = x + m[9], y + m[10], z + m[11]
        w = m[6] * x + m[7] * y + m[8] * z
        u, v = (m[0] * x + m[1] * y + m[2] * z) / w, (m[3] * x + m[4] * y + m[5] * z) / w
        a, b, c = _row(normals, n)
        facing = -(x * a + y * b + z * c) > np.float32(BACK_FACING) * np.sqrt(x * x + y * y + z * z)
        left, top = _clamp(np.floor(u), right), _clamp(np.floor(v), bottom)
        seen[n], seen[BLOCK + n] = left, top
        seen[2 * BLOCK + n], seen[3 * BLOCK + n] = u - left, v - top
        seen[4 * BLOCK + n] = w if facing else ZERO


@inline
def _row(vectors: np.ndarray, n: int) -> tuple[float, float, float]:
    x, y = simd.element(vectors, 3 * n), simd.element(vectors, 3 * n + 1)
    return x, y, simd.element(vectors, 3 * n + 2)


@inline
def _clamp(x: np.float32, most: np.float32) -> np.float32:
    """NaN gives 0."""
    x = x if x > ZERO else ZERO
    return x if x < most else most


@inline
def _hits(du: float, dv: float, w: float, depth: float, max_share: float) -> np.bool_:
    return (du * du + dv * dv < np.float32(RADIUS**2)) & (abs(w - depth) < max_share * depth)


@serial_kernel
def _mark(
    points: np.ndarray,
    normals: np.ndarray,
    camera: np.ndarray,
    depth: np.ndarray,
    max_share: float,
    covered: np.ndarray,
) -> None:
    """Fetching and marking have loops of their own, so that the arithmetic is vectorised."""
    width, marks, numbers = depth.shape[1], covered.reshape(-1), to_fixed_tuple(camera, 12)
    seen, corners = np.empty(5 * BLOCK, np.float32), np.empty(BLOCK, np.uint32)
    upper, lower = np.empty(2 * BLOCK, np.float32), np.empty(2 * BLOCK, np.float32)
    hits = np.empty(BLOCK, np.int32)
    for start in range(0, len(points), BLOCK):
        count = min(BLOCK, len(points) - start)
        block = slice(start, start + count)
        _project(points[block], normals[block], numbers, depth.shape, seen)
        for n in range(count):
            corners[n] = np.int32(seen[BLOCK + n]) * np.int32(width) + np.int32(seen[n])
        for n in range(count):
            simd.store(upper, 2 * n, simd.load(depth, corners[n], 2))
            simd.store(lower, 2 * n, simd.load(depth, corners[n] + width, 2))
        for n in range(count):
            du, dv, w = seen[2 * BLOCK + n], seen[3 * BLOCK + n], seen[4 * BLOCK + n]
            hits[n] = (
                _hits(du, dv, w, simd.element(upper, 2 * n), max_share)
                + 2 * _hits(du - ONE, dv, w, simd.element(upper, 2 * n + 1), max_share)
                + 4 * _hits(du, dv - ONE, w, simd.element(lower, 2 * n), max_share)
                + 8 * _hits(du - ONE, dv - ONE, w, simd.element(lower, 2 * n + 1), max_share)
            )
        for n in range(count):
            above, below, bits = np.uintp(corners[n]), np.uintp(corners[n] + width), hits[n]
            marks[above] |= bits & 1
            marks[above + np.uintp(1)] |= bits >> 1 & 1
            marks[below] |= bits >> 2 & 1
            marks[below + np.uintp(1)] |= bits >> 3
