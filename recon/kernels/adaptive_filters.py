"""DFU's adaptive filters: for each pixel, mixtures of six fixed 3×3 Fourier-Bessel bases."""

import torch
import torch.nn.functional as F

BASES = (
    (0.0493, 0.3053, 0.0493, 0.3053, 0.6731, 0.3053, 0.0493, 0.3053, 0.0493),
    (-0.0783, -0.5928, -0.0783, 0.0, 0.0, 0.0, 0.0783, 0.5928, 0.0783),
    (-0.0783, 0.0, 0.0783, -0.5928, 0.0, 0.5928, -0.0783, 0.0, 0.0783),
    (0.0, 0.6799, 0.0, -0.6799, 0.0, -0.6799, 0.0, 0.6799, 0.0),
    (0.1477, 0.0, -0.1477, 0.0, 0.0, 0.0, -0.1477, 0.0, 0.1477),
    (-0.1117, -0.4088, -0.1117, -0.4088, 1.027, -0.4088, -0.1117, -0.4088, -0.1117),
)


def filter_adaptively(x: torch.Tensor, coefficients: torch.Tensor) -> torch.Tensor:
    """(B, C, H, W) under the M filters of (B, 6M, H, W), to (B, MC, H, W), filter by filter."""
    height, width = x.shape[2:]
    coefficients = coefficients.movedim(1, -1).unflatten(-1, (-1, len(BASES)))
    taps = coefficients @ coefficients.new_tensor(BASES)  # (B, H, W, M, 9)
    wide = F.pad(x.movedim(1, -1), (0, 0, 1, 1, 1, 1))
    shifted = [wide[:, i : i + height, j : j + width] for i in range(3) for j in range(3)]
    return (taps @ torch.stack(shifted, 3)).flatten(3).movedim(-1, 1)
