"""Training steps as CUDA graphs. Small networks otherwise leave the GPU waiting for Python."""

from collections import Counter
from collections.abc import Callable, Sequence
from typing import NamedTuple

import torch

REHEARSALS = 3  # Plain steps before a capture: they compile, choose kernels and allocate state.

Step = Callable[[Sequence[torch.Tensor]], torch.Tensor]


class _Captured(NamedTuple):
    graph: torch.cuda.CUDAGraph
    inputs: list[torch.Tensor]
    output: torch.Tensor


class Replay:
    """Stands in for `step`, with one graph for each shape of batch."""

    def __init__(self, step: Step, device: torch.device) -> None:
        self.step, self.device, self.stream = step, device, torch.cuda.Stream(device)
        self.captured: dict[tuple[torch.Size, ...], _Captured] = {}
        self.rehearsed: Counter[tuple[torch.Size, ...]] = Counter()

    def __call__(self, batch: Sequence[torch.Tensor]) -> torch.Tensor:
        """The result is overwritten by the next call."""
        shapes = tuple(part.shape for part in batch)
        with torch.cuda.device(self.device):
            if shapes not in self.captured:
                if self.rehearsed[shapes] < REHEARSALS:
                    self.rehearsed[shapes] += 1
                    return self._rehearse(batch)
                self.captured[shapes] = self._capture(batch)
            graph, inputs, output = self.captured[shapes]
            for place, part in zip(inputs, batch, strict=True):
                place.copy_(part, non_blocking=True)
            graph.replay()
        return output

    def _rehearse(self, batch: Sequence[torch.Tensor]) -> torch.Tensor:
        torch.cuda.synchronize()
        with torch.cuda.stream(self.stream):
            output = self.step(batch)
        torch.cuda.synchronize()
        return output

    def _capture(self, batch: Sequence[torch.Tensor]) -> _Captured:
        graph, inputs = torch.cuda.CUDAGraph(), [part.to(self.device) for part in batch]
        # Other threads go on drawing scenes on the GPU meanwhile.
        with torch.cuda.graph(graph, stream=self.stream, capture_error_mode="thread_local"):
            output = self.step(inputs)
        return _Captured(graph, inputs, output)
