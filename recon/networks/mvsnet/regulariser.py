"""The cost volume, and the 3D U-Net that turns it into a score for each plane."""

import math
from collections.abc import Sequence
from itertools import pairwise

import torch
from torch import nn

from recon.kernels.variance import variance
from recon.kernels.volumes import convolve_to_one
from recon.networks.mvsnet.blocks import DoublingBlock, volume_block

BAND_BYTES = 2**26


class Regulariser(nn.Module):
    def __init__(self, channels: int) -> None:
        super().__init__()
        self.conv0 = volume_block(channels, 8)
        self.conv1, self.conv2 = volume_block(8, 16, 2), volume_block(16, 16)
        self.conv3, self.conv4 = volume_block(16, 32, 2), volume_block(32, 32)
        self.conv5, self.conv6 = volume_block(32, 64, 2), volume_block(64, 64)
        self.conv7, self.conv9 = DoublingBlock(64, 32), DoublingBlock(32, 16)
        self.conv11 = DoublingBlock(16, 8)
        self.prob = nn.Conv3d(8, 1, 3, padding=1, bias=False)

    def forward(
        self,
        reference: torch.Tensor,
        sources: Sequence[torch.Tensor],
        warps: torch.Tensor,
        hypotheses: torch.Tensor,
    ) -> torch.Tensor:
        """(B, D, H, W), for the arguments of `variance`."""
        full = self._first_layer(reference, sources, warps, hypotheses)
        half = self.conv2(self.conv1(full))
        quarter = self.conv4(self.conv3(half))
        x = self.conv7(self.conv6(self.conv5(quarter)), quarter)
        x = self.conv11(self.conv9(x, half), full)
        return convolve_to_one(x, self.prob.weight)

    def _first_layer(
        self,
        reference: torch.Tensor,
        sources: Sequence[torch.Tensor],
        warps: torch.Tensor,
        hypotheses: torch.Tensor,
    ) -> torch.Tensor:
        """The cost is the widest volume, so out of training it exists a band of rows at a time."""
        height = reference.shape[2]
        bands = min(math.ceil(hypotheses.nbytes * reference.shape[1] / BAND_BYTES), height)
        if self.training or bands == 1:
            return self.conv0(variance(reference, sources, warps, hypotheses))
        out = hypotheses.new_empty(*hypotheses.shape, self.prob.in_channels).movedim(-1, 1)
        for first, last in pairwise(height * band // bands for band in range(bands + 1)):
            rows, moved = slice(max(first - 1, 0), last + 1), warps.clone()
            moved[..., 2] += rows.start * warps[..., 1]
            out[..., first:last, :] = self.conv0(
                variance(reference[:, :, rows], sources, moved, hypotheses[:, :, rows])
            ).narrow(3, first - rows.start, last - first)
        return out
