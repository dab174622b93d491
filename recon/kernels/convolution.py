"""Convolution with its ReLU and shortcut, by Winograd's method (Lavin and Gray 2016).

A tile of the output comes from a 6×6 patch, moved to a basis where filtering is one matrix product
for each of 36 coefficients. 3×3 filters give 4×4 tiles for a quarter of the direct multiplications.
A stride of 2 folds each 2×2 pixels into the channels, which makes 4×4 filters 2×2 and their tiles
5×5. A volume's third axis is filtered directly, from the patches of three slices.
"""

import functools
from typing import Any, NamedTuple

import numba
import numpy as np
import torch
import torch.nn.functional as F

from recon.kernels import simd
from recon.kernels.jit import inline, kernel, runs_compiled
from recon.kernels.products import SUMS, multiply, remembered
from recon.kernels.simd import LANES, LINE

BLOCK = SUMS  # Tiles that are multiplied together.
# A block's scratch memory is (slices, channels / LANES, 37, SLOT). Each coefficient's products
# replace the inputs of the one before, which are still in the cache. An odd number of cache lines
# keeps the slots from competing for a place there.
SLOT = (BLOCK + 2) * LANES
PLANE = 37 * SLOT
# By the filters' side: their values at 0, 1, -1, 2, -2 and infinity, scaled.
FILTER_BASES = {
    2: np.array([[6, 0], [-4, -4], [-4, 4], [1, 2], [1, -2], [0, 24]]) / 24,
    3: np.array([[6, 0, 0], [-4, -4, -4], [-4, 4, -4], [1, 2, 4], [1, -2, 4], [0, 0, 24]]) / 24,
}
CONSTANT = 7  # The coefficient that adds equally to every pixel of a tile, as a bias does.


class Tiling(NamedTuple):
    side: int  # Of a tile of the output.
    stride: int
    dilation: int
    padding: int


def convolve(
    x: torch.Tensor,
    weight: torch.Tensor,
    bias: torch.Tensor,
    relu: bool = True,
    shortcut: torch.Tensor | None = None,
    stride: int = 1,
    dilation: int = 1,
) -> torch.Tensor:
    """shortcut + relu(conv(x)) of (B, C, H, W) or (B, C, D, H, W), padded to keep the size.

    Filters have a side of 3, and `dilation` spreads them across the image. With a `stride` of 2,
    which halves an image, they have a side of 4 or 6.
    """
    if not runs_compiled(x) or len(weight) % LANES:
        return convolve_twin(x, weight, bias, relu, shortcut, stride, dilation)
    source, size = _volume(x), [side // stride for side in x.shape[-2:]]
    out = torch.empty(1, *x.shape[2:-2], *size, len(weight)).movedim(-1, 1)
    target, side = _volume(out), weight.shape[-1]
    tiling = Tiling(7 - side // stride, stride, dilation, dilation * (side - stride) // 2)
    blocks = _blocks(*size, tiling)
    _convolve(
        source,
        _filters(weight, bias, stride),
        _offsets(3 if x.ndim == 5 else 1, stride, x.shape[1], len(weight)),
        blocks,
        tuple(tiling),
        np.float32(0 if relu else -np.inf),
        target[:0] if shortcut is None else source if shortcut is x else _volume(shortcut),
        target,
        min(numba.get_num_threads(), len(blocks)),
    )
    return out


def convolve_twin(
    x: torch.Tensor,
    weight: torch.Tensor,
    bias: torch.Tensor,
    relu: bool = True,
    shortcut: torch.Tensor | None = None,
    stride: int = 1,
    dilation: int = 1,
) -> torch.Tensor:
    padding = dilation * (weight.shape[-1] - stride) // 2
    if x.ndim == 4:
        y = F.conv2d(x, weight, bias, stride, padding, dilation)
    else:
        y = F.conv3d(x, weight, bias, 1, (1, padding, padding), (1, dilation, dilation))
    y = y.relu_() if relu else y
    return y if shortcut is None else shortcut + y


def _volume(x: torch.Tensor) -> np.ndarray:
    """(D, H, W, C); an image is a volume of one slice."""
    array = x.detach().movedim(1, -1).contiguous().numpy()
    return array if x.ndim == 4 else array[0]


@remembered
def _filters(weight: torch.Tensor, bias: torch.Tensor, stride: int) -> np.ndarray:
    """(36, K + 1, M): a matrix for each coefficient. K runs over slices, folds and channels."""
    outputs, channels, side = *weight.shape[:2], weight.shape[-1] // stride
    taps = weight.reshape(outputs, channels, -1, side, stride, side, stride)
    taps = taps.permute(3, 5, 2, 4, 6, 1, 0).reshape(side * side, -1)
    basis = torch.from_numpy(np.kron(FILTER_BASES[side], FILTER_BASES[side])).float()
    filters = F.pad((basis @ taps).view(36, -1, outputs), (0, 0, 0, 1))
    filters[CONSTANT, -1] = bias
    return filters.numpy()


@functools.cache
def _offsets(slices: int, stride: int, channels: int, outputs: int) -> np.ndarray:
    """(slices, K): where in the scratch memory a tile's inputs lie, by which slice is oldest."""
    run = stride * channels
    vectors = -(-run // LANES)
    turn, z, fold, c = np.ogrid[:slices, :slices, :stride, :run]
    plane = (turn + z) % slices * max(stride * vectors, outputs // LANES) + fold * vectors
    return ((plane + c // LANES) * PLANE + c % LANES).reshape(slices, -1)


@functools.lru_cache(maxsize=256)
def _blocks(height: int, width: int, tiling: Tiling) -> np.ndarray:
    """(N, BLOCK, 4): each tile's top, left, rows and columns. The last is repeated to fill up."""
    side, _, dilation, _ = tiling
    starts = (np.flatnonzero(np.arange(n) % (side * dilation) < dilation) for n in (height, width))
    corners = np.stack(np.meshgrid(*starts, indexing="ij"), -1).reshape(-1, 2)
    tiles = np.hstack([corners, np.minimum(-((corners - (height, width)) // dilation), side)])
    return np.pad(tiles, ((0, -len(tiles) % BLOCK), (0, 0)), "edge").reshape(-1, BLOCK, 4)


@inline
def _to_basis(a: Any, b: Any, c: Any, d: Any, e: Any, f: Any) -> Any:
    even, odd, near, far = e - c * 4, d - b * 4, e - c, d - b
    return (
        a * 4 + (e - c * 5),
        even + odd,
        even - odd,
        near + far * 2,
        near - far * 2,
        b * 4 + (f - d * 5),
    )


@inline
def _from_basis(values: Any, side: int) -> Any:
    """Five outputs; for a `side` of 4, the last means nothing."""
    a, b, c, d, e, f = values
    inner, inner_odd, outer, outer_odd = b + c, b - c, d + e, d - e
    fourth = inner_odd + outer_odd * 8
    return (
        a + inner + outer,
        inner_odd + outer_odd * 2,
        inner + outer * 4,
        fourth + f if side == 4 else fourth,
        inner + outer * 16 + f,
    )


@inline
def _load_six(array: np.ndarray, at: int, step: int) -> Any:
    return (
        simd.load(array, at, LANES),
        simd.load(array, at + step, LANES),
        simd.load(array, at + 2 * step, LANES),
        simd.load(array, at + 3 * step, LANES),
        simd.load(array, at + 4 * step, LANES),
        simd.load(array, at + 5 * step, LANES),
    )


@inline
def _transform_patch(source: np.ndarray, at: int, steps: Any, scratch: np.ndarray, to: int) -> None:
    """One vector of channels of a 6×6 patch, into the slots from `to` on."""
    down, across = steps
    a = _to_basis(*_load_six(source, at, across))
    b = _to_basis(*_load_six(source, at + down, across))
    c = _to_basis(*_load_six(source, at + 2 * down, across))
    d = _to_basis(*_load_six(source, at + 3 * down, across))
    e = _to_basis(*_load_six(source, at + 4 * down, across))
    f = _to_basis(*_load_six(source, at + 5 * down, across))
    for j in range(6):
        column = _to_basis(a[j], b[j], c[j], d[j], e[j], f[j])
        for i in range(6):
            simd.store(scratch, to + (6 * i + j) * SLOT, column[i])


@inline
def _gather_patch(x: np.ndarray, corner: Any, side: int, dilation: int, patch: np.ndarray) -> None:
    """Copy a patch that crosses the border, with zeros outside."""
    (depth, height, width, channels), (z, top, left) = x.shape, corner
    # The last vector of a pixel may run on into the next pixel, so it goes first.
    for c in range((channels - 1) // LANES * LANES, -1, -LANES):
        for i in range(side):
            row = top + i * dilation
            count = channels - c if 0 <= z < depth and 0 <= row < height else 0
            at = ((z * height + row) * width + left) * channels + c
            to = i * dilation * patch.shape[2] * channels + c
            for j in range(0, side * dilation, dilation):
                value = simd.load_first(x, at + j * channels, count if 0 <= left + j < width else 0)
                simd.store(patch, to + j * channels, value)


@inline
def _transform_block(
    x: np.ndarray,
    z: int,
    tiles: np.ndarray,
    tiling: Any,
    patch: np.ndarray,
    scratch: np.ndarray,
    start: int,
) -> None:
    """`patch` is as wide as `x`, or wider where every patch crosses the border."""
    (depth, height, width, channels), (_, stride, dilation, padding) = x.shape, tiling
    reach, pitch = (6 * stride - 1) * dilation, patch.shape[2] * channels
    steps = stride * dilation * pitch, stride * dilation * channels
    for n in range(BLOCK):
        top, left = tiles[n, 0] * stride - padding, tiles[n, 1] * stride - padding
        # Loads may run past the last channel, so the last row counts as border too.
        if (
            0 <= z < depth
            and 0 <= top < height - reach - 1
            and 0 <= left <= width - reach - dilation
        ):
            source, at = x, ((z * height + top) * width + left) * channels
        else:
            _gather_patch(x, (z, top, left), 6 * stride, dilation, patch)
            source, at = patch, 0
        to = start + SLOT + n * LANES
        for fold in range(stride):
            for c in range(0, stride * channels, LANES):
                _transform_patch(source, at + fold * pitch + c, steps, scratch, to)
                to += PLANE


@inline
def _finish_tile(
    scratch: np.ndarray,
    at: int,
    side: int,
    place: Any,
    floor: float,
    shortcut: np.ndarray,
    out: np.ndarray,
) -> None:
    """One vector of channels of a tile, from the slots at `at` to its `place` in `out`."""
    to, down, across, rows, columns = place
    a = _from_basis(_load_six(scratch, at, 6 * SLOT), side)
    b = _from_basis(_load_six(scratch, at + SLOT, 6 * SLOT), side)
    c = _from_basis(_load_six(scratch, at + 2 * SLOT, 6 * SLOT), side)
    d = _from_basis(_load_six(scratch, at + 3 * SLOT, 6 * SLOT), side)
    e = _from_basis(_load_six(scratch, at + 4 * SLOT, 6 * SLOT), side)
    f = _from_basis(_load_six(scratch, at + 5 * SLOT, 6 * SLOT), side)
    for i in range(5):
        row = _from_basis((a[i], b[i], c[i], d[i], e[i], f[i]), side)
        for j in range(5):
            if i < rows and j < columns:
                value = simd.at_least(row[j], floor)
                if len(shortcut):
                    value += simd.load(shortcut, to + i * down + j * across, LANES)
                simd.store(out, to + i * down + j * across, value)


@inline
def _finish_block(
    scratch: np.ndarray,
    start: int,
    z: int,
    tiles: np.ndarray,
    tiling: Any,
    floor: float,
    shortcut: np.ndarray,
    out: np.ndarray,
) -> None:
    (_, height, width, outputs), (side, _, dilation, _) = out.shape, tiling
    down, across, four = dilation * width * outputs, dilation * outputs, np.intp(4)
    for n in range(BLOCK):
        top, left, rows, columns = tiles[n, 0], tiles[n, 1], tiles[n, 2], tiles[n, 3]
        at, corner = start + n * LANES, ((z * height + top) * width + left) * outputs
        for to in range(corner, corner + outputs, LANES):
            # Constants free the usual case of its branches.
            if side == 4 and rows == 4 and columns == 4 and len(shortcut):
                _finish_tile(
                    scratch, at, four, (to, down, across, four, four), floor, shortcut, out
                )
            else:
                _finish_tile(
                    scratch, at, side, (to, down, across, rows, columns), floor, shortcut, out
                )
            at += PLANE


@inline
def _fetch_part(x: np.ndarray, out: np.ndarray, z: Any, tiles: Any, tiling: Any, part: int) -> None:
    """Start to fetch one of 36 parts of a block's outputs and of the next block's inputs.

    `z` and `tiles` are those of both blocks. A part is one row of a third of them.
    """
    (side, stride, _, padding), n, i = tiling, part % 3 * (BLOCK // 3), part // 3
    if i < 6:
        top, left = (tiles[1][n, 0] + i) * stride - padding, tiles[1][n, 1] * stride + padding
        for row in range(top, top + stride):
            _fetch(x, z[1], row, left, BLOCK // 3 * side * stride)
    elif i - 6 < side:
        _fetch(out, z[0], tiles[0][n, 0] + i - 6, tiles[0][n, 1], BLOCK // 3 * side)


@inline
def _fetch(x: np.ndarray, z: int, row: int, left: int, columns: int) -> None:
    _, height, width, channels = x.shape
    start = ((z * height + row) * width + left) * channels
    for at in range(start, start + columns * channels, LINE):
        simd.prefetch(x, at)


@inline
def _convolve_blocks(
    x: np.ndarray,
    filters: np.ndarray,
    offsets: np.ndarray,
    blocks: np.ndarray,
    tiling: Any,
    floor: float,
    shortcut: np.ndarray,
    out: np.ndarray,
) -> None:
    (_, stride, dilation, _), (depth, _, width, channels) = tiling, x.shape
    slices, (_, length, outputs), reach = len(offsets), filters.shape, 6 * stride * dilation
    size = max(stride * -(-stride * channels // LANES), outputs // LANES) * PLANE
    scratch = np.empty(slices * size, np.float32)
    patch = np.empty((1, reach + 1, max(reach, width), channels), np.float32)
    for block in range(len(blocks)):
        tiles = blocks[block]
        following = blocks[min(block + 1, len(blocks) - 1) if slices == 1 else block]
        # Each slice of the input takes the place of the oldest, whose products are finished.
        for z in range(1 - slices, depth):
            newest, oldest = (z + slices - 1) % slices * size, z % slices * size
            _transform_block(x, z + slices // 2, tiles, tiling, patch, scratch, newest)
            if z < 0:
                continue
            inputs = offsets[z % slices]
            for k in range(36):
                _fetch_part(x, out, (z, z + slices - 1), (tiles, following), tiling, k)
                multiply(
                    (scratch, (k + 1) * SLOT, LANES, inputs),
                    BLOCK,
                    (filters, k * length * outputs, outputs),
                    (scratch, oldest + k * SLOT, LANES, PLANE),
                    None,
                )
            _finish_block(scratch, oldest, z, tiles, tiling, floor, shortcut, out)


@kernel
def _convolve(
    x: np.ndarray,
    filters: np.ndarray,
    offsets: np.ndarray,
    blocks: np.ndarray,
    tiling: Any,
    floor: float,
    shortcut: np.ndarray,
    out: np.ndarray,
    shares: int,
) -> None:
    for share in numba.prange(shares):
        first = len(blocks) * np.intp(share)
        mine = blocks[first // shares : (first + len(blocks)) // shares]
        _convolve_blocks(x, filters, offsets, mine, tiling, floor, shortcut, out)
