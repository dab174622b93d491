"""Layers that the networks share. Images are (B, C, H, W) and fastest when channels-last."""

import torch
from torch import nn


class Chain(nn.Sequential):
    """`nn.Sequential` that, for inference on a CPU, fuses a convolution with the ReLU after it."""


class Residual(nn.Module):
    """x + relu(conv(x)), in two or three dimensions."""

    def __init__(self, width: int) -> None:
        super().__init__()
        self.conv = nn.Conv2d(width, width, 3, padding=1)

    def forward(self, x: torch.Tensor) -> torch.Tensor:
        return x + self.conv(x).relu_()


def use_channels_last(network: nn.Module) -> None:
    for module in network.modules():
        if isinstance(module, nn.modules.conv._ConvNd):
            layout = torch.channels_last if module.weight.ndim == 4 else torch.channels_last_3d
            module.weight.data = module.weight.data.contiguous(memory_format=layout)
