"""The layers of the published stereo networks: convolution and batch norm, in any geometry."""

import torch
import torch.nn.functional as F
from torch import nn

from recon.kernels.convolution import convolve
from recon.networks.layers import Conv3d
from recon.networks.mvsnet.blocks import Block


class Normed(Block):
    """A `Block` of any filter, whose ReLU may be left out."""

    def __init__(self, conv: nn.Conv2d | nn.Conv3d | nn.ConvTranspose3d, relu: bool) -> None:
        super().__init__(conv)
        self.relu = relu
        self.plain = set(conv.kernel_size) == {3} and {*conv.stride, *conv.dilation} == {1}

    def forward(self, x: torch.Tensor) -> torch.Tensor:
        if self.plain and not self.training:
            return convolve(x, *self.folded(), self.relu)
        x = self.bn(self.conv(x))
        return x.relu_() if self.relu else x


def image_layer(
    inputs: int, outputs: int, stride: int = 1, side: int = 3, dilation: int = 1, relu: bool = True
) -> Normed:
    padding = side // 2 * dilation
    return Normed(nn.Conv2d(inputs, outputs, side, stride, padding, dilation, bias=False), relu)


def volume_layer(
    inputs: int, outputs: int, stride: int = 1, side: int = 3, relu: bool = True
) -> Normed:
    return Normed(Conv3d(inputs, outputs, side, stride, side // 2, bias=False), relu)


def doubling_layer(inputs: int, outputs: int, relu: bool = True) -> Normed:
    return Normed(nn.ConvTranspose3d(inputs, outputs, 3, 2, 1, 1, bias=False), relu)


def to_one(inputs: int) -> Conv3d:
    return Conv3d(inputs, 1, 3, 1, 1, bias=False)


class BasicBlock(nn.Module):
    """A residual block with no ReLU after the sum."""

    def __init__(self, inputs: int, outputs: int, stride: int = 1, dilation: int = 1) -> None:
        super().__init__()
        self.body = nn.Sequential(
            image_layer(inputs, outputs, stride, dilation=dilation),
            image_layer(outputs, outputs, dilation=dilation, relu=False),
        )
        same = stride == 1 and inputs == outputs
        self.shortcut = (
            nn.Identity() if same else image_layer(inputs, outputs, stride, 1, relu=False)
        )

    def forward(self, x: torch.Tensor) -> torch.Tensor:
        return self.body(x) + self.shortcut(x)


def cut_to(x: torch.Tensor, like: torch.Tensor) -> torch.Tensor:
    """Without what padding, or halving an odd side and doubling it again, has added."""
    return x[(slice(None), slice(None), *map(slice, like.shape[2:]))]


def resized(x: torch.Tensor, size: tuple[int, ...]) -> torch.Tensor:
    """Images or volumes, interpolated linearly."""
    if x.shape[2:] == size:
        return x
    return F.interpolate(x, size, mode="bilinear" if x.ndim == 4 else "trilinear")
