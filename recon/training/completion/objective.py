"""The loss of depth completion, and its validation."""

from collections.abc import Iterable, Sequence

import numpy as np
import torch
import torch.nn.functional as F

from recon.evaluation.datasets.kitti import completion_errors
from recon.kernels.maps import pad_to_multiple
from recon.networks.completion.network import CompletionNetwork
from recon.training.completion.frames import Frame
from recon.training.completion.variation import varied

FEWEST_POINTS = 8
# What a pixel counts for: anywhere, and in addition within so many cells of a point's cell.
CELL, FAR_WEIGHT, NEAR_WEIGHTS = 8, 0.02, {1: 0.5, 4: 0.5}
EARLY_WEIGHT = 0.3
EXACT_TOLERANCE = 0.02  # Within this share, measured truth alone decides.
# Errors below are in units of the frame's mean depth.
LARGEST_ERROR = 3.0
# RMSE is scored on whole frames. A crop stands for this share of one, beside a usual rest; its own
# RMSE would forgive the rare, large errors that make up most of a frame's.
CROP_SHARE, USUAL_RMSE = 0.25, 0.04
# A crop's errors weigh less once its RMSE passes this. Otherwise the few crops with very sparse
# input would decide each step.
HARD_CROP = 0.1


def completion_loss(
    network: CompletionNetwork, batch: Sequence[torch.Tensor]
) -> dict[str, torch.Tensor]:
    """`batch` is from `random_crops`."""
    image, sparse, truth, exact = varied(batch)
    *early, final = network(image, sparse)
    nearness = _nearness((sparse > 0).float())
    on_truth = _summing_to_one(nearness * (truth > 0))
    on_exact = _summing_to_one(nearness.sqrt() * (exact > 0))

    def mean(values: torch.Tensor, weight: torch.Tensor = on_truth) -> torch.Tensor:
        return (values * weight).sum((1, 2, 3))

    def relative(depth: torch.Tensor, target: torch.Tensor) -> torch.Tensor:
        return (depth.clamp(min=1e-3) / target.clamp(min=1e-3)).log().abs()

    squared = mean(2 * F.huber_loss(final, truth, reduction="none", delta=LARGEST_ERROR))
    of_frame = (CROP_SHARE * squared + (1 - CROP_SHARE) * USUAL_RMSE**2).sqrt()
    rmse, mae = squared.detach().sqrt(), mean((final - truth).abs())
    loss = 3 * (of_frame - USUAL_RMSE * (1 - CROP_SHARE) ** 0.5) / CROP_SHARE
    loss = loss + mae + mean(relative(final, truth))
    loss = loss + 0.5 * mean((relative(final, exact) - EXACT_TOLERANCE).relu(), on_exact)
    for depth in early:
        loss = loss + EARLY_WEIGHT * mean(relative(depth, truth))
    loss = loss / (rmse / HARD_CROP).clamp(min=1).sqrt()
    return {"loss": 6 * loss.mean(), "rmse": rmse.mean(), "mae": mae.mean()}


def _nearness(known: torch.Tensor) -> torch.Tensor:
    """(B, 1, H, W) weights: far from every point, and in crops with few, depth is a guess."""
    cells = F.max_pool2d(known, CELL)
    weight = torch.full_like(cells, FAR_WEIGHT)
    for reach, share in NEAR_WEIGHTS.items():
        weight += share * F.max_pool2d(cells, 2 * reach + 1, 1, reach)
    usable = known.sum((1, 2, 3), keepdim=True) >= FEWEST_POINTS
    return F.interpolate(usable * weight, scale_factor=CELL)


def _summing_to_one(weight: torch.Tensor) -> torch.Tensor:
    return weight / (weight.sum((1, 2, 3), keepdim=True) + 1)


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
