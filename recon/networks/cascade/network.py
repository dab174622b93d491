"""A lean cascade: one full sweep at 1/8 size, then narrow sweeps at 1/4, 1/2 and full size.

It predicts disparity: inverse depth, scaled so that one unit moves the average source by one
full-size pixel. So the network never sees the scene's units, its depth range or its baseline.
"""

import math
from collections.abc import Sequence

import torch
from torch import nn

from recon.networks.cascade.features import STRIDES, Features
from recon.networks.cascade.stages import Estimate, FullSweep, Matching, NarrowSweep
from recon.networks.layers import use_channels_last
from recon.networks.pyramid import Pyramid
from recon.networks.warps import shrink_warps

PLANE_STEP = 1.1 * STRIDES[0]


class Cascade(nn.Module):
    """One set of weights serves one to four stages."""

    def __init__(self) -> None:
        super().__init__()
        self.features, self.first = Features(), FullSweep()
        self.later = nn.ModuleList(NarrowSweep(stage) for stage in range(1, len(STRIDES)))
        use_channels_last(self)

    def forward(
        self,
        reference: Pyramid,
        sources: Sequence[Pyramid],
        warps: torch.Tensor,
        planes: torch.Tensor,
    ) -> tuple[list[Estimate], torch.Tensor]:
        """An estimate for each stage of the reference's pyramid, and the first stage's logits.

        `warps` is (B, V, 3, 4) between full-size images, and `planes` is (B, D) disparities.
        """
        views = [
            Matching(
                context,
                reference.matching[stage],
                [source.matching[stage] for source in sources],
                shrink_warps(warps[: len(context)], STRIDES[stage]),
            )
            for stage, context in enumerate(reference.context)
        ]
        estimate, logits = self.first(views[0], planes)
        estimates = [estimate]
        for narrow_sweep, matching in zip(self.later, views[1:], strict=False):
            estimates.append(narrow_sweep(matching, estimates[-1]))
        return estimates, logits


def planes_between(low: float, high: float, step: float = PLANE_STEP) -> torch.Tensor:
    """(1, D) disparities with a margin at both ends. The network knows steps of 5.6 to 11.2."""
    count = max(16, 4 * math.ceil((high - low) / step / 4 + 0.5))
    return (low + high) / 2 + step * (torch.arange(count)[None] - (count - 1) / 2)
