"""What DFU needs of a host: its dense features at 1/8, 1/4, 1/2 and full size, in that order."""

from collections.abc import Sequence
from typing import NamedTuple

import torch
from torch import nn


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


class Host(nn.Module):
    """An encoder and decoder: `forward` takes `Inputs` and gives `HostFeatures`."""

    size_multiple: int
    sparse_channels: int
    fused_widths: Sequence[int]

    def prepare(self, image: torch.Tensor, sparse: torch.Tensor) -> Inputs:
        raise NotImplementedError


def scaled(widths: Sequence[int], factor: float) -> list[int]:
    return [max(2, round(width * factor)) for width in widths]
