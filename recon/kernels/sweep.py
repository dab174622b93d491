"""The plane sweep: how alike a pixel and its matches in the sources are, at each hypothesis."""

from collections.abc import Sequence
from typing import Any

import numba
import numpy as np
import torch
import torch.nn.functional as F

from recon.kernels import simd
from recon.kernels.has_triton import runs_triton
from recon.kernels.jit import address_table, inline, kernel, pixels, runs_compiled
from recon.kernels.simd import LANES

UNSEEN = -2.0  # The similarity of a sample that leaves its image.


def sweep(
    reference: torch.Tensor,
    sources: Sequence[torch.Tensor],
    warps: torch.Tensor,
    hypotheses: torch.Tensor,
) -> torch.Tensor:
    """(B, 3, D, H, W): cosine similarity, pooled over the sources in the three ways of `pool`.

    reference   (B, C, H, W) features
    sources     V tensors (B, C, h, w), each of its own size
    warps       (B, V, 3, 4): a source sees pixel (x, y) with disparity d at warp @ (x, y, 1, d)
    hypotheses  (B, D, H, W) disparities
    """
    if runs_triton(reference):
        from recon.kernels import sweep_triton

        cosine = sweep_triton.similarities(reference, sources, warps, hypotheses)
        is_plain = not (torch.is_grad_enabled() or torch.compiler.is_compiling())
        return sweep_triton.pool(cosine) if is_plain else pool(cosine)
    if (
        not runs_compiled(reference)
        or reference.shape[1] not in (8, 16, 32)
        or reference.shape[3] < LANES
    ):
        return sweep_twin(reference, sources, warps, hypotheses)
    arrays = [pixels(source) for source in sources]
    out = torch.empty(1, 3, *hypotheses.shape[1:])
    inputs = (x[0].contiguous().numpy() for x in (warps, hypotheses))
    _sweep(pixels(reference), address_table(arrays), *inputs, out[0].numpy())
    return out


def similarity_twin(
    unit: torch.Tensor, source: torch.Tensor, warp: torch.Tensor, hypotheses: torch.Tensor
) -> torch.Tensor:
    """(B, D, H, W) cosines between features of unit length and one source's bilinear samples."""
    height, width = source.shape[2:]
    y = torch.arange(unit.shape[2], device=unit.device)[:, None]
    x = torch.arange(unit.shape[3], device=unit.device)
    w = warp[..., None, None, None]
    p = w[:, :, 0] * x + w[:, :, 1] * y + w[:, :, 2] + w[:, :, 3] * hypotheses[:, None]
    u, v = (p[:, :2] / p[:, 2:].clamp(min=1e-6)).unbind(1)
    seen = (p[:, 2] > 1e-6) & (u >= 0) & (v >= 0) & (u < width - 1) & (v < height - 1)
    grid = torch.stack([u / (width - 1), v / (height - 1)], -1).flatten(1, 2) * 2 - 1
    sample = F.grid_sample(source.float(), grid, align_corners=True).unflatten(2, u.shape[1:3])
    cosine = (sample * unit[:, :, None]).sum(1) * (sample.square().sum(1) + 1e-6).rsqrt()
    return torch.where(seen, cosine, UNSEEN)


def sweep_twin(
    reference: torch.Tensor,
    sources: Sequence[torch.Tensor],
    warps: torch.Tensor,
    hypotheses: torch.Tensor,
) -> torch.Tensor:
    unit = F.normalize(reference.float(), dim=1)
    views = zip(sources, warps.unbind(1), strict=True)
    return pool(torch.stack([similarity_twin(unit, *view, hypotheses) for view in views], 1))


def pool(cosine: torch.Tensor) -> torch.Tensor:
    """(B, V, D, H, W) to (B, 3, D, H, W): the mean, a soft maximum, and a mean weighted by each
    source's best match, which stands for whether that source sees the pixel."""
    seen = (cosine > UNSEEN + 0.5).float()
    sharp = ((1 + cosine) / 2).square().square().square() * seen
    visible = sharp.detach().amax(2, keepdim=True).square() * seen
    return torch.stack([(w * cosine).sum(1) / (w.sum(1) + 1e-4) for w in (seen, sharp, visible)], 1)


@inline
def _locate(warp: np.ndarray, x: Any, y: int, disparity: Any, size: tuple[int, int]) -> Any:
    """For a vector of pixels: 1 where seen, the corner of four source pixels, and their shares."""
    row = np.float32(y)
    z = x * warp[2, 0] + (warp[2, 1] * row + warp[2, 2]) + disparity * warp[2, 3]
    u = (x * warp[0, 0] + (warp[0, 1] * row + warp[0, 2]) + disparity * warp[0, 3]) / z
    v = (x * warp[1, 0] + (warp[1, 1] * row + warp[1, 2]) + disparity * warp[1, 3]) / z
    seen = simd.where_less(1e-6, z, (1 - simd.where_less(u, 0, 1)) * (1 - simd.where_less(v, 0, 1)))
    seen = simd.where_less(u, size[1] - 1, simd.where_less(v, size[0] - 1, seen))
    u, v = simd.where_less(0, seen, u), simd.where_less(0, seen, v)
    j, i = simd.floor(u), simd.floor(v)
    across, down = u - j, v - i
    both = across * down
    return seen, i, j, (1 - across - down + both, across - both, down - both, both)


@inline
def _compare(
    unit: np.ndarray, source: np.ndarray, taps: np.ndarray, work: np.ndarray, zero: Any
) -> None:
    """Leave each plane's products and squares, still as vectors, in `work`.

    `taps` is (D, 6, LANES): row, column and four shares. `zero` is as wide as the features.
    """
    _, width, channels = source.shape
    for d in range(len(taps)):
        for lane in range(LANES):
            at = d * 6 * LANES + lane
            top = (
                int(simd.element(taps, at)) * width + int(simd.element(taps, at + LANES))
            ) * channels
            low = top + width * channels
            value = simd.load(source, top, zero) * simd.element(taps, at + 2 * LANES)
            value += simd.load(source, top + channels, zero) * simd.element(taps, at + 3 * LANES)
            value += simd.load(source, low, zero) * simd.element(taps, at + 4 * LANES)
            value += simd.load(source, low + channels, zero) * simd.element(taps, at + 5 * LANES)
            to = (2 * d * LANES + lane) * LANES
            simd.store(work, to, simd.folded(value * simd.load(unit, lane * channels, zero)))
            simd.store(work, to + LANES * LANES, simd.folded(value * value))


@inline
def _unit_length(reference: np.ndarray, y: int, left: int, unit: np.ndarray) -> None:
    """Fill `unit`, (LANES, C)."""
    _, width, channels = reference.shape
    for lane in range(LANES):
        at, squares = (y * width + left + lane) * channels, simd.zeros(LANES)
        for c in range(0, channels, LANES):
            squares += simd.load(reference, at + c, LANES) * simd.load(reference, at + c, LANES)
        scale = np.float32(1) / max(np.sqrt(simd.total(squares)), np.float32(1e-12))
        for c in range(0, channels, LANES):
            simd.store(unit, lane * channels + c, simd.load(reference, at + c, LANES) * scale)


@inline
def _add_weighted(sums: np.ndarray, plane: int, way: int, weight: Any, cosine: Any) -> None:
    at = (plane * 3 + way) * 2 * LANES
    simd.store(sums, at, simd.load(sums, at, LANES) + weight * cosine)
    simd.store(sums, at + LANES, simd.load(sums, at + LANES, LANES) + weight)


@inline
def _pool_view(work: np.ndarray, seen: np.ndarray, sums: np.ndarray) -> None:
    """Add one source to `sums`, (D, 3, 2, LANES), as `pool` does."""
    best = simd.zeros(LANES)
    for d in range(len(seen)):
        at = 2 * d * LANES * LANES
        cosine = simd.totals(work, at) / simd.sqrt(simd.totals(work, at + LANES * LANES) + 1e-6)
        simd.store(work, at, cosine)
        inside, sharp = simd.load(seen, d * LANES, LANES), (1 + cosine) * 0.5
        sharp *= sharp
        sharp *= sharp
        sharp *= sharp * inside
        best = simd.at_least(best, sharp)
        _add_weighted(sums, d, 0, inside, cosine)
        _add_weighted(sums, d, 1, sharp, cosine)
    for d in range(len(seen)):
        visible = best * best * simd.load(seen, d * LANES, LANES)
        _add_weighted(sums, d, 2, visible, simd.load(work, 2 * d * LANES * LANES, LANES))


@inline
def _sweep_row(
    reference: np.ndarray,
    sources: np.ndarray,
    warps: np.ndarray,
    hypotheses: np.ndarray,
    out: np.ndarray,
    y: int,
) -> None:
    """A vector of pixels at a time goes through every source and plane, all within the L1 cache."""
    planes, height, width = hypotheses.shape
    channels, lanes = reference.shape[2], np.arange(LANES).astype(np.float32)
    unit = np.empty((LANES, channels), np.float32)
    seen, taps = np.empty((planes, LANES), np.float32), np.empty((planes, 6, LANES), np.float32)
    work = np.empty((planes, 2, LANES, LANES), np.float32)
    sums = np.empty((planes, 3, 2, LANES), np.float32)
    for start in range(0, width, LANES):
        left = min(start, width - LANES)  # The last vector overlaps the one before.
        _unit_length(reference, y, left, unit)
        x = simd.load(lanes, 0, LANES) + left
        for at in range(0, sums.size, LANES):
            simd.store(sums, at, simd.zeros(LANES))
        for view in range(len(sources)):
            size = (sources[view, 1], sources[view, 2])
            source = numba.carray(simd.floats_at(sources[view, 0]), (size[0], size[1], channels))
            warp = warps[view]
            for d in range(planes):
                disparity = simd.load(hypotheses, (d * height + y) * width + left, LANES)
                inside, i, j, shares = _locate(warp, x, y, disparity, size)
                simd.store(seen, d * LANES, inside)
                tap = (i, j, shares[0], shares[1], shares[2], shares[3])
                for k in range(6):
                    simd.store(taps, (6 * d + k) * LANES, tap[k])
            if channels == 8:
                _compare(unit, source, taps, work, simd.zeros(8))
            elif channels == 16:
                _compare(unit, source, taps, work, simd.zeros(16))
            else:
                _compare(unit, source, taps, work, simd.zeros(32))
            _pool_view(work, seen, sums)
        for d in range(planes):
            for way in range(3):
                at = (d * 3 + way) * 2 * LANES
                mean = simd.load(sums, at, LANES) / (simd.load(sums, at + LANES, LANES) + 1e-4)
                simd.store(out, ((way * planes + d) * height + y) * width + left, mean)


@kernel
def _sweep(
    reference: np.ndarray,
    sources: np.ndarray,
    warps: np.ndarray,
    hypotheses: np.ndarray,
    out: np.ndarray,
) -> None:
    """`sources` is the `address_table` of (h, w, C) arrays."""
    for y in numba.prange(len(reference)):
        _sweep_row(reference, sources, warps, hypotheses, out, np.intp(y))
