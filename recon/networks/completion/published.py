"""What the published hosts share: how they read a frame."""

import numpy as np
import torch

from recon.networks.completion.host import Host, Inputs
from recon.networks.completion.prefill import clean_points, prefill

# Of KITTI's colours, in 0 to 255.
COLOUR_MEAN = (90.995, 96.2278, 94.3213)
COLOUR_DEVIATION = (79.2382, 80.5267, 82.1483)


class PublishedHost(Host):
    """Reads standardised colour and raw depth. Its candidates are the cleaned points."""

    sparse_channels = 1

    def prepare(self, image: torch.Tensor, sparse: torch.Tensor) -> Inputs:
        mean, deviation = image.new_tensor([COLOUR_MEAN, COLOUR_DEVIATION])[..., None, None]
        frames = sparse[:, 0].float().numpy(force=True)
        filled, cleaned = (
            torch.from_numpy(np.stack([step(frame) for frame in frames]))[:, None].to(sparse.device)
            for step in (prefill, clean_points)
        )
        return Inputs((255 * image - mean) / deviation, sparse, filled, cleaned)
