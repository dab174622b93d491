"""GuideNet (Tang et al., TIP 2020): a colour branch makes the filters of a depth branch."""

from itertools import pairwise

import torch
import torch.nn.functional as F
from torch import nn

from recon.networks.completion.blocks import (
    BasicBlock,
    block_pairs,
    constant_conv,
    conv_norm_relu,
    conv_relu,
    up_norm_relu,
)
from recon.networks.completion.host import (
    MEAN_DEPTH,
    Features,
    GuidedStage,
    HostFeatures,
    Inputs,
    scaled,
)
from recon.networks.completion.published import PublishedHost

WIDTHS = (32, 64, 128, 256, 256, 256)  # From full size to 1/32.


class GuidedConvolution(nn.Module):
    """A 3×3 filter for each pixel and channel, then one mix of the channels for each image.

    Both are bounded by tanh. Unbounded, as published, each stage cubes its input, and depths
    beyond those of the training crops overflow.
    """

    def __init__(self, width: int) -> None:
        super().__init__()
        self.filters = nn.Sequential(
            conv_relu(2 * width, width), nn.Conv2d(width, 9 * width, 3, padding=1)
        )
        self.mix = nn.Sequential(
            conv_relu(2 * width, width), nn.AdaptiveAvgPool2d(1), nn.Conv2d(width, width**2, 1)
        )
        self.finish = nn.Sequential(
            nn.BatchNorm2d(width), nn.ReLU(True), conv_norm_relu(width, width)
        )

    def forward(self, depth: torch.Tensor, colour: torch.Tensor) -> torch.Tensor:
        both, (count, channels, height, width) = torch.cat([depth, colour], 1), depth.shape
        wide = F.pad(depth, (1, 1, 1, 1))
        filtered = sum(
            weight * wide[..., tap // 3 : tap // 3 + height, tap % 3 : tap % 3 + width]
            for tap, weight in enumerate(self.filters(both).tanh().chunk(9, 1))
        )
        mix = self.mix(both).tanh().reshape(count, channels, channels)
        return self.finish(torch.einsum("boi,bihw->bohw", mix, filtered))


class GuideNet(PublishedHost):
    size_multiple = 32

    def __init__(self, width: float) -> None:
        super().__init__()
        widths = scaled(WIDTHS, width)
        self.fused_widths = widths[3::-1]
        self.colour_stem = conv_norm_relu(3, widths[0], 5)
        self.depth_stem = conv_relu(1, widths[0], 5)
        self.colour_encoder = block_pairs(widths, (2,) * 5, bias=False)
        self.depth_encoder = block_pairs(widths, (2,) * 5, bias=False)
        self.colour_decoder = nn.ModuleList(up_norm_relu(a, b) for a, b in pairwise(widths[:0:-1]))
        self.guides = nn.ModuleList(map(GuidedConvolution, widths[1:-1]))
        self.decoder = nn.ModuleList(up_norm_relu(a, b) for a, b in pairwise(widths[::-1]))

    def forward(self, inputs: Inputs) -> HostFeatures:
        encoded_colour = [self.colour_stem(inputs.image)]
        for stage in self.colour_encoder:
            encoded_colour.insert(0, stage(encoded_colour[0]))
        colours = encoded_colour[:1]
        for step, skip in zip(self.colour_decoder, encoded_colour[1:-1], strict=True):
            colours.append(step(colours[-1]) + skip)

        encoded = [self.depth_stem(inputs.sparse)]
        guided: list[GuidedStage] = []
        *stages, bottom = self.depth_encoder
        for stage, guide, colour in zip(stages, self.guides, colours[:0:-1], strict=True):
            before = stage(encoded[0])
            encoded.insert(0, guide(before, colour))
            guided.insert(0, GuidedStage(colour, before, encoded[0]))

        decoded, fused = [], [bottom(encoded[0]) + colours[0]]
        for step, skip in zip(self.decoder, encoded, strict=True):
            decoded.append(step(fused[-1]))
            fused.append(decoded[-1] + skip)
        return HostFeatures(encoded[-4:], decoded[-4:], fused[-4:], guided)


class GuideNetHead(nn.Module):
    def __init__(self, width: int) -> None:
        super().__init__()
        self.block = BasicBlock(width, width, last_relu=False, bias=False)
        self.depth = constant_conv(width, 1, 3, MEAN_DEPTH)

    def forward(self, features: Features) -> list[torch.Tensor]:
        return [self.depth(self.block(features.dense[-1])).float()]
