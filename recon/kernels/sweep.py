"""The plane sweep: how alike a pixel and its matches in the sources are, at each hypothesis."""

import importlib.util
from collections.abc import Callable, Sequence

import numba
import numpy as np
import torch
import torch.nn.functional as F

from recon.kernels import simd
from recon.kernels.jit import inline, kernel, pixels, runs_compiled
from recon.kernels.simd import LANES

UNSEEN = -2.0  # The similarity of a sample that leaves its image.
HAS_TRITON = importlib.util.find_spec("triton") is not None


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
    if reference.is_cuda and HAS_TRITON:
        from recon.kernels.sweep_triton import similarity

        return sweep_twin(reference, sources, warps, hypotheses, similarity)
    if not runs_compiled(reference) or reference.shape[1] % LANES:
        return sweep_twin(reference, sources, warps, hypotheses)
    arrays = [pixels(source) for source in sources]
    table = np.array([(array.ctypes.data, *array.shape[:2]) for array in arrays], np.intp)
    out = torch.empty(1, 3, *hypotheses.shape[1:])
    inputs = (x[0].contiguous().numpy() for x in (warps, hypotheses))
    _sweep(pixels(reference), table, *inputs, out[0].numpy())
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
    similarity: Callable[..., torch.Tensor] = similarity_twin,
) -> torch.Tensor:
    unit = F.normalize(reference.float(), dim=1)
    views = zip(sources, warps.unbind(1), strict=True)
    return pool(torch.stack([similarity(unit, *view, hypotheses) for view in views], 1))


def pool(cosine: torch.Tensor) -> torch.Tensor:
    """(B, V, D, H, W) to (B, 3, D, H, W): the mean, a soft maximum, and a mean weighted by each
    source's best match, which stands for whether that source sees the pixel."""
    seen = (cosine > UNSEEN + 0.5).float()
    sharp = ((1 + cosine) / 2).square().square().square() * seen
    visible = sharp.detach().amax(2, keepdim=True).square() * seen
    return torch.stack([(w * cosine).sum(1) / (w.sum(1) + 1e-4) for w in (seen, sharp, visible)], 1)


@inline
def _locate(
    warp: np.ndarray,
    y: int,
    disparities: np.ndarray,
    size: tuple[int, int],
    corners: np.ndarray,
    shares: np.ndarray,
    seen: np.ndarray,
) -> None:
    """For each pixel of a row: the first of its four source pixels, and their shares."""
    one, zero = np.float32(1), np.float32(0)
    bottom, right, row = np.float32(size[0] - 1), np.float32(size[1] - 1), np.float32(y)
    ux, u0, ud = warp[0, 0], warp[0, 1] * row + warp[0, 2], warp[0, 3]
    vx, v0, vd = warp[1, 0], warp[1, 1] * row + warp[1, 2], warp[1, 3]
    zx, z0, zd = warp[2, 0], warp[2, 1] * row + warp[2, 2], warp[2, 3]
    for x in range(len(disparities)):
        column, d = np.float32(np.int32(x)), disparities[x]
        z = zx * column + z0 + zd * d
        u, v = (ux * column + u0 + ud * d) / z, (vx * column + v0 + vd * d) / z
        inside = (z > np.float32(1e-6)) & (u >= zero) & (v >= zero) & (u < right) & (v < bottom)
        u, v = u if inside else zero, v if inside else zero
        j, i = np.int32(u), np.int32(v)
        across, down = u - np.float32(j), v - np.float32(i)
        corners[x], seen[x] = i * np.int32(size[1]) + j, one if inside else zero
        shares[0, x], shares[1, x] = (one - down) * (one - across), (one - down) * across
        shares[2, x], shares[3, x] = down * (one - across), down * across


@inline
def _compare(
    unit: np.ndarray,
    source: np.ndarray,
    corners: np.ndarray,
    shares: np.ndarray,
    dots: np.ndarray,
    norms: np.ndarray,
) -> None:
    width, channels = unit.shape
    pitch = source.shape[1] * channels
    for x in range(width):
        dot = norm = simd.zeros(LANES)
        top = corners[x] * channels
        a, b, c, d = shares[0, x], shares[1, x], shares[2, x], shares[3, x]
        for k in range(0, channels, LANES):
            value = simd.load(source, top + k, LANES) * a
            value += simd.load(source, top + channels + k, LANES) * b
            value += simd.load(source, top + pitch + k, LANES) * c
            value += simd.load(source, top + pitch + channels + k, LANES) * d
            dot += value * simd.load(unit, x * channels + k, LANES)
            norm += value * value
        dots[x], norms[x] = simd.total(dot), simd.total(norm)


@inline
def _unit_length(row: np.ndarray) -> np.ndarray:
    width, channels = row.shape
    unit = np.empty_like(row)
    for x in range(width):
        squares = simd.zeros(LANES)
        for at in range(x * channels, (x + 1) * channels, LANES):
            squares += simd.load(row, at, LANES) * simd.load(row, at, LANES)
        scale = np.float32(1) / max(np.sqrt(simd.total(squares)), np.float32(1e-12))
        for at in range(x * channels, (x + 1) * channels, LANES):
            simd.store(unit, at, simd.load(row, at, LANES) * scale)
    return unit


@inline
def _accumulate(
    weights: np.ndarray, cosine: np.ndarray, sums: np.ndarray, totals: np.ndarray
) -> None:
    for x in range(len(cosine)):
        sums[x] += weights[x] * cosine[x]
        totals[x] += weights[x]


@inline
def _sweep_row(
    reference: np.ndarray,
    sources: np.ndarray,
    warps: np.ndarray,
    hypotheses: np.ndarray,
    out: np.ndarray,
    y: int,
) -> None:
    planes, _, width = hypotheses.shape
    unit, corners = _unit_length(reference[y]), np.empty(width, np.int32)
    shares, norms = np.empty((4, width), np.float32), np.empty(width, np.float32)
    cosine, seen = np.empty((planes, width), np.float32), np.empty((planes, width), np.float32)
    sums = np.zeros((2, 3, planes, width), np.float32)
    weights, best = np.empty(width, np.float32), np.empty(width, np.float32)
    for view in range(len(sources)):
        size = (sources[view, 1], sources[view, 2])
        source = numba.carray(simd.floats_at(sources[view, 0]), (size[0], size[1], unit.shape[1]))
        best[:] = 0
        for d in range(planes):
            _locate(warps[view], y, hypotheses[d, y], size, corners, shares, seen[d])
            _compare(unit, source, corners, shares, cosine[d], norms)
            for x in range(width):
                cosine[d, x] /= np.sqrt(norms[x] + np.float32(1e-6))
                sharp = (np.float32(1) + cosine[d, x]) * np.float32(0.5)
                sharp *= sharp
                sharp *= sharp
                weights[x] = sharp * sharp * seen[d, x]
                best[x] = max(best[x], weights[x])
            _accumulate(seen[d], cosine[d], sums[0, 0, d], sums[1, 0, d])
            _accumulate(weights, cosine[d], sums[0, 1, d], sums[1, 1, d])
        for d in range(planes):
            for x in range(width):
                weights[x] = best[x] * best[x] * seen[d, x]
            _accumulate(weights, cosine[d], sums[0, 2, d], sums[1, 2, d])
    for way in range(3):
        for d in range(planes):
            for x in range(width):
                out[way, d, y, x] = sums[0, way, d, x] / (sums[1, way, d, x] + np.float32(1e-4))


@kernel
def _sweep(
    reference: np.ndarray,
    sources: np.ndarray,
    warps: np.ndarray,
    hypotheses: np.ndarray,
    out: np.ndarray,
) -> None:
    """Each row of `sources` holds the address, height and width of an (h, w, C) array."""
    for y in numba.prange(len(reference)):
        _sweep_row(reference, sources, warps, hypotheses, out, np.intp(y))
