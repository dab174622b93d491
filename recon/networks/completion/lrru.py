"""LRRU's feature network (Wang et al., ICCV 2023). Its updates are in `refinement`."""

from itertools import pairwise

import torch
from torch import nn

from recon.networks.completion.blocks import (
    Addition,
    block_pairs,
    constant_conv,
    conv_norm_relu,
    conv_relu,
    up_norm_relu,
)
from recon.networks.completion.host import HostFeatures, Inputs, scaled
from recon.networks.completion.published import PublishedHost

WIDTHS = (32, 64, 128, 256, 256, 256)  # The stem, then from full size to 1/16.
STRIDES = (1, 2, 2, 2, 2)


class Concatenation(nn.Module):
    """Joins two features by a convolution. It starts as their sum, to suit a trained host."""

    def __init__(self, width: int) -> None:
        super().__init__()
        self.conv = constant_conv(2 * width, width, 3)
        self.conv.weight.data[..., 1, 1] = torch.eye(width).repeat(1, 2)

    def forward(self, first: torch.Tensor, second: torch.Tensor) -> torch.Tensor:
        return self.conv(torch.cat([first, second], 1))


class Lrru(PublishedHost):
    size_multiple = 16

    def __init__(self, width: float, concatenates: bool) -> None:
        super().__init__()
        widths = scaled(WIDTHS, width)
        self.fused_widths = [*widths[4:1:-1], widths[0]]
        self.colour_stem = conv_norm_relu(3, widths[0], 5)
        self.depth_stem = conv_relu(1, widths[0], 5)
        self.colour_encoder = block_pairs(widths, STRIDES, last_survival=0.5)
        self.depth_encoder = block_pairs(widths, STRIDES, last_survival=0.5)
        self.guides = nn.ModuleList(conv_norm_relu(2 * a, a) for a in widths[1:-1])
        ups = (up_norm_relu(a, b) for a, b in pairwise(widths[:0:-1]))
        self.decoder = nn.ModuleList([*ups, conv_norm_relu(widths[1], widths[0])])
        self.joins = nn.ModuleList(
            Concatenation(a) if concatenates else Addition() for a in widths[-2::-1]
        )

    def forward(self, inputs: Inputs) -> HostFeatures:
        colour, encoded = self.colour_stem(inputs.image), [self.depth_stem(inputs.sparse)]
        for index, guide in enumerate(self.guides):
            colour = self.colour_encoder[index](colour)
            depth = self.depth_encoder[index](encoded[0])
            encoded.insert(0, guide(torch.cat([depth, colour], 1)))
        decoded, fused = [], [self.colour_encoder[-1](colour) + self.depth_encoder[-1](encoded[0])]
        for step, join, skip in zip(self.decoder, self.joins, encoded, strict=True):
            decoded.append(step(fused[-1]))
            fused.append(join(skip, decoded[-1]))
        # Of the two steps at full size, the later one counts.
        encoded, decoded, fused = ([*x[:3], x[-1]] for x in (encoded, decoded, fused[1:]))
        return HostFeatures(encoded, decoded, fused)
