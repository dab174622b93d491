"""The losses of the stereo networks, for batches from `collate`."""

import torch
import torch.nn.functional as F

from recon.networks.cascade.network import Cascade
from recon.networks.stereo.network import StereoNet
from recon.networks.warps import rectified_warp
from recon.training.effects import photograph
from recon.training.learner import Batch
from recon.training.losses import weighted_mean
from recon.training.mvs.objectives import cascade_loss


def published_loss(network: StereoNet, batch: Batch, effects: bool) -> dict[str, torch.Tensor]:
    """The smooth L1 error of every head, over the truth that is in range."""
    images, truth = batch
    pictures = images.movedim(-1, 2) / 255
    estimates = network(*(photograph(pictures) if effects else pictures).unbind(1))
    valid = (truth > 0) & (truth < network.settings.max_disparity)
    terms = [
        weight * weighted_mean(F.smooth_l1_loss(disparity, truth, reduction="none"), valid)
        for disparity, _, weight in estimates
    ]
    error = weighted_mean((estimates[-1].disparity - truth).abs(), valid)
    return {"loss": torch.stack(terms).sum(), "epe": error}


def rectified_cascade_loss(network: Cascade, batch: Batch) -> dict[str, torch.Tensor]:
    """To the cascade, a pair is a reference with one source, at a depth of 1 / disparity."""
    images, truth = batch
    warps = rectified_warp(images.device).expand(len(images), -1, -1, -1)
    depth = torch.where(truth > 0, 1 / truth, torch.nan)
    return cascade_loss(network, [images, warps, depth, depth[:0]], effects=True)
