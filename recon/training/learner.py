"""One step of training, from a batch to new weights, without waiting for the device."""

import copy
from collections.abc import Callable, Sequence
from typing import Any

import torch
from torch import nn

from recon.training.optimisers import build_optimisers
from recon.training.processes import Processes
from recon.training.replay import Replay, Step
from recon.training.settings import TrainingSettings

MAX_GRADIENT_NORM = 2.0

Batch = Sequence[torch.Tensor]
Loss = Callable[[Any, Batch], dict[str, torch.Tensor]]


class Learner:
    def __init__(
        self,
        network: nn.Module,
        loss: Loss,
        replayable: bool,
        settings: TrainingSettings,
        processes: Processes,
    ) -> None:
        self.settings, self.processes, self.device = settings, processes, processes.device
        self.network = network.to(self.device)
        self.result = copy.deepcopy(self.network) if settings.averaging else self.network
        self.loss = torch.compile(loss, dynamic=False) if settings.compile else loss
        self.optimisers = build_optimisers(self.network, settings.optimiser)
        self.names: list[str] = []
        # Tensors, so that a replayed step sees them change.
        self.rate, self.share = (torch.zeros((), device=self.device) for _ in range(2))
        self._learn: Step = self._step
        if replayable and self.device.type == "cuda" and processes.count == 1:
            self._learn = Replay(self._step, self.device)

    def learn(self, batch: Batch, rate: float, steps: int) -> Callable[[], dict[str, float]]:
        """Begin a step. The function waits for its figures; with a NaN "loss" it was skipped."""
        self.rate.fill_(rate)
        self.share.fill_(1 / min(self.settings.averaging or 1, 1 + steps / 4))
        values, names = self._learn(batch), self.names
        if not values.is_cuda:
            return lambda: dict(zip(names, values.tolist(), strict=True))
        values = values.to("cpu", non_blocking=True)
        copied = torch.cuda.current_stream(self.device).record_event()

        def figures() -> dict[str, float]:
            copied.synchronize()
            return dict(zip(names, values.tolist(), strict=True))

        return figures

    def _step(self, batch: Batch) -> torch.Tensor:
        self.network.train().zero_grad()
        batch = [part.to(self.device, non_blocking=part.is_pinned()) for part in batch]
        halved = _has_bfloat16(self.device)
        with torch.autocast(self.device.type, torch.bfloat16, halved, cache_enabled=False):
            figures = self.loss(self.network, batch)
        figures["loss"].backward()
        weights = [weight for weight in self.network.parameters() if weight.requires_grad]
        for weight in weights:
            if weight.grad is None:
                weight.grad = torch.zeros_like(weight)
        gradients = [weight.grad for weight in weights if weight.grad is not None]
        self.names = list(figures)
        values = torch.stack([value.detach().float() for value in figures.values()])
        self.processes.average([values, *gradients])
        norm = nn.utils.clip_grad_norm_(weights, MAX_GRADIENT_NORM)
        sound = (norm + values[self.names.index("loss")]).isfinite()
        for gradient in gradients:
            gradient.nan_to_num_(0, 0, 0)
        self._update(self.rate * sound)
        return torch.where(sound, values, torch.nan)

    @torch.no_grad()
    def _update(self, rate: torch.Tensor) -> None:
        for optimiser in self.optimisers:
            for group in optimiser.param_groups:
                group["lr"] = rate
            optimiser.step()
        if self.settings.averaging:
            latest = self.network.state_dict()
            for name, mean in self.result.state_dict().items():
                if mean.is_floating_point():
                    mean.lerp_(latest[name], self.share)
                else:
                    mean.copy_(latest[name])


def _has_bfloat16(device: torch.device) -> bool:
    return device.type == "cuda" and torch.cuda.is_bf16_supported(including_emulation=False)
