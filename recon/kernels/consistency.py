"""Reprojection consistency: which neighbours see the same surface as a pixel does."""

from collections.abc import Sequence

import numba
import numpy as np
import torch
import torch.nn.functional as F

from recon.kernels import simd
from recon.kernels.jit import address_table, inline, kernel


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
    votes, mean = np.empty(depth.shape, np.uint8), np.empty(depth.shape, np.float32)
    transfers = np.stack([there, back], 1).astype(np.float32)
    limits = np.float32(max_pixels), np.float32(max_share)
    _agreement(depth, address_table(others), transfers, *limits, votes, mean)
    return votes, mean


def agreement_twin(
    depth: torch.Tensor,
    others: Sequence[torch.Tensor],
    there: torch.Tensor,
    back: torch.Tensor,
    max_pixels: float,
    max_share: float,
) -> tuple[torch.Tensor, torch.Tensor]:
    def transfer(matrix: torch.Tensor, *pixel: torch.Tensor) -> tuple[torch.Tensor, ...]:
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
def _transfer(matrix: np.ndarray, xs: np.ndarray, ys: np.ndarray, zs: np.ndarray) -> None:
    """Move a row of pixels with their depths to another view, in place."""
    (a, b, c, d), (e, f, g, h), (i, j, k, m) = matrix[0], matrix[1], matrix[2]
    for n in range(len(xs)):
        x, y, z = xs[n], ys[n], zs[n]
        depth = (i * x + j * y + k) * z + m
        xs[n] = ((a * x + b * y + c) * z + d) / depth
        ys[n] = ((e * x + f * y + g) * z + h) / depth
        zs[n] = depth


@inline
def _sample(other: np.ndarray, xs: np.ndarray, ys: np.ndarray, zs: np.ndarray) -> None:
    """Replace `zs` by the depths that `other` has there, and by NaN where it has none."""
    height, width = other.shape
    one, zero = np.float32(1), np.float32(0)
    right, bottom = np.float32(width - 1), np.float32(height - 1)
    for n in range(len(xs)):
        x, y = xs[n], ys[n]
        total = weight = zero
        if (zs[n] > zero) & (x >= zero) & (y >= zero) & (x < right) & (y < bottom):
            j, i = np.int32(x), np.int32(y)
            across, down, at = x - np.float32(j), y - np.float32(i), i * width + j
            a, b = simd.element(other, at), simd.element(other, at + 1)
            c, d = simd.element(other, at + width), simd.element(other, at + width + 1)
            total = _bilinear(a, b, c, d, across, down)
            weight = one
            if min(min(a, b), min(c, d)) <= zero:
                a, b, c, d = np.sign(a), np.sign(b), np.sign(c), np.sign(d)
                weight = _bilinear(a, b, c, d, across, down)
                total /= weight
        zs[n] = total if weight > np.float32(0.25) else np.float32(np.nan)


@inline
def _bilinear(a: float, b: float, c: float, d: float, across: float, down: float) -> float:
    top = a + (b - a) * across
    return top + (c + (d - c) * across - top) * down


@inline
def _check_row(
    row: np.ndarray,
    y: float,
    others: np.ndarray,
    transfers: np.ndarray,
    max_pixels: float,
    max_share: float,
    votes: np.ndarray,
    mean: np.ndarray,
) -> None:
    columns, depths = np.empty(len(row), np.float32), np.empty(len(row), np.float32)
    count = 0
    for x in range(len(row)):  # Pack the pixels that have depth, so that the loops run dense.
        columns[count], depths[count] = x, row[x]
        count += row[x] > 0
        votes[x], mean[x] = 0, 0
    xs, ys, zs = np.empty(count, np.float32), np.empty(count, np.float32), depths[:count].copy()
    agreeing, total = np.zeros(count, np.float32), zs.copy()
    for view in range(len(others)):
        for n in range(count):
            xs[n], ys[n], zs[n] = columns[n], y, depths[n]
        _transfer(transfers[view, 0], xs, ys, zs)
        size = (others[view, 1], others[view, 2])
        _sample(numba.carray(simd.floats_at(others[view, 0]), size), xs, ys, zs)
        _transfer(transfers[view, 1], xs, ys, zs)
        for n in range(count):
            dx, dy = xs[n] - columns[n], ys[n] - y
            close = dx * dx + dy * dy < max_pixels * max_pixels
            agrees = close & (abs(zs[n] - depths[n]) < max_share * depths[n])
            agreeing[n] += np.float32(agrees)
            total[n] += zs[n] if agrees else np.float32(0)
    for n in range(count):
        votes[int(columns[n])] = agreeing[n]
        mean[int(columns[n])] = total[n] / (np.float32(1) + agreeing[n])


@kernel
def _agreement(
    depth: np.ndarray,
    others: np.ndarray,
    transfers: np.ndarray,
    max_pixels: float,
    max_share: float,
    votes: np.ndarray,
    mean: np.ndarray,
) -> None:
    for y in numba.prange(len(depth)):
        row = np.float32(y)
        _check_row(depth[y], row, others, transfers, max_pixels, max_share, votes[y], mean[y])
