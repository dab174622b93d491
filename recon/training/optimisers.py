"""The optimisers and the schedule of their learning rate."""

from collections import defaultdict
from typing import Any

import torch
from torch import nn

from recon.training.settings import OptimiserName

WEIGHT_DECAY = 0.03
WARM_UP_STEPS, WARM_UP_SHARE = 200, 0.05  # Whichever is over first.
MOMENTUM = 0.95
PADDING = (128, 1024)
NEWTON_SCHULZ = (3.4445, -4.775, 2.0315)


class Muon(torch.optim.Optimizer):
    """Orthogonalised momentum (Jordan et al. 2024). PyTorch's own takes no convolution filters."""

    def __init__(self, filters: list[nn.Parameter]) -> None:
        super().__init__(filters, {"lr": 0.0})

    @torch.no_grad()
    def step(self, closure: Any = None) -> Any:
        (group,) = self.param_groups
        weights, rate = group["params"], group["lr"]
        for weight in weights:
            if not self.state[weight]:
                self.state[weight]["momentum"] = torch.zeros_like(weight)
        gradients = [weight.grad for weight in weights]
        momenta = [self.state[weight]["momentum"] for weight in weights]
        torch._foreach_lerp_(momenta, gradients, 1 - MOMENTUM)
        torch._foreach_mul_(weights, 1 - WEIGHT_DECAY * rate)
        groups = defaultdict(list)
        for weight, ahead in zip(
            weights, torch._foreach_lerp(gradients, momenta, MOMENTUM), strict=True
        ):
            groups[_matrix_shape(weight)].append((weight, ahead))
        for shape, pairs in groups.items():
            matrices = weights[0].new_zeros(len(pairs), *shape)
            for matrix, (weight, ahead) in zip(matrices, pairs, strict=True):
                _corner(matrix, weight).copy_(ahead)
            for update, (weight, _) in zip(
                orthogonalise(matrices) * (2 * rate), pairs, strict=True
            ):
                weight.sub_(_corner(update, weight))


def _matrix_shape(weight: torch.Tensor) -> tuple[int, ...]:
    """Zeros around a matrix change nothing, and let a GPU take many filters in one batch."""
    sides = len(weight), weight[0].numel()
    if not weight.is_cuda:
        return sides
    return tuple(side + -side % step for side, step in zip(sides, PADDING, strict=True))


def _corner(matrix: torch.Tensor, weight: torch.Tensor) -> torch.Tensor:
    return matrix[: len(weight), : weight[0].numel()].view(weight.shape)


def orthogonalise(x: torch.Tensor) -> torch.Tensor:
    """(B, M, N) matrices with every singular value moved near to 1."""
    if x.shape[1] > x.shape[2]:
        return orthogonalise(x.mT).mT
    x = x / (x.norm(dim=(1, 2), keepdim=True) + 1e-12)
    x = x.bfloat16() if x.is_cuda else x
    a, b, c = NEWTON_SCHULZ
    for _ in range(5):
        gram = x @ x.mT
        x = torch.baddbmm(x, torch.baddbmm(gram, gram, gram, beta=b, alpha=c), x, beta=a)
    return x.float()


def build_optimisers(network: nn.Module, name: OptimiserName) -> list[torch.optim.Optimizer]:
    """One for the filters, and Adam without decay for the biases and gains."""
    trained = [weight for weight in network.parameters() if weight.requires_grad]
    optimisers: list[torch.optim.Optimizer] = []
    cuda = any(weight.is_cuda for weight in trained)
    if filters := [weight for weight in trained if weight.ndim > 1]:
        optimisers.append(
            Muon(filters)
            if name == "muon"
            else torch.optim.AdamW(filters, weight_decay=WEIGHT_DECAY, capturable=cuda)
        )
    if others := [weight for weight in trained if weight.ndim <= 1]:
        optimisers.append(torch.optim.Adam(others, betas=(0.9, 0.99), capturable=cuda))
    return optimisers


def rate_share(step: int, spent: float) -> float:
    """The learning rate against its peak: a warm-up, a plateau, then a straight line down."""
    warm_up = max((step + 1) / WARM_UP_STEPS, spent / WARM_UP_SHARE)
    return min(warm_up, 1, 1.4 * (1 - spent) + 0.005)
