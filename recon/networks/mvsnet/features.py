"""The published networks' features, computed once an image."""

import torch
import torch.nn.functional as F
from torch import nn

from recon.kernels.convolution import convolve
from recon.networks.mvsnet.blocks import image_block
from recon.networks.mvsnet.settings import MvsNetSettings

WIDTH = 32  # At a quarter of the size.
PYRAMID_WIDTHS = {1: (32,), 2: (32, 8), 3: (32, 16, 8), 4: (32, 16, 8, 8)}  # By stage count.


def feature_widths(settings: MvsNetSettings) -> tuple[int, ...]:
    """The channels that each stage compares. A shared regulariser needs them to be equal."""
    stages = len(settings.planes)
    narrows = settings.features == "pyramid" and not settings.shared_regulariser
    return PYRAMID_WIDTHS[stages] if narrows else (WIDTH,) * stages


class Features(nn.Module):
    def __init__(self, settings: MvsNetSettings) -> None:
        super().__init__()
        self.pyramid = settings.features == "pyramid"
        self.levels = len(set(settings.strides)) if self.pyramid else 1
        self.conv0 = nn.Sequential(image_block(3, 8), image_block(8, 8))
        self.conv1 = nn.Sequential(image_block(8, 16, 2), image_block(16, 16), image_block(16, 16))
        self.conv2 = nn.Sequential(image_block(16, WIDTH, 2), image_block(WIDTH, WIDTH))
        if not self.pyramid:
            self.conv2.append(nn.Conv2d(WIDTH, WIDTH, 3, padding=1, bias=False))
            return
        self.conv2.append(image_block(WIDTH, WIDTH))
        widths = feature_widths(settings)
        self.out1 = nn.Conv2d(WIDTH, widths[0], 1, bias=False)
        for level, skip_width in zip(range(1, self.levels), (16, 8), strict=False):
            out = nn.Conv2d(WIDTH, widths[level], 3, padding=1, bias=False)
            self.add_module(f"inner{level}", nn.Conv2d(skip_width, WIDTH, 1))
            self.add_module(f"out{level + 1}", out)

    def forward(self, images: torch.Tensor, stages: int) -> list[torch.Tensor]:
        """(B, C, h, w) at 1/4, 1/2 and full size, as far as there are levels and `stages`."""
        skips = [self.conv0(images)]
        skips.append(self.conv1(skips[0]))
        x = self.conv2(skips[1])
        if not self.pyramid:
            return [x]
        levels = [self.out1(x)]
        for level in range(1, min(stages, self.levels)):
            x = _add_repeated(self.get_submodule(f"inner{level}")(skips.pop()), x)
            weight = self.get_parameter(f"out{level + 1}.weight")
            levels.append(convolve(x, weight, weight.new_zeros(len(weight)), relu=False))
        return levels


def _add_repeated(fine: torch.Tensor, coarse: torch.Tensor) -> torch.Tensor:
    """`fine` plus the nearest pixel of `coarse`, which has half its size."""
    if torch.is_grad_enabled():
        return fine + F.interpolate(coarse, scale_factor=2.0)
    fine.unflatten(3, (-1, 2)).unflatten(2, (-1, 2)).add_(coarse[:, :, :, None, :, None])
    return fine
