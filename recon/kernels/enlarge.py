"""The step of a decoder: a skip connection plus the enlarged coarser features."""

import torch

from recon.kernels.maps import double


def add_doubled(skip: torch.Tensor, coarse: torch.Tensor) -> torch.Tensor:
    """(B, C, 2H, 2W) plus (B, C, H, W) enlarged bilinearly."""
    return skip + double(coarse)
