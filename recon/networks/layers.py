"""Layers that the networks share. Images are (B, C, H, W) and fastest when channels-last."""

import torch
from torch import nn

from recon.kernels.convolution import convolve
from recon.kernels.jit import runs_compiled
from recon.kernels.pointwise import pointwise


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
    """`nn.Sequential` that, for inference on a CPU, fuses a convolution with the ReLU after it."""

    def forward(self, x: torch.Tensor) -> torch.Tensor:
        layers = list(self)
        while layers:
            layer = layers.pop(0)
            if _is_plain_3x3(layer):
                relu = bool(layers) and isinstance(layers[0], nn.ReLU)
                x = _convolve(layer, x, relu)
                del layers[:relu]
            else:
                x = layer(x)
        return x


class Residual(nn.Module):
    """x + relu(conv(x)), on images or volumes; `dilation` spreads the filter across the image."""

    def __init__(self, width: int, volume: bool = False, dilation: int = 1) -> None:
        super().__init__()
        self.conv: nn.Module
        if volume:
            spread = (1, dilation, dilation)
            self.conv = Conv3d(width, width, 3, padding=spread, dilation=spread)
        else:
            self.conv = nn.Conv2d(width, width, 3, padding=dilation, dilation=dilation)

    def forward(self, x: torch.Tensor) -> torch.Tensor:
        if _is_plain_3x3(self.conv):
            return _convolve(self.conv, x, relu=True, shortcut=x)
        return x + self.conv(x).relu_()


def use_channels_last(network: nn.Module) -> None:
    for module in network.modules():
        if isinstance(module, nn.modules.conv._ConvNd):
            layout = torch.channels_last if module.weight.ndim == 4 else torch.channels_last_3d
            module.weight.data = module.weight.data.contiguous(memory_format=layout)


def _is_plain_3x3(layer: nn.Module) -> bool:
    return (
        isinstance(layer, nn.Conv2d | nn.Conv3d)
        and layer.bias is not None
        and layer.padding_mode == "zeros"
        and set(layer.kernel_size) == {3}
        and {*layer.stride, *layer.padding, *layer.dilation, layer.groups} == {1}
    )


def _convolve(
    layer: nn.Module, x: torch.Tensor, relu: bool, shortcut: torch.Tensor | None = None
) -> torch.Tensor:
    assert isinstance(layer, nn.Conv2d | nn.Conv3d) and layer.bias is not None
    return convolve(x, layer.weight, layer.bias, relu, shortcut)
