"""The 3D U-Net that turns a cost volume into a score for each plane."""

from collections.abc import Callable

import torch
from torch import nn

from recon.kernels.volumes import convolve_to_one
from recon.networks.mvsnet.blocks import DoublingBlock, volume_block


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

    def forward(self, cost: Callable[[], torch.Tensor]) -> torch.Tensor:
        """(B, D, H, W) for `cost()`, (B, C, D, H, W), which is made here to be freed early."""
        full = self.conv0(cost())
        half = self.conv2(self.conv1(full))
        quarter = self.conv4(self.conv3(half))
        x = self.conv7(self.conv6(self.conv5(quarter)), quarter)
        x = self.conv11(self.conv9(x, half), full)
        return convolve_to_one(x, self.prob.weight)
