"""Convolution, batch norm and ReLU. Layers bear the names in the authors' checkpoint."""

import torch
import torch.nn.functional as F
from torch import nn

from recon.kernels.convolution import convolve
from recon.kernels.volumes import add_transposed, convolve_halving


class Block(nn.Module):
    """For images or volumes. Out of training, the norm is folded into the filters."""

    def __init__(self, conv: nn.Conv2d | nn.Conv3d | nn.ConvTranspose3d) -> None:
        super().__init__()
        self.conv = conv
        self.bn = (nn.BatchNorm2d if conv.weight.ndim == 4 else nn.BatchNorm3d)(conv.out_channels)

    def forward(self, x: torch.Tensor) -> torch.Tensor:
        if self.training:
            return self.bn(self.conv(x)).relu_()
        weight, bias = self.folded()
        if self.conv.stride[0] == 1:
            return convolve(x, weight, bias)
        if x.ndim == 5:
            return convolve_halving(x, weight, bias)
        return F.conv2d(x, weight, bias, self.conv.stride, self.conv.padding).relu_()

    def folded(self) -> tuple[torch.Tensor, torch.Tensor]:
        bn, weight = self.bn, self.conv.weight
        assert bn.running_mean is not None and bn.running_var is not None
        gain = bn.weight * (bn.running_var + bn.eps).rsqrt()
        outputs = int(self.conv.transposed)
        scaled = (weight.movedim(outputs, -1) * gain).movedim(-1, outputs)
        return scaled, bn.bias - gain * bn.running_mean


class DoublingBlock(Block):
    """skip + a transposed block of x. Out of training, `skip` may be overwritten."""

    def __init__(self, inputs: int, outputs: int) -> None:
        super().__init__(nn.ConvTranspose3d(inputs, outputs, 3, 2, 1, 1, bias=False))

    def forward(self, x: torch.Tensor, skip: torch.Tensor) -> torch.Tensor:  # type: ignore[override]
        if self.training:
            return skip + super().forward(x)
        return add_transposed(skip, x, *self.folded())


def image_block(inputs: int, outputs: int, stride: int = 1) -> Block:
    side = 3 if stride == 1 else 5
    return Block(nn.Conv2d(inputs, outputs, side, stride, side // 2, bias=False))


def volume_block(inputs: int, outputs: int, stride: int = 1) -> Block:
    return Block(nn.Conv3d(inputs, outputs, 3, stride, 1, bias=False))
