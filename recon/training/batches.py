"""The batches of a run, in order. Beside a GPU, every core works on those of the coming steps."""

import itertools
from collections import deque
from collections.abc import Callable, Generator
from concurrent.futures import ThreadPoolExecutor

import numba
import numpy as np
import torch

from recon.background import CORES
from recon.training.learner import Batch
from recon.training.pool import STEPS_AHEAD
from recon.training.processes import Processes

MakeBatch = Callable[[np.random.Generator, int], Batch]


def seeded_batches(
    batch: MakeBatch, seed: int, first: int, processes: Processes
) -> Generator[tuple[int, Batch], None, None]:
    """Each step's seed for torch and its batch, from the step `first` on."""
    pinned = processes.device.type == "cuda"

    def make(step: int) -> tuple[int, Batch]:
        rng = np.random.default_rng([seed, step, processes.rank])
        torch_seed, parts = int(rng.integers(2**63)), batch(rng, step)
        return torch_seed, [part.pin_memory() if pinned else part for part in parts]

    steps = itertools.count(first)
    yield make(next(steps))  # Alone, since it also compiles kernels and fills caches.
    if not _works_ahead(processes.device):
        yield from map(make, steps)
        return
    torch_threads = torch.get_num_threads()
    count = min(STEPS_AHEAD, max(2, 2 * CORES // processes.count))
    threads = ThreadPoolExecutor(count, initializer=_take_one_core)
    try:
        pending = deque(threads.submit(make, next(steps)) for _ in range(STEPS_AHEAD - 1))
        for step in steps:
            pending.append(threads.submit(make, step))
            yield pending.popleft().result()
    finally:
        threads.shutdown(cancel_futures=True)
        torch.set_num_threads(torch_threads)


def _works_ahead(device: torch.device) -> bool:
    numba.get_num_threads()  # This makes numba choose its threading layer.
    return device.type != "cpu" and numba.threading_layer() != "workqueue"


def _take_one_core() -> None:
    torch.set_num_threads(1)
    numba.set_num_threads(1)
