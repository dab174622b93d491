"""Heads that improve a pre-fill once for each scale: DFU's residuals, or LRRU's updates."""

from collections.abc import Sequence
from itertools import pairwise

import torch
import torch.nn.functional as F
from torch import nn

from recon.networks.completion.blocks import BasicBlock, constant_conv, conv_relu, up_norm_relu
from recon.networks.completion.host import Features

TAPS = 9
UPDATE_CHANNELS = TAPS + 2 * (TAPS - 1)


class ScaleHead(nn.Module):
    """Reads a feature that is `doublings` steps below full size, and the current depth."""

    def __init__(self, inputs: int, width: int, doublings: int, last: nn.Module) -> None:
        super().__init__()
        widths = [*(max(inputs >> step, width) for step in range(doublings)), width]
        ups = (up_norm_relu(a, b) for a, b in pairwise(widths))
        self.feature = nn.Sequential(*ups, conv_relu(width, width), conv_relu(width, width))
        self.depth = nn.Sequential(conv_relu(1, width), conv_relu(width, width))
        self.both = nn.Sequential(
            conv_relu(2 * width, 2 * width), BasicBlock(2 * width, 2 * width, last_relu=False), last
        )

    def forward(self, feature: torch.Tensor, depth: torch.Tensor) -> torch.Tensor:
        return self.both(torch.cat([self.depth(depth), self.feature(feature)], 1)).float()


class RecurrentUpdate(nn.Module):
    """LRRU's deformable 3×3 filter, whose weights sum to zero."""

    def __init__(self) -> None:
        super().__init__()
        self.gains = nn.Parameter(torch.ones(TAPS))
        self.bias = nn.Parameter(torch.zeros(1))

    def forward(self, depth: torch.Tensor, controls: torch.Tensor) -> torch.Tensor:
        """The change to `depth`. `controls` are 9 logits, then (x, y) offsets of the outer taps."""
        (height, width), device = depth.shape[2:], depth.device
        weights = controls[:, :TAPS].sigmoid()
        weights = (weights - weights.mean(1, keepdim=True)) * self.gains[:, None, None]
        offsets = controls[:, TAPS:].unflatten(1, (TAPS - 1, 2))
        before, after = offsets.chunk(2, 1)
        dx, dy = torch.cat([before, torch.zeros_like(offsets[:, :1]), after], 1).unbind(2)
        taps = torch.arange(TAPS, device=device)[:, None, None]
        x = torch.arange(width, device=device) + (taps % 3 - 1) + dx
        y = torch.arange(height, device=device)[:, None] + (taps // 3 - 1) + dy
        grid = torch.stack([(2 * x + 1) / width - 1, (2 * y + 1) / height - 1], -1).flatten(1, 2)
        samples = F.grid_sample(depth, grid, padding_mode="border", align_corners=False)
        return (weights * samples.view(weights.shape)).sum(1, keepdim=True) + self.bias


class RefinementHeads(nn.Module):
    """Gives four estimates, from the coarsest feature to the finest."""

    def __init__(self, widths: Sequence[int], updates: bool) -> None:
        super().__init__()
        width = widths[-1]

        def last() -> nn.Module:
            if updates:
                return constant_conv(2 * width, UPDATE_CHANNELS, 1)
            return nn.Sequential(nn.Conv2d(2 * width, width, 1), constant_conv(width, 1, 1))

        self.scales = nn.ModuleList(
            ScaleHead(inputs, width, len(widths) - 1 - scale, last())
            for scale, inputs in enumerate(widths)
        )
        self.update = RecurrentUpdate() if updates else None

    def forward(self, features: Features) -> list[torch.Tensor]:
        estimates, points = [features.inputs.prefill], features.inputs.candidates
        for head, feature in zip(self.scales, features.dense, strict=True):
            depth = torch.where(points > 0, points, estimates[-1].detach())
            output = head(feature, depth)
            estimates.append(depth + (self.update(depth, output) if self.update else output))
        return estimates[1:]
