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
    out, contrast = empty_image(4, height, width), torch.zeros(1, 1, height // 4, width // 4)
    mean = pixels(_smooth(F.avg_pool2d(images, 4)))
    _subtract_mean(pixels(images), mean, pixels(out), pixels(contrast))
    _divide_by_contrast(pixels(out), pixels(_smooth(contrast)))
    return out


def normalise_twin(images: torch.Tensor) -> torch.Tensor:
    def blur(x: torch.Tensor) -> torch.Tensor:
        return F.interpolate(_smooth(F.avg_pool2d(x, 4)), scale_factor=4.0, mode="bilinear")

    detail = images - blur(images)
    detail = detail / (blur(detail.abs().mean(1, keepdim=True)) + CONTRAST_FLOOR)
    brightness = 4 * images.mean(1, keepdim=True) - 2
    return torch.cat([detail, brightness], 1).contiguous(memory_format=torch.channels_last)


def _smooth(x: torch.Tensor) -> torch.Tensor:
    return F.avg_pool2d(x, 3, 1, 1, count_include_pad=False)


@inline
def _enlarged_row(small: np.ndarray, y: int) -> np.ndarray:
    """(C, 4W): row `y` of (H, W, C) enlarged four times."""
    height, width, channels = small.shape
    above, below, down = enlarging_taps(y, 4, height)
    mixed, row = np.empty(width + 2, np.float32), np.empty((channels, 4 * width), np.float32)
    for c in range(channels):
        for x in range(width):
            mixed[x + 1] = small[above, x, c] + (small[below, x, c] - small[above, x, c]) * down
        mixed[0], mixed[width + 1] = mixed[1], mixed[width]
        for x in range(width):
            centre = mixed[x + 1]
            before, after = mixed[x] - centre, mixed[x + 2] - centre
            row[c, 4 * x] = centre + np.float32(0.375) * before
            row[c, 4 * x + 1] = centre + np.float32(0.125) * before
            row[c, 4 * x + 2] = centre + np.float32(0.125) * after
            row[c, 4 * x + 3] = centre + np.float32(0.375) * after
    return row


@kernel
def _subtract_mean(
    image: np.ndarray, mean: np.ndarray, out: np.ndarray, contrast: np.ndarray
) -> None:
    for cell in numba.prange(len(contrast)):
        for y in range(4 * cell, 4 * cell + 4):
            local = _enlarged_row(mean, y)
            for x in range(image.shape[1]):
                brightness = magnitude = np.float32(0)
                for c in range(3):
                    detail = image[y, x, c] - local[c, x]
                    out[y, x, c] = detail
                    brightness += image[y, x, c]
                    magnitude += abs(detail)
                out[y, x, 3] = brightness * np.float32(4 / 3) - np.float32(2)
                contrast[cell, x // 4, 0] += magnitude * np.float32(1 / 48)


@kernel
def _divide_by_contrast(out: np.ndarray, contrast: np.ndarray) -> None:
    height, width, _ = out.shape
    for y in numba.prange(height):
        local = _enlarged_row(contrast, np.intp(y))
        for x in range(width):
            at, brightness = (np.intp(y) * width + x) * 4, out[y, x, 3]
            gain = np.float32(1) / (local[0, x] + np.float32(CONTRAST_FLOOR))
            simd.store(out, at, simd.load(out, at, 4) * gain)
            out[y, x, 3] = brightness
