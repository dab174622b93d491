"""The loss of depth completion, and its validation."""

from collections.abc import Iterable, Sequence

import numpy as np
import torch
import torch.nn.functional as F

from recon.evaluation.datasets.kitti import completion_errors
from recon.kernels.maps import local_maximum, pad_to_multiple
from recon.networks.completion.network import CompletionNetwork
from recon.training.completion.frames import Frame
from recon.training.effects import photograph, smooth_noise, uniform

FEWEST_POINTS = 8
NEAR_POINT, FAR_WEIGHT = 9, 0.02  # Pixels farther than this from any point count only this much.
LARGEST_ERROR = 3.0  # In units of the frame's mean depth.
EARLY_WEIGHT = 0.3
# A crop's errors weigh less once its RMSE passes this share of the mean depth. Otherwise the few
# crops with very sparse input would decide each step.
HARD_CROP = 0.1


def completion_loss(
    network: CompletionNetwork, batch: Sequence[torch.Tensor]
) -> dict[str, torch.Tensor]:
    """`batch` is (B, 6, H, W) from `random_crop`, and (B,) whether each crop is generated."""
    crops, generated = batch
    image, sparse, truth, exact = crops.split([3, 1, 1, 1], 1)
    with torch.autocast(image.device.type, enabled=False):
        image = torch.where(generated[:, None, None, None], _weathered(image), image)
        image = photograph(image[:, None])[:, 0]
    *early, final = network(image, sparse)
    known = (sparse > 0).float()
    usable = known.sum((1, 2, 3), keepdim=True) >= FEWEST_POINTS
    nearness = usable * (FAR_WEIGHT + local_maximum(known, NEAR_POINT))

    def mean(values: torch.Tensor, target: torch.Tensor) -> torch.Tensor:
        weight = nearness * (target > 0)
        return (values * weight).sum((1, 2, 3)) / (weight.sum((1, 2, 3)) + 1)

    def relative(depth: torch.Tensor, target: torch.Tensor) -> torch.Tensor:
        return mean((depth.clamp(min=1e-3) / target.clamp(min=1e-3)).log().abs(), target)

    error = final - truth
    squared = 2 * F.huber_loss(final, truth, reduction="none", delta=LARGEST_ERROR)
    rmse, mae = (mean(squared, truth) + 1e-6).sqrt(), mean(error.abs(), truth)
    loss = 2 * rmse + mae + relative(final, truth) + 0.5 * relative(final, exact)
    for depth in early:
        loss = loss + EARLY_WEIGHT * relative(depth, truth)
    loss = loss / (rmse.detach() / HARD_CROP).clamp(min=1).sqrt()
    return {"loss": 6 * loss.mean(), "rmse": rmse.mean(), "mae": mae.mean()}


def _weathered(image: torch.Tensor) -> torch.Tensor:
    """A real photo is shadowed, and a pixel or two out of line with the scan. Some are dark."""
    each, (height, width) = (len(image), 1, 1, 1), image.shape[2:]

    def field(channels: int, spacing: int) -> torch.Tensor:
        return smooth_noise(image, channels, (2 + height // spacing, 2 + width // spacing))

    shift = (field(2, 128) + 0.5 * field(2, 11)) * uniform(-0.5, 2, each, image).relu()
    x = torch.arange(width, device=image.device) + shift[:, 0]
    y = torch.arange(height, device=image.device)[:, None] + shift[:, 1]
    grid = 2 * torch.stack([x / (width - 1), y / (height - 1)], -1) - 1
    image = F.grid_sample(image, grid, padding_mode="border", align_corners=True)
    shadow = (6 * (field(1, 64) + 0.4 * field(1, 6))).sigmoid()
    light = 1 - shadow * uniform(-0.4, 0.9, each, image).relu()
    exposure = uniform(0.3, 1.4, each, image).clamp(max=1) * (uniform(0, 1, each, image) > 0.1)
    return image * light * exposure


def score_frames(
    network: CompletionNetwork, frames: Iterable[Frame], device: torch.device
) -> dict[str, float]:
    """KITTI's RMSE and MAE in millimetres, for frames in metres, averaged over the frames."""
    rows = []
    for frame in frames:
        image = torch.from_numpy(frame.image).to(device).movedim(-1, 0)[None] / 255
        sparse = torch.from_numpy(frame.sparse).to(device)[None, None]
        multiple, (height, width) = network.size_multiple, frame.truth.shape
        padded = pad_to_multiple(image, multiple), pad_to_multiple(sparse, multiple, "constant")
        depth = network(*padded)[-1][0, 0, :height, :width].numpy(force=True)
        known = frame.truth > 0
        rows.append(completion_errors(depth[known], frame.truth[known]))
    return {name: float(np.mean([row[name] for row in rows])) for name in ("rmse", "mae")}
