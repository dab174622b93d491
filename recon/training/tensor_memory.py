"""The time that a network takes and the memory of its tensors, counted alike on every device."""

import time
import weakref
from collections.abc import Callable
from typing import Any

import torch
from torch.overrides import TorchFunctionMode


class TensorMemory(TorchFunctionMode):
    """A context whose `peak` is the most bytes that the tensors made in it held at a time.

    What an operation needs only while it runs is not seen.
    """

    def __init__(self) -> None:
        super().__init__()
        self.peak = 0
        self._sizes: weakref.WeakKeyDictionary[Any, int] = weakref.WeakKeyDictionary()

    def __torch_function__(
        self, function: Callable[..., Any], types: Any, args: Any = (), kwargs: Any = None
    ) -> Any:
        for storage in (x.untyped_storage() for x in args if torch.is_tensor(x)):
            self._sizes.setdefault(storage, 0)  # Older than the context, unless it is known.
        result = function(*args, **kwargs or {})
        if torch.is_tensor(result):
            self._sizes.setdefault(result.untyped_storage(), result.untyped_storage().nbytes())
            self.peak = max(self.peak, sum(self._sizes.values()))
        return result


def measure_cost(run: Callable[[], object], device: torch.device) -> dict[str, float]:
    """The "megabytes" that the tensors of `run` take at a time, and the "seconds" of a second call.

    `run` waits for the device. On one CPU thread they are processor seconds, which other programs
    do not swell.
    """
    with TensorMemory() as memory:
        run()
    alone = device.type == "cpu" and torch.get_num_threads() == 1
    clock = time.process_time if alone else time.perf_counter
    began = clock()
    run()
    return {"seconds": clock() - began, "megabytes": memory.peak / 1e6}
