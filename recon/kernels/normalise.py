"""What the networks see of a photograph."""

import numba
import numpy as np
import torch
import torch.nn.functional as F

from recon.kernels import simd
from recon.kernels.jit import empty_image, inline, kernel, pixels, runs_compiled
from recon.kernels.rows import enlarging_taps

CONTRAST_FLOOR = 0.012


def normalise(images: torch.Tensor) -> torch.Tensor:
    """(B, 3, H, W) in 0 to 1, sides multiples of 4, to (B, 4, H, W), channels-last.

    Colour relative to its local mean and contrast, which lifts faint texture, then brightness.
    """
    if not runs_compiled(images):
        return normalise_twin(images)
    height, width = images.shape[2:]
    out = empty_image(4, height, width)
    mean, contrast = (np.empty((count, height // 4, width // 4), np.float32) for count in (3, 1))
    _normalise(pixels(images), mean, contrast, pixels(out).reshape(height, -1))
    return out


def normalise_twin(images: torch.Tensor) -> torch.Tensor:
    def blur(x: torch.Tensor) -> torch.Tensor:
        smooth = F.avg_pool2d(F.avg_pool2d(x, 4), 3, 1, 1, count_include_pad=False)
        return F.interpolate(smooth, scale_factor=4.0, mode="bilinear")

    detail = images - blur(images)
    detail = detail / (blur(detail.abs().mean(1, keepdim=True)) + CONTRAST_FLOOR)
    brightness = 4 * images.mean(1, keepdim=True) - 2
    return torch.cat([detail, brightness], 1).contiguous(memory_format=torch.channels_last)


@inline
def _blurred_row(cells: np.ndarray, y: int) -> np.ndarray:
    """(C, 4W): row `y` of (C, H, W), smoothed over 3×3 cells and enlarged four times."""
    channels, height, width = cells.shape
    above, below, down = enlarging_taps(y, 4, height)
    smooth, row = np.empty(width + 2, np.float32), np.empty((channels, 4 * width), np.float32)
    for c in range(channels):
        mixed = np.zeros(width + 2, np.float32)
        for centre, share in ((above, np.float32(1) - down), (below, down)):
            first, last = max(centre - 1, 0), min(centre + 2, height)
            gain = share / np.float32(last - first)
            for i in range(first, last):
                for x in range(width):
                    mixed[x + 1] += gain * cells[c, i, x]
        for x in range(width):
            smooth[x + 1] = (mixed[x] + mixed[x + 1] + mixed[x + 2]) * np.float32(1 / 3)
        at_end = np.float32(3 / min(width, 2))  # Fewer cells count there.
        smooth[1], smooth[width] = smooth[1] * at_end, smooth[width] * at_end
        smooth[0], smooth[width + 1] = smooth[1], smooth[width]
        for x in range(width):
            middle = smooth[x + 1]
            before, after = smooth[x] - middle, smooth[x + 2] - middle
            row[c, 4 * x] = middle + np.float32(0.375) * before
            row[c, 4 * x + 1] = middle + np.float32(0.125) * before
            row[c, 4 * x + 2] = middle + np.float32(0.125) * after
            row[c, 4 * x + 3] = middle + np.float32(0.375) * after
    return row


@inline
def _average_cells(image: np.ndarray, mean: np.ndarray, cell: int) -> None:
    sums = np.zeros(3 * image.shape[1], np.float32)
    for y in range(4 * cell, 4 * cell + 4):
        for at in range(len(sums)):
            sums[at] += simd.element(image, y * len(sums) + at)
    for c in range(3):
        for x in range(mean.shape[2]):
            at = 12 * x + c
            total = sums[at] + sums[at + 3] + sums[at + 6] + sums[at + 9]
            mean[c, cell, x] = total * np.float32(1 / 16)


@inline
def _measure_contrast(image: np.ndarray, mean: np.ndarray, contrast: np.ndarray, cell: int) -> None:
    width = image.shape[1]
    sums = np.zeros(width, np.float32)
    for y in range(4 * cell, 4 * cell + 4):
        local = _blurred_row(mean, y)
        for x in range(width):
            for c in range(3):
                sums[x] += abs(simd.element(image, (y * width + x) * 3 + c) - local[c, x])
    for x in range(width // 4):
        total = sums[4 * x] + sums[4 * x + 1] + sums[4 * x + 2] + sums[4 * x + 3]
        contrast[0, cell, x] = total * np.float32(1 / 48)


@inline
def _normalise_row(
    image: np.ndarray, mean: np.ndarray, contrast: np.ndarray, y: int, out: np.ndarray
) -> None:
    width, local, spread = image.shape[1], _blurred_row(mean, y), _blurred_row(contrast, y)
    for x in range(width):
        gain = np.float32(1) / (spread[0, x] + np.float32(CONTRAST_FLOOR))
        brightness = np.float32(0)
        for c in range(3):
            value = simd.element(image, (y * width + x) * 3 + c)
            out[4 * x + c] = (value - local[c, x]) * gain
            brightness += value
        out[4 * x + 3] = brightness * np.float32(4 / 3) - np.float32(2)


@kernel
def _normalise(image: np.ndarray, mean: np.ndarray, contrast: np.ndarray, out: np.ndarray) -> None:
    """`mean` and `contrast` are filled too, for cells of 4×4 pixels. `out` is (H, 4W)."""
    for cell in numba.prange(mean.shape[1]):
        _average_cells(image, mean, np.intp(cell))
    for cell in numba.prange(mean.shape[1]):
        _measure_contrast(image, mean, contrast, np.intp(cell))
    for y in numba.prange(len(image)):
        _normalise_row(image, mean, contrast, np.intp(y), out[y])
