"""What the slim completion network sees of sparse depth. None of it depends on the units."""

import torch
import torch.nn.functional as F

from recon.kernels.maps import double, local_maximum, neighbours, squash

REACHES = (2, 5, 12)
CANDIDATES = 1 + 2 * len(REACHES)
POINT_CHANNELS = 1 + CANDIDATES  # The first cues: where the points are, and the candidates.
CUE_CHANNELS = 16


def describe_frame(
    sparse: torch.Tensor, colour: torch.Tensor
) -> tuple[torch.Tensor, torch.Tensor, torch.Tensor]:
    """From (B, 1, H, W) depth and (B, 4, H, W) colour: cues, the log of a pre-fill, candidates.

    The candidates, (B, 7, H, W), are log depths relative to the pre-fill, or 0 where there is
    none: the pixel's own point, then the farthest and the nearest point within each reach.
    The cues, (B, 16, H, W), end with the colour.
    """
    known = sparse > 0
    mask, log = known.float(), sparse.clamp(min=1e-6).log()
    prefill = -_push_pull(mask / sparse.clamp(min=1e-6), mask).clamp(min=1e-9).log()
    offers, covered = [(log - prefill) * mask], []
    far, near, done = torch.where(known, log, -1e9), torch.where(known, -log, -1e9), 0
    for reach in REACHES:
        far, near, done = local_maximum(far, reach - done), local_maximum(near, reach - done), reach
        covered.append(far > -1e8)
        offers += [torch.where(covered[-1], extreme - prefill, 0) for extreme in (far, -near)]
    candidates, around = torch.cat(offers, 1), neighbours(prefill)
    mean = (log * mask).sum((2, 3), keepdim=True) / mask.sum((2, 3), keepdim=True).clamp(min=1)
    slopes = squash(30 * torch.cat([around[5] - around[3], around[7] - around[1]], 1))
    cues = [2 * mask, squash(12 * candidates), slopes, prefill - mean, covered[1].float(), colour]
    return torch.cat(cues, 1).contiguous(memory_format=torch.channels_last), prefill, candidates


def _push_pull(values: torch.Tensor, weight: torch.Tensor) -> torch.Tensor:
    """Interpolation in which each size fills its holes from the next smaller one."""
    if values.shape[2] % 2 or values.shape[3] % 2:
        values, weight = (
            F.avg_pool2d(x, 3, 1, 1) + 1e-3 * x.mean((2, 3), keepdim=True) for x in (values, weight)
        )
        return values / weight.clamp(min=1e-12)
    coarse = double(_push_pull(4 * F.avg_pool2d(values, 2), 4 * F.avg_pool2d(weight, 2)))
    values, weight = (F.avg_pool2d(x, 3, 1, 1) + x / 3 for x in (values, weight))
    return (values + 0.05 * coarse) / (weight + 0.05)
