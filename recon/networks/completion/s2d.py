"""S2D (Ma et al., ICRA 2019): one ResNet-34 branch whose skips are concatenated."""

import torch
from torch import nn

from recon.networks.completion.blocks import BasicBlock, constant_conv, conv_norm_relu, up_norm_relu
from recon.networks.completion.host import MEAN_DEPTH, Features, HostFeatures, Inputs, scaled
from recon.networks.completion.published import PublishedHost

BLOCKS = (3, 4, 6, 3)
LEAK = 0.2
OUTPUT_GAIN = 100
NEAREST = 0.9  # Metres.


class S2d(PublishedHost):
    size_multiple = 16

    def __init__(self, width: float) -> None:
        super().__init__()
        depth, colour = scaled((16, 48), width)
        widths = [depth + colour, *scaled((64, 128, 256, 512), width)]
        decoded = scaled((256, 128, 64, 64), width)
        self.stem_width = widths[0]
        self.fused_widths = [a + b for a, b in zip(decoded, widths[:0:-1], strict=True)]
        self.depth_stem = conv_norm_relu(1, depth, leak=LEAK)
        self.colour_stem = conv_norm_relu(3, colour, leak=LEAK)
        self.encoder = nn.ModuleList(
            nn.Sequential(
                BasicBlock(a, b, stride, bias=False),
                *(BasicBlock(b, b, bias=False) for _ in range(blocks - 1)),
            )
            for a, b, stride, blocks in zip(
                widths[:-1], widths[1:], (1, 2, 2, 2), BLOCKS, strict=True
            )
        )
        self.bottom = conv_norm_relu(widths[-1], widths[-1], stride=2, leak=LEAK)
        self.decoder = nn.ModuleList(
            up_norm_relu(a, b, LEAK)
            for a, b in zip((widths[-1], *self.fused_widths[:-1]), decoded, strict=True)
        )

    def forward(self, inputs: Inputs) -> HostFeatures:
        encoded = [torch.cat([self.depth_stem(inputs.sparse), self.colour_stem(inputs.image)], 1)]
        for stage in self.encoder:
            encoded.insert(0, stage(encoded[0]))
        stem = encoded.pop()
        decoded, fused = [], [self.bottom(encoded[0])]
        for step, skip in zip(self.decoder, encoded, strict=True):
            decoded.append(step(fused[-1]))
            fused.append(torch.cat([decoded[-1], skip], 1))
        return HostFeatures(encoded, decoded, fused[1:], stem=stem)


class S2dHead(nn.Module):
    def __init__(self, fused_width: int, stem_width: int) -> None:
        super().__init__()
        self.layer = conv_norm_relu(fused_width, stem_width, leak=LEAK)
        self.depth = constant_conv(2 * stem_width, 1, 1, MEAN_DEPTH / OUTPUT_GAIN)

    def forward(self, features: Features) -> list[torch.Tensor]:
        assert features.host.stem is not None
        joined = torch.cat([self.layer(features.dense[-1]), features.host.stem], 1)
        depth = OUTPUT_GAIN * self.depth(joined).float()
        return [depth if self.training else depth.clamp(min=NEAREST)]
