"""What DFU needs of a host: its dense features at 1/8, 1/4, 1/2 and full size, in that order."""

from collections.abc import Sequence
from typing import NamedTuple

import torch
from torch import nn

# The published hosts expect a street in metres, so each frame's points are scaled to this mean.
MEAN_DEPTH = 15.0


class Inputs(NamedTuple):
    """One frame as a host reads it; each is (B, C, H, W)."""

    image: torch.Tensor
    sparse: torch.Tensor  # What the depth encoders read, DFU's among them.
    prefill: torch.Tensor  # The depth that the heads start from.
    candidates: torch.Tensor  # What a head may put in its place.


class GuidedStage(NamedTuple):
    """A depth feature before and after GuideNet filters it under a colour feature."""

    colour: torch.Tensor
    before: torch.Tensor
    after: torch.Tensor


class HostFeatures(NamedTuple):
    """The paper's f_e, f_d and f_ed, coarse to fine."""

    encoder: Sequence[torch.Tensor]
    decoder: Sequence[torch.Tensor]
    fused: Sequence[torch.Tensor]
    guided: Sequence[GuidedStage] = ()
    stem: torch.Tensor | None = None  # S2D's own head reads it.


class Features(NamedTuple):
    """All that a head, or a heatmap, is made from."""

    unit: torch.Tensor  # (B, 1, 1, 1): the network's metre in the input's units.
    inputs: Inputs
    host: HostFeatures
    dfu: Sequence[torch.Tensor]  # Empty without DFU.

    @property
    def dense(self) -> Sequence[torch.Tensor]:
        """The features that depth is read from."""
        return self.dfu or self.host.fused


class Host(nn.Module):
    """An encoder and decoder: `forward` takes `Inputs` and gives `HostFeatures`."""

    size_multiple: int
    sparse_channels: int
    fused_widths: Sequence[int]

    def prepare(self, image: torch.Tensor, sparse: torch.Tensor) -> Inputs:
        raise NotImplementedError


def scaled(widths: Sequence[int], factor: float) -> list[int]:
    return [max(2, round(width * factor)) for width in widths]
