"""What each network computes once an image: a `Level` for each of its stages."""

import math
from itertools import pairwise
from typing import NamedTuple

import torch
import torch.nn.functional as F
from torch import nn

from recon.networks.stereo.blocks import BasicBlock, cut_to, image_layer, resized
from recon.networks.stereo.settings import StereoNetSettings

GROUP = 8  # Channels that are correlated together.
POOLS = (8, 16, 32, 64)
IMAGENET_MEAN, IMAGENET_DEVIATION = (0.485, 0.456, 0.406), (0.229, 0.224, 0.225)


class Level(NamedTuple):
    """(B, C, h, w) features of the left images and then of the right ones."""

    stacked: torch.Tensor  # Enters the volume as it is.
    correlated: torch.Tensor | None = None


def build_features(settings: StereoNetSettings) -> "PsmFeatures | GwcFeatures | GaFeatures":
    """Each has `volume_widths`, the channels of its stages' cost volumes."""
    if settings.family == "ganet":
        return GaFeatures(settings)
    return PsmFeatures(settings) if settings.family == "psmnet" else GwcFeatures(settings)


class Trunk(nn.Module):
    """Gives (width) channels at half size, then (2, 4, 4 × width) at a quarter."""

    def __init__(self, width: int) -> None:
        super().__init__()

        def blocks(count: int, a: int, b: int, stride: int = 1, dilation: int = 1) -> nn.Module:
            rest = (BasicBlock(b, b, dilation=dilation) for _ in range(count - 1))
            return nn.Sequential(BasicBlock(a, b, stride, dilation), *rest)

        stem = image_layer(3, width), image_layer(width, width), image_layer(width, width, 2)
        self.parts = nn.ModuleList(
            [
                nn.Sequential(*stem, blocks(3, width, width)),
                blocks(16, width, 2 * width, stride=2),
                blocks(3, 2 * width, 4 * width),
                blocks(3, 4 * width, 4 * width, dilation=2),
            ]
        )

    def forward(self, images: torch.Tensor) -> list[torch.Tensor]:
        mean, deviation = images.new_tensor([IMAGENET_MEAN, IMAGENET_DEVIATION])[..., None, None]
        outputs = [(images - mean) / deviation]
        for part in self.parts:
            outputs.append(part(outputs[-1]))
        return outputs[1:]


class Finer(nn.Module):
    """The pyramid's step from a quarter to half size."""

    def __init__(self, width: int, skip: int, outputs: int) -> None:
        super().__init__()
        self.lateral, self.conv = nn.Conv2d(skip, width, 1), _conv(width, outputs)

    def forward(self, top: torch.Tensor, skip: torch.Tensor) -> torch.Tensor:
        return self.conv(cut_to(F.interpolate(top, scale_factor=2.0), skip) + self.lateral(skip))


class PsmFeatures(nn.Module):
    def __init__(self, settings: StereoNetSettings) -> None:
        super().__init__()
        width = settings.width
        self.trunk, self.first = Trunk(width), _conv(width, width)
        self.pooled = nn.ModuleList(image_layer(4 * width, width, side=1) for _ in POOLS)
        self.top = nn.Sequential(image_layer(10 * width, 4 * width), _conv(4 * width, width, 1))
        self.finer = Finer(width, width, width // 2) if settings.cascaded else None
        self.volume_widths = (2 * width, width)[: len(settings.strides)]

    def forward(self, images: torch.Tensor) -> list[Level]:
        half, early, _, late = self.trunk(images)
        size, parts = late.shape[2:], [early, late]
        for side, layer in zip(POOLS, self.pooled, strict=True):
            # A window larger than the image takes all of it, so small images work too.
            pooled = F.avg_pool2d(late, [min(side, length) for length in size], ceil_mode=True)
            parts.append(resized(layer(pooled), size))
        top = self.top(torch.cat(parts, 1))
        return [Level(self.first(top)), *([Level(self.finer(top, half))] if self.finer else [])]


class GwcFeatures(nn.Module):
    def __init__(self, settings: StereoNetSettings) -> None:
        super().__init__()
        width = settings.width
        top, few, fewer = 10 * width, 3 * width // 8, math.ceil(3 * width / 16)
        self.trunk = Trunk(width)
        self.narrow = nn.Sequential(image_layer(top, 4 * width), _conv(4 * width, few, 1))
        self.volume_widths = [top // GROUP + 2 * few]
        if settings.cascaded:
            self.finer, self.narrow_finer = Finer(top, width, top // 2), _conv(top // 2, fewer, 1)
            self.volume_widths.append(top // 2 // GROUP + 2 * fewer)

    def forward(self, images: torch.Tensor) -> list[Level]:
        half, *quarters = self.trunk(images)
        top = torch.cat(quarters, 1)
        levels = [Level(self.narrow(top), top)]
        if len(self.volume_widths) > 1:
            finer = self.finer(top, half)
            levels.append(Level(self.narrow_finer(finer), finer))
        return levels


class UNet(nn.Module):
    """Four halvings and back, with concatenated skips."""

    def __init__(self, width: int) -> None:
        super().__init__()
        pairs = list(pairwise((width, 3 * width // 2, 2 * width, 3 * width, 4 * width)))
        self.down = nn.ModuleList(image_layer(a, b, 2) for a, b in pairs)
        self.up = nn.ModuleList(
            nn.Sequential(
                nn.ConvTranspose2d(b, a, 4, 2, 1, bias=False), nn.BatchNorm2d(a), nn.ReLU(True)
            )
            for a, b in reversed(pairs)
        )
        self.join = nn.ModuleList(image_layer(2 * a, a) for a, _ in reversed(pairs))

    def forward(self, x: torch.Tensor) -> torch.Tensor:
        skips = []
        for down in self.down:
            skips.append(x)
            x = down(x)
        for up, join, skip in zip(self.up, self.join, reversed(skips), strict=True):
            x = join(torch.cat([cut_to(up(x), skip), skip], 1))
        return x


class GaFeatures(nn.Module):
    def __init__(self, settings: StereoNetSettings) -> None:
        super().__init__()
        width, strides = settings.width, (2, 2) if settings.cascaded else (3, 1)
        self.stem = nn.Sequential(image_layer(3, width), image_layer(width, width, strides[0], 5))
        self.top = nn.Sequential(image_layer(width, width, strides[1]), UNet(width), UNet(width))
        self.sides = nn.ModuleList(image_layer(width, width) for _ in range(2))
        self.finer = Finer(width, width, width // 2) if settings.cascaded else None
        self.volume_widths = (2 * width, width)[: len(settings.strides)]

    def forward(self, images: torch.Tensor) -> list[Level]:
        stem = self.stem(standardised(images))
        top = self.top(stem)
        first = torch.cat([side(x) for side, x in zip(self.sides, top.chunk(2), strict=True)])
        return [Level(first), *([Level(self.finer(top, stem))] if self.finer else [])]


def standardised(images: torch.Tensor) -> torch.Tensor:
    """Each channel of each image, to mean 0 and deviation 1."""
    return F.instance_norm(images)


def _conv(inputs: int, outputs: int, side: int = 3) -> nn.Conv2d:
    return nn.Conv2d(inputs, outputs, side, padding=side // 2, bias=False)
