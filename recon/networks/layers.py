"""Layers that the networks share. Images are (B, C, H, W) and fastest when channels-last."""

from typing import Any

import torch
import torch.nn.functional as F
from torch import nn

from recon.kernels.convolution import convolve
from recon.kernels.jit import runs_compiled
from recon.kernels.pointwise import merge_blocks, pointwise, split_voxels


class Conv3d(nn.Conv3d):
    """For one small volume on a CPU, torch's own choice of kernel is several times slower."""

    def forward(self, x: torch.Tensor) -> torch.Tensor:
        if not (runs_compiled(x) and torch.backends.mkldnn.is_available()):
            return super().forward(x)
        x = x.contiguous(memory_format=torch.channels_last_3d)
        padding = [int(side) for side in self.padding]
        return torch.mkldnn_convolution(
            x, self.weight, self.bias, padding, self.stride, self.dilation, self.groups
        )


class Pointwise(nn.Conv2d):
    """A 1×1 convolution. Unlike torch's, it gives the same bits on any number of threads."""

    def __init__(self, inputs: int, outputs: int) -> None:
        super().__init__(inputs, outputs, 1)

    def forward(self, x: torch.Tensor) -> torch.Tensor:
        return pointwise(x, self.weight, self.bias)


class Chain(nn.Sequential):
    """`nn.Sequential` that, for inference on a CPU, fuses a convolution with its neighbours."""

    def forward(self, x: torch.Tensor) -> torch.Tensor:
        if not runs_compiled(x):
            return super().forward(x)
        layers = list(self)
        while layers:
            x = _apply_first(layers, x)
        return x


class Residual(nn.Module):
    """x + relu(conv(x)), on images or volumes; `dilation` spreads the filter across the image."""

    def __init__(self, width: int, volume: bool = False, dilation: int = 1) -> None:
        super().__init__()
        self.conv: nn.Conv2d | nn.Conv3d
        if volume:
            spread = (1, dilation, dilation)
            self.conv = Conv3d(width, width, 3, padding=spread, dilation=spread)
        else:
            self.conv = nn.Conv2d(width, width, 3, padding=dilation, dilation=dilation)

    def forward(self, x: torch.Tensor) -> torch.Tensor:
        weight, bias, dilation = self.conv.weight, self.conv.bias, self.conv.dilation[-1]
        assert bias is not None
        return convolve(x, weight, bias, shortcut=x, dilation=dilation)


def use_channels_last(network: nn.Module) -> None:
    for module in network.modules():
        if isinstance(module, nn.modules.conv._ConvNd):
            layout = torch.channels_last if module.weight.ndim == 4 else torch.channels_last_3d
            module.weight.data = module.weight.data.contiguous(memory_format=layout)


def _apply_first(layers: list[Any], x: torch.Tensor) -> torch.Tensor:
    """Remove the first of `layers` and those that fuse with it, and apply them."""

    def take_relu() -> bool:
        relu = bool(layers) and isinstance(layers[0], nn.ReLU)
        del layers[:relu]
        return relu

    layer = layers.pop(0)
    unshuffles = isinstance(layer, nn.PixelUnshuffle) and layer.downscale_factor == 2
    if unshuffles and layers and _geometry(layers[0]) == (3, 1, 1):
        layer = layers.pop(0)
        return convolve(x, F.pixel_shuffle(layer.weight, 2), layer.bias, take_relu(), stride=2)
    match _geometry(layer):
        case (2, 2, 0) if isinstance(layer, nn.ConvTranspose3d):
            assert layer.bias is not None
            return split_voxels(x, layer.weight, layer.bias)
        case _ if isinstance(layer, nn.ConvTranspose3d):
            return layer(x)
        case (3, 1, 1):
            return convolve(x, layer.weight, layer.bias, take_relu())
        case (4, 2, 1) if x.ndim == 4:
            return convolve(x, layer.weight, layer.bias, take_relu(), stride=2)
        case (1, 1, 0) | (2, 2, 0):
            return merge_blocks(x, layer.weight, layer.bias, take_relu())
    return layer(x)


def _geometry(layer: Any) -> tuple[int, int, int] | None:
    """The side, stride and padding of a plain convolution that treats all axes alike."""
    if type(layer) not in (nn.Conv2d, nn.Conv3d, nn.ConvTranspose3d, Conv3d, Pointwise):
        return None
    plain = layer.bias is not None and layer.padding_mode == "zeros" and layer.groups == 1
    if not plain or set(layer.dilation) != {1} or any(layer.output_padding):
        return None
    axes = set(zip(layer.kernel_size, layer.stride, layer.padding, strict=False))
    return axes.pop() if len(axes) == 1 else None
