"""1×1 convolutions, alone or inside other kernels, one row of an image at a time."""

from typing import Any

import numba
import numpy as np
import torch
import torch.nn.functional as F

from recon.kernels import simd
from recon.kernels.jit import empty_image, inline, kernel, pixels, runs_compiled
from recon.kernels.simd import LANES


def pointwise(x: torch.Tensor, weight: torch.Tensor, bias: torch.Tensor | None) -> torch.Tensor:
    """(B, K, H, W) to (B, M, H, W). Its twin is `F.conv2d`."""
    if not runs_compiled(x):
        return F.conv2d(x, weight, bias)
    matrix = as_matrix(weight, bias)
    out = empty_image(matrix.shape[1], *x.shape[2:])
    _pointwise(pixels(x), matrix, pixels(out))
    return out[:, : len(weight)]


def as_matrix(weight: torch.Tensor, bias: torch.Tensor | None = None) -> np.ndarray:
    """(M, K, ...) weights and (M,) biases as the (K + 1, M) that `transform` takes.

    The biases are the last row, and M is padded with zeros to a multiple of the vector width.
    """
    bias = weight.new_zeros(len(weight)) if bias is None else bias
    matrix = torch.cat([weight.flatten(1).T, bias[None]])
    return F.pad(matrix, (0, -len(weight) % LANES)).detach().contiguous().numpy()


@inline
def _transform_block(
    rows: np.ndarray, matrix: np.ndarray, out: np.ndarray, row: int, column: int, zero: Any
) -> None:
    """Four rows by as many columns as `zero` is wide. Past the end, the last row is repeated."""
    (count, pitch), length, columns = rows.shape, len(matrix) - 1, matrix.shape[1]
    second, third, fourth = (
        min(row + 1, count - 1),
        min(row + 2, count - 1),
        min(row + 3, count - 1),
    )
    a = b = c = d = simd.load(matrix, length * columns + column, zero)
    for k in range(length):
        weights = simd.load(matrix, k * columns + column, zero)
        a = a + weights * simd.element(rows, row * pitch + k)
        b = b + weights * simd.element(rows, second * pitch + k)
        c = c + weights * simd.element(rows, third * pitch + k)
        d = d + weights * simd.element(rows, fourth * pitch + k)
    simd.store(out, row * columns + column, a)
    simd.store(out, second * columns + column, b)
    simd.store(out, third * columns + column, c)
    simd.store(out, fourth * columns + column, d)


@inline
def transform(rows: np.ndarray, matrix: np.ndarray, out: np.ndarray) -> None:
    """Fill `out`, (N, M), with `rows[:, :K] @ matrix[:K] + matrix[K]`; `matrix` is (K + 1, M)."""
    columns = matrix.shape[1]
    for row in range(0, len(rows), 4):
        for column in range(0, columns, 2 * LANES):
            if columns - column > LANES:
                _transform_block(rows, matrix, out, row, column, simd.zeros(16))
            else:
                _transform_block(rows, matrix, out, row, column, simd.zeros(8))


@inline
def raise_to(floor: float, values: np.ndarray) -> None:
    """With 0, a ReLU in place. The size of `values` is a multiple of the vector width."""
    for at in range(0, values.size, LANES):
        simd.store(values, at, simd.at_least(simd.load(values, at, LANES), floor))


@kernel
def _pointwise(x: np.ndarray, matrix: np.ndarray, out: np.ndarray) -> None:
    for y in numba.prange(len(x)):
        transform(x[y], matrix, out[y])
