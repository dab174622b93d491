"""What the networks' losses share."""

import torch


def weighted_mean(values: torch.Tensor, weight: torch.Tensor) -> torch.Tensor:
    """`weight` is a mask or weights of the same shape; with none set, the mean is 0."""
    return (values * weight).sum() / weight.sum().clamp(min=1)
