"""Reprojection consistency: which neighbours see the same surface as a pixel does."""

from collections.abc import Sequence
from typing import TYPE_CHECKING

import numba
import numpy as np
from numba.np.unsafe.ndarray import to_fixed_tuple

from recon.kernels import simd
from recon.kernels.jit import address_table, inline, serial_kernel

if TYPE_CHECKING:
    from torch import Tensor

ZERO, ONE = np.float32(0), np.float32(1)


def agreement(
    depth: np.ndarray,
    others: Sequence[np.ndarray],
    there: np.ndarray,
    back: np.ndarray,
    max_pixels: float,
    max_share: float,
) -> tuple[np.ndarray, np.ndarray]:
    """For each pixel, how many `others` agree, and the mean of its depth and theirs.

    Maps are float32, each of its own size, with 0 for no depth. `there` and `back` are (V, 3, 4)
    transfers to and from the others. One agrees if the round trip through its own depth ends
    within `max_pixels` of the start, and within `max_share` of the depth.
    """
    others = [np.ascontiguousarray(other, np.float32) for other in others]
    votes, mean = np.zeros(depth.shape, np.uint8), np.zeros(depth.shape, np.float32)
    transfers = np.stack([there, back], 1).reshape(-1, 2, 12).astype(np.float32)
    limits = np.float32(max_pixels), np.float32(max_share)
    _agreement(depth, address_table(others), transfers, *limits, votes, mean)
    return votes, mean


def agreement_twin(
    depth: "Tensor",
    others: Sequence["Tensor"],
    there: "Tensor",
    back: "Tensor",
    max_pixels: float,
    max_share: float,
) -> "tuple[Tensor, Tensor]":
    import torch
    import torch.nn.functional as F

    def transfer(matrix: "Tensor", *pixel: "Tensor") -> "tuple[Tensor, ...]":
        x, y, z = pixel
        u, v, w = (torch.stack([x * z, y * z, z], -1) @ matrix[:, :3].T + matrix[:, 3]).unbind(-1)
        return u / w, v / w, w

    y, x = torch.arange(depth.shape[0])[:, None], torch.arange(depth.shape[1])
    votes, total = torch.zeros_like(depth), depth.clone()
    for other, forward, backward in zip(others, there, back, strict=True):
        height, width = other.shape
        u, v, z = transfer(forward, x, y, depth)
        inside = (depth > 0) & (z > 0) & (u >= 0) & (v >= 0) & (u < width - 1) & (v < height - 1)
        # Bilinear among the pixels that have depth.
        grid = torch.stack([u / (width - 1), v / (height - 1)], -1) * 2 - 1
        planes = torch.stack([other, (other > 0).float()])
        summed, weight = F.grid_sample(planes[None], grid[None], align_corners=True)[0]
        u, v, z = transfer(backward, u, v, summed / weight)
        near = ((u - x) ** 2 + (v - y) ** 2 < max_pixels**2) & (abs(z - depth) < max_share * depth)
        agrees = inside & (weight > 0.25) & near
        votes, total = votes + agrees, total + torch.where(agrees, z, 0)
    return votes, total / (1 + votes)


@inline
def _transfer(m: tuple, x: float, y: float, z: float) -> tuple[float, float, float]:
    depth = (m[8] * x + m[9] * y + m[10]) * z + m[11]
    u = ((m[0] * x + m[1] * y + m[2]) * z + m[3]) / depth
    v = ((m[4] * x + m[5] * y + m[6]) * z + m[7]) / depth
    return u, v, depth


@inline
def _bilinear(a: float, b: float, c: float, d: float, across: float, down: float) -> float:
    top = a + (b - a) * across
    return top + (c + (d - c) * across - top) * down


@inline
def _locate(
    there: tuple,
    size: tuple[int, int],
    y: float,
    pixels: np.ndarray,
    count: int,
    places: np.ndarray,
    corners: np.ndarray,
) -> None:
    """Where the other view sees each pixel, or NaN, and the first of the four pixels around it."""
    bottom, right, width = np.float32(size[0] - 1), np.float32(size[1] - 1), np.int32(size[1])
    for n in range(count):
        u, v, z = _transfer(there, pixels[0, n], y, pixels[1, n])
        inside = (z > ZERO) & (u >= ZERO) & (v >= ZERO) & (u < right) & (v < bottom)
        places[0, n], places[1, n] = u if inside else np.float32(np.nan), v
        corners[n] = np.int32(v if inside else ZERO) * width + np.int32(u if inside else ZERO)


@inline
def _vote(
    back: tuple,
    y: float,
    pixels: np.ndarray,
    count: int,
    places: np.ndarray,
    upper: np.ndarray,
    lower: np.ndarray,
    limits: tuple[float, float],
    sums: np.ndarray,
) -> None:
    max_pixels, max_share = limits
    for n in range(count):
        u, v = places[0, n], places[1, n]
        across, down = u - np.floor(u), v - np.floor(v)
        a, b = simd.element(upper, 2 * n), simd.element(upper, 2 * n + 1)
        c, d = simd.element(lower, 2 * n), simd.element(lower, 2 * n + 1)
        weight = _bilinear(_has(a), _has(b), _has(c), _has(d), across, down)
        u, v, z = _transfer(back, u, v, _bilinear(a, b, c, d, across, down) / weight)
        dx, dy, depth = u - pixels[0, n], v - y, pixels[1, n]
        close = (dx * dx + dy * dy < max_pixels * max_pixels) & (abs(z - depth) < max_share * depth)
        agrees = close & (weight > np.float32(0.25))
        sums[0, n] += ONE if agrees else ZERO
        sums[1, n] += z if agrees else ZERO


@inline
def _has(depth: float) -> np.float32:
    return ONE if depth > ZERO else ZERO


@serial_kernel
def _agreement(
    depth: np.ndarray,
    others: np.ndarray,
    transfers: np.ndarray,
    max_pixels: float,
    max_share: float,
    votes: np.ndarray,
    mean: np.ndarray,
) -> None:
    """Fetching has a loop of its own, so that the arithmetic on both sides of it is vectorised."""
    height, width = depth.shape
    pixels, places = np.empty((2, width), np.float32), np.empty((2, width), np.float32)
    upper, lower = np.empty(2 * width, np.float32), np.empty(2 * width, np.float32)
    sums, corners = np.empty((2, width), np.float32), np.empty(width, np.int32)
    for y in range(height):
        count, row = 0, np.float32(y)
        for x in range(width):  # Pack the pixels that have depth, so that the loops run dense.
            pixels[0, count], pixels[1, count] = x, depth[y, x]
            count += depth[y, x] > 0
        for n in range(count):
            sums[0, n], sums[1, n] = 0, pixels[1, n]
        for view in range(len(others)):
            size = others[view, 1], others[view, 2]
            if min(size) < 2:
                continue
            other = numba.carray(simd.floats_at(others[view, 0]), size)
            _locate(
                to_fixed_tuple(transfers[view, 0], 12), size, row, pixels, count, places, corners
            )
            for n in range(count):
                simd.store(upper, 2 * n, simd.load(other, corners[n], 2))
                simd.store(lower, 2 * n, simd.load(other, corners[n] + size[1], 2))
            back = to_fixed_tuple(transfers[view, 1], 12)
            _vote(back, row, pixels, count, places, upper, lower, (max_pixels, max_share), sums)
        for n in range(count):
            x = int(pixels[0, n])
            votes[y, x], mean[y, x] = sums[0, n], sums[1, n] / (ONE + sums[0, n])
