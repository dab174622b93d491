"""A host, DFU if it is wanted, and a head."""

from collections.abc import Sequence
from typing import NamedTuple

import torch
from torch import nn

from recon.networks.completion.dfu import DepthFeatureUpsampling
from recon.networks.completion.host import Host, HostFeatures, Inputs
from recon.networks.completion.settings import CompletionNetworkSettings
from recon.networks.completion.slim import ChoiceHead, SlimHost
from recon.networks.layers import use_channels_last

# The published hosts expect a street in metres, so each frame's points are scaled to this mean.
MEAN_DEPTH = 15.0


class Features(NamedTuple):
    unit: torch.Tensor  # (B, 1, 1, 1): the network's metre in the input's units.
    inputs: Inputs
    host: HostFeatures
    dfu: Sequence[torch.Tensor]  # From 1/8 to full size; empty without DFU.


class CompletionNetwork(nn.Module):
    """Dense depth from an image and sparse depth whose sides are multiples of `size_multiple`."""

    def __init__(self, settings: CompletionNetworkSettings | None = None) -> None:
        super().__init__()
        self.settings = settings = settings or CompletionNetworkSettings()
        self.host: Host = SlimHost(settings.width)
        self.size_multiple = self.host.size_multiple
        self.dfu, widths = None, self.host.fused_widths
        if settings.dfu != "none":
            self.dfu = DepthFeatureUpsampling(settings, self.host.sparse_channels, widths)
            widths = self.dfu.widths
        self.head = ChoiceHead(widths[-1])
        use_channels_last(self)

    def features(self, image: torch.Tensor, sparse: torch.Tensor) -> Features:
        total, count = (x.sum((1, 2, 3), keepdim=True) for x in (sparse, sparse.sign()))
        unit = torch.where(count > 0, total / count / MEAN_DEPTH, 1)
        inputs = self.host.prepare(image, sparse / unit)
        host = self.host(inputs)
        return Features(unit, inputs, host, self.dfu(inputs.sparse, host.fused) if self.dfu else ())

    def forward(self, image: torch.Tensor, sparse: torch.Tensor) -> list[torch.Tensor]:
        """`image` is (B, 3, H, W) in 0 to 1; `sparse` is (B, 1, H, W), with 0 where missing.

        Gives (B, 1, H, W) estimates in the units of `sparse`; the last is final. Those of the
        published hosts can be zero or negative in training.
        """
        unit, inputs, host, dfu = self.features(image, sparse)
        return [unit * depth for depth in self.head(dfu or host.fused, inputs)]
