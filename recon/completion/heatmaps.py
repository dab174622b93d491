"""The DFU paper's figure: where a network's features respond, scale by scale."""

from pathlib import Path

import numpy as np
import torch
import torch.nn.functional as F
from matplotlib.figure import Figure

from recon.formats.files import atomic_path
from recon.kernels.maps import local_maximum
from recon.networks.completion.host import Features
from recon.networks.completion.network import CompletionNetwork

COLUMNS = 4
PANEL_INCHES, TITLE_INCHES, DOTS_PER_INCH = 4.8, 0.35, 110
PANEL_PIXELS = round(PANEL_INCHES * DOTS_PER_INCH)
PERCENTILES = (2, 98)


@torch.inference_mode()
def write_heatmaps(
    network: CompletionNetwork, image: torch.Tensor, sparse: torch.Tensor, path: str | Path
) -> None:
    """Draw one frame, `image` (1, 3, H, W) and `sparse` (1, 1, H, W), padded for the network.

    The first row shows the inputs and the result. Each other row is a kind of feature, from coarse
    to fine. The suffix of `path` chooses the format.
    """
    features, (height, width) = network.features(image, sparse), image.shape[2:]
    depth = network.estimate(features)[-1]
    points = local_maximum(sparse, max(1, width // (2 * PANEL_PIXELS)))
    rows = feature_rows(features)
    row_inches = PANEL_INCHES * min(height / width, 1) + TITLE_INCHES
    figure = Figure((COLUMNS * PANEL_INCHES, (1 + len(rows)) * row_inches), layout="constrained")
    first, *others = figure.subplots(1 + len(rows), COLUMNS)
    for panel in figure.axes:
        panel.set_axis_off()

    first[0].imshow(image[0].movedim(0, -1).clamp(0, 1).numpy(force=True))
    first[0].set_title("Image")
    near, far = np.percentile(depth.numpy(force=True), PERCENTILES)
    for panel, title, values in ((first[1], "Points, dilated", points), (first[2], "Depth", depth)):
        known = np.ma.masked_equal(values[0, 0].numpy(force=True), 0)
        panel.imshow(known, cmap="turbo_r", norm="log", vmin=near, vmax=far)
        panel.set_title(title)

    for panels, (name, maps) in zip(others, rows.items(), strict=True):
        for panel, feature in zip(panels, maps, strict=True):
            heat = feature[0].float().abs().sum(0).numpy(force=True)
            low, high = np.percentile(heat, PERCENTILES)
            panel.imshow(heat, cmap="inferno", vmin=low, vmax=high)
            shrink = width // heat.shape[1]
            panel.set_title(f"{name}, {f'1/{shrink}' if shrink > 1 else 'full size'}")
    with atomic_path(Path(path)) as partial:
        figure.savefig(partial, dpi=DOTS_PER_INCH)


def feature_rows(features: Features) -> dict[str, list[torch.Tensor]]:
    """The figure's rows by name, each of four (1, C, h, w) features."""
    host = features.host
    rows = {
        "Colour": [stage.colour for stage in host.guided],
        "Depth before guidance": [stage.before for stage in host.guided],
        "Depth after guidance": [stage.after for stage in host.guided],
        "Encoder": host.encoder,
        # The slim host enlarges this feature only as it adds it.
        "Decoder": [
            F.interpolate(decoded, fused.shape[2:], mode="bilinear")
            for decoded, fused in zip(host.decoder, host.fused, strict=True)
        ],
        "Fused": host.fused,
        "DFU": features.dfu,
    }
    return {name: list(maps) for name, maps in rows.items() if maps}
