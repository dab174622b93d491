"""The end of the slim completion network: a choice among candidates, then guided updates."""

import torch
import torch.nn.functional as F
from torch import nn

from recon.kernels.depth_cues import CANDIDATES
from recon.kernels.maps import neighbours

UPDATE_STEPS = (4, 2, 1)
# A logit for each candidate, a correction, nine logits for each update, a last correction.
CHOICE_GROUPS = (CANDIDATES, 1, *(9 for _ in UPDATE_STEPS), 1)
CHOICE_CHANNELS = sum(CHOICE_GROUPS)


def choose_depth(
    features: torch.Tensor, logits: nn.Conv2d, log_prefill: torch.Tensor, candidates: torch.Tensor
) -> list[torch.Tensor]:
    """Depth, (B, 1, H, W), after the choice and after the updates. `logits` is 1×1."""
    choice, first, *updates, last = logits(features).float().contiguous().split(CHOICE_GROUPS, 1)
    # The pre-fill competes with a logit of zero.
    shares = F.pad(2 * choice - 2, (0, 0, 0, 0, 1, 0)).softmax(1)[:, 1:]
    chosen = log = log_prefill + (shares * candidates).sum(1, keepdim=True) + 0.05 * first
    centre = 3 * (torch.arange(9, device=features.device) == 4)[:, None, None]
    for update, step in zip(updates, UPDATE_STEPS, strict=True):
        shares = (2 * update + centre).softmax(1)
        log = (shares * torch.cat(neighbours(log, step), 1)).sum(1, keepdim=True)
    return [chosen.exp(), (log + 0.01 * last).exp()]
