"""Changing the size of sparse and dense depth maps."""

import cv2
import numpy as np

# Neighbours whose depths differ by more than this ratio lie on different surfaces.
EDGE_RATIO = 1.1


def resize_sparse(sparse: np.ndarray, size: tuple[int, int]) -> np.ndarray:
    """Each pixel of `size`, (height, width), takes the measurement nearest to its centre."""
    if sparse.shape == size:
        return sparse
    y, x = np.nonzero(sparse)
    rows, columns = (y + 0.5) * (size[0] / sparse.shape[0]), (x + 0.5) * (size[1] / sparse.shape[1])
    return place_sparse(rows, columns, sparse[y, x], size)


def place_sparse(
    rows: np.ndarray, columns: np.ndarray, values: np.ndarray, size: tuple[int, int]
) -> np.ndarray:
    """As `resize_sparse`, for (N,) `values` at places counted from the picture's corner."""
    inside = (rows >= 0) & (rows < size[0]) & (columns >= 0) & (columns < size[1])
    rows, row_offset = np.divmod(rows[inside], 1)
    columns, column_offset = np.divmod(columns[inside], 1)
    cell = (rows * size[1] + columns).astype(np.intp)
    offset = (row_offset - 0.5) ** 2 + (column_offset - 0.5) ** 2
    least = np.ones(size[0] * size[1])
    np.minimum.at(least, cell, offset)
    # Ties are averaged: always taking the same corner would shift a dense map.
    best = offset <= least[cell] + 1e-9
    cell, values = cell[best], values[inside][best]
    count = np.bincount(cell, minlength=len(least))
    mean = np.bincount(cell, values, len(least)) / np.maximum(count, 1)
    nearest = np.full(len(least), np.inf, np.float32)
    np.minimum.at(nearest, cell, values)
    return (
        np.where(mean > EDGE_RATIO**0.5 * nearest, nearest, mean).reshape(size).astype(np.float32)
    )


def enlarge_depth(depth: np.ndarray, size: tuple[int, int]) -> np.ndarray:
    """A dense map, interpolated in inverse depth, which keeps planes flat."""
    return depth if depth.shape == size else 1 / cv2.resize(1 / depth, size[::-1])


def local_ratio(depth: np.ndarray, reach: int) -> np.ndarray:
    """The largest depth within `reach` pixels over the smallest."""
    window = np.ones((2 * reach + 1,) * 2, np.uint8)
    return cv2.dilate(depth, window) / cv2.erode(depth, window)
