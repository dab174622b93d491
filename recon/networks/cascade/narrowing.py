"""Which planes of the first sweep hold a surface, so that the 3D network can skip the others.

The sweep costs a fifth of what the network does. Its plain best matches show everything that the
network goes on to find, down to a wire three pixels wide, along with much noise. A surface is told
from noise by cells that lie close together and agree on a plane clearly and in most sources.
"""

from collections.abc import Sequence

import torch
import torch.nn.functional as F

from recon.kernels.sweep import sweep

PEAK = 2  # Planes on each side of the best that belong to its peak.
WINDOW = 5  # Cells across, of those that vouch for each other.
AGREEING = 0.5  # The cosine above which a source agrees.
EVIDENCE = 0.3  # What a window must add up to. The faintest that the network finds have 0.4.
# In planes. With fewer around them, the network is less sure of thin things.
MARGIN, FEWEST, MULTIPLE = 4, 32, 4


def occupied_planes(
    scores: torch.Tensor,
    reference: torch.Tensor,
    sources: Sequence[torch.Tensor],
    warps: torch.Tensor,
    planes: torch.Tensor,
) -> slice:
    """A multiple of four of `planes`, (1, D), or all of them if nothing matches clearly.

    `scores` is (1, D, H, W), the last of what `sweep` gives for them and the other arguments.
    """
    count = planes.shape[1]
    if count <= FEWEST:
        return slice(0, count)
    peak, best = scores.max(1, keepdim=True)
    around = (best + torch.arange(-PEAK, PEAK + 1, device=best.device)[:, None, None]).clamp(
        0, count - 1
    )
    lead = peak - scores.scatter(1, around, -1).amax(1, keepdim=True)
    chosen = planes[0, best]
    agreeing = [
        sweep(reference, [source], warps[:, index, None], chosen)[:, 0] > AGREEING
        for index, source in enumerate(sources)
    ]
    weight = lead * torch.stack(agreeing).float().mean(0).square()
    others, weights = (F.unfold(x, WINDOW, padding=WINDOW // 2) for x in (best.float(), weight))
    evidence = (weights * ((others - best.flatten()).abs() <= 1)).sum(1)
    found = best.flatten()[evidence[0] > EVIDENCE]
    if not len(found):
        return slice(0, count)
    first, stop = max(int(found.min()) - MARGIN, 0), min(int(found.max()) + MARGIN + 1, count)
    length = max(FEWEST, stop - first + (first - stop) % MULTIPLE)
    first = min(max((first + stop - length) // 2, 0), count - length)
    return slice(first, first + length)
