"""From a cost volume to the logit of each hypothesis, at full size.

An aggregator takes the volume (B, C, d, h, w), the left images, their features at the volume's
size, and the count of hypotheses D. It yields (B, D, H, W) for each of its heads in training, and
else for the last alone.
"""

from collections.abc import Iterator

import torch
import torch.nn.functional as F
from torch import nn

from recon.kernels.aggregation import DIRECTIONS, TAPS, TERMS, local, semi_global
from recon.networks.stereo.blocks import (
    cut_to,
    doubling_layer,
    image_layer,
    resized,
    to_one,
    volume_layer,
)
from recon.networks.stereo.features import standardised


class Hourglass(nn.Module):
    def __init__(self, width: int) -> None:
        super().__init__()
        self.down = nn.ModuleList(
            nn.Sequential(volume_layer(a, 2 * a, 2), volume_layer(2 * a, 2 * a))
            for a in (width, 2 * width)
        )
        self.up = nn.ModuleList(doubling_layer(2 * a, a, relu=False) for a in (2 * width, width))
        self.skips = nn.ModuleList(
            volume_layer(a, a, side=1, relu=False) for a in (2 * width, width)
        )

    def forward(self, x: torch.Tensor) -> torch.Tensor:
        half = self.down[0](x)
        y = self.down[1](half)
        for up, layer, skip in zip(self.up, self.skips, (half, x), strict=True):
            y = (cut_to(up(y), skip) + layer(skip)).relu_()
        return y


class Hourglasses(nn.Module):
    """The aggregation of GwcNet, which the cascade's authors also gave to PSMNet."""

    head_weights = (0.5, 0.5, 0.7, 1.0)

    def __init__(self, inputs: int, width: int) -> None:
        super().__init__()
        self.entry = nn.Sequential(volume_layer(inputs, width), volume_layer(width, width))
        self.residual = nn.Sequential(
            volume_layer(width, width), volume_layer(width, width, relu=False)
        )
        self.hourglasses = nn.ModuleList(Hourglass(width) for _ in range(3))
        self.heads = nn.ModuleList(
            nn.Sequential(volume_layer(width, width), to_one(width)) for _ in self.head_weights
        )

    def forward(
        self, volume: torch.Tensor, images: torch.Tensor, features: torch.Tensor, count: int
    ) -> Iterator[torch.Tensor]:
        x = self.entry(volume)
        x = x + self.residual(x)
        for index, head in enumerate(self.heads):
            x = self.hourglasses[index - 1](x) if index else x
            if self.training or head is self.heads[-1]:
                yield _at_full_size(head(x), count, images)


class SemiGlobalBlock(nn.Module):
    def __init__(self, width: int) -> None:
        super().__init__()
        self.guidance = nn.Sequential(
            image_layer(width, width), nn.Conv2d(width, DIRECTIONS * width * TERMS, 3, 1, 1)
        )
        self.bn, self.conv = nn.BatchNorm3d(width), volume_layer(width, width, relu=False)

    def forward(self, x: torch.Tensor, guide: torch.Tensor) -> torch.Tensor:
        guidance = self.guidance(guide).unflatten(1, (DIRECTIONS, -1, TERMS))
        return (x + self.conv(self.bn(semi_global(x, guidance)).relu_())).relu_()


class GuidedAggregation(nn.Module):
    """GA-Net-11's: four semi-global blocks in a U-Net, then two local filters at full size."""

    head_weights = (0.4, 1.2)

    def __init__(self, inputs: int, width: int, stride: int) -> None:
        super().__init__()
        thin, wide, widest = width // 2, 3 * width // 2, 2 * width
        self.guide_full = image_layer(3, thin)
        self.guide_down = image_layer(thin, width, stride, 5)
        self.guide = image_layer(width + inputs // 2, width)
        self.guide_half = image_layer(width, wide, 2)
        self.filters = nn.ModuleList(_filter_guidance(thin) for _ in range(2))
        self.entry = volume_layer(inputs, width, relu=False)
        self.blocks = nn.ModuleList(SemiGlobalBlock(a) for a in (width, wide, wide, width))
        self.down = nn.ModuleList([volume_layer(width, wide, 2), volume_layer(wide, widest, 2)])
        self.up = nn.ModuleList([doubling_layer(widest, wide), doubling_layer(wide, width)])
        self.join = nn.ModuleList(volume_layer(2 * a, a) for a in (wide, width))
        self.heads = nn.ModuleList(to_one(width) for _ in self.head_weights)

    def forward(
        self, volume: torch.Tensor, images: torch.Tensor, features: torch.Tensor, count: int
    ) -> Iterator[torch.Tensor]:
        full = self.guide_full(standardised(images))
        guide = self.guide(torch.cat([self.guide_down(full), features], 1))
        half_guide = self.guide_half(guide)
        first = self.blocks[0](self.entry(volume), guide)
        if self.training:
            yield -_at_full_size(self.heads[0](first), count, images)
        half = self.blocks[1](self.down[0](first), half_guide)
        x = self.down[1](half)
        for index, (skip, its_guide) in enumerate(((half, half_guide), (first, guide))):
            x = self.join[index](torch.cat([cut_to(self.up[index](x), skip), skip], 1))
            x = self.blocks[2 + index](x, its_guide)
        cost = local(_at_full_size(self.heads[1](x), count, images), self.filters[0](full))
        # The second filter can turn a probability negative; such a hypothesis counts for nothing.
        yield local(F.softmin(cost, 1), self.filters[1](full)).clamp(min=1e-9).log()


def _filter_guidance(width: int) -> nn.Module:
    """It starts near the identity: filters of random sign would make nonsense of probabilities."""
    last = nn.Conv2d(width, TAPS, 3, 1, 1)
    last.weight.data *= 0.01
    last.bias = nn.Parameter((torch.arange(TAPS) == TAPS // 2).float())
    return nn.Sequential(image_layer(width, width), last)


def _at_full_size(scores: torch.Tensor, count: int, images: torch.Tensor) -> torch.Tensor:
    return resized(scores.float(), (count, *images.shape[2:]))[:, 0]
