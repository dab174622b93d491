"""The one training loop. A `Task` says what to train, on which data, and how to score it."""

import copy
import hashlib
import json
import logging
import math
import signal
import threading
import time
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import contextmanager
from dataclasses import asdict, dataclass, field
from pathlib import Path
from typing import Any

import numpy as np
import torch
from torch import nn

from recon.errors import InputError, RunError
from recon.formats.files import make_writable_folder, write_text
from recon.formats.weights import read_weights, write_weights
from recon.progress import Progress, silent
from recon.runtime import reused_memory
from recon.training.checkpoints import (
    FORMAT_VERSION,
    History,
    RunState,
    restore_checkpoint,
    write_checkpoint,
)
from recon.training.optimisers import build_optimisers, rate_share
from recon.training.plot import plot_history
from recon.training.processes import Processes, join_processes
from recon.training.settings import TrainingSettings

WEIGHTS, CHECKPOINT = "weights.safetensors", "checkpoint.safetensors"
HISTORY, PLOT = "history.json", "loss.png"
SECONDS_BETWEEN_CHECKPOINTS = 120
MAX_GRADIENT_NORM = 2.0
MAX_BAD_STEPS = 20  # In a row, whose loss or gradient is not finite.
RECORD_SHARE = 0.02  # A record of the loss averages this share of the steps so far.

Batch = Sequence[torch.Tensor]

log = logging.getLogger("recon")


@dataclass(frozen=True)
class Task:
    network: nn.Module
    model: str  # With `network_settings`, what `write_weights` stores beside the tensors.
    network_settings: dict[str, Any]
    # The batch of a step. It takes all its randomness from the generator, which is seeded by the
    # step and the process. Beside a GPU it is made one step ahead, on another thread.
    batch: Callable[[np.random.Generator, int], Batch]
    # Scalars by name, of which "loss" is minimised and all are plotted. It gets the batch on the
    # device, runs under autocast on CUDA, and may use torch's random numbers.
    loss: Callable[[Any, Batch], dict[str, torch.Tensor]]
    # Scores by name. It gets the network in evaluation mode, with gradients off, and its device.
    validate: Callable[[Any, torch.device], dict[str, float]] | None = None
    data_settings: dict[str, Any] = field(default_factory=dict)  # JSON; must match on resuming.
    start: Path | None = None  # The file that `network` was loaded from; it is never overwritten.


@dataclass(frozen=True)
class TrainingResult:
    weights: Path
    plot: Path
    steps: int
    seconds: float  # Of training alone, over all resumed parts.
    scores: dict[str, float]  # Of the last validation; under torchrun, the leader's alone.
    history: History
    leads: bool  # False in all but one of torchrun's processes.


@contextmanager
def seeded(seed: int) -> Iterator[None]:
    """Seeds torch within the block only. Build networks in it, so that runs repeat."""
    with torch.random.fork_rng(range(torch.cuda.device_count())):
        torch.manual_seed(seed)
        yield


def train(
    task: Task, out: str | Path, settings: TrainingSettings, progress: Progress = silent
) -> TrainingResult:
    """Train until the budget is spent, going on from the checkpoint in `out` if there is one."""
    run = _Run(task, Path(out), settings, join_processes(settings.device))
    try:
        with seeded(settings.seed), reused_memory(), _stop_requests() as stop:
            run.train(progress if run.processes.leads else silent, stop)
    except torch.OutOfMemoryError as error:
        raise RunError("The GPU ran out of memory. Use a smaller --batch.") from error
    history = run.state.history
    last = history.validations[-1] if history.validations else {}
    scores = {name: value for name, value in last.items() if name != "step"}
    paths = run.out / WEIGHTS, run.out / PLOT
    return TrainingResult(
        *paths, history.steps, history.seconds, scores, history, run.processes.leads
    )


class _Run:
    def __init__(
        self, task: Task, out: Path, settings: TrainingSettings, processes: Processes
    ) -> None:
        self.task, self.out, self.settings, self.processes = task, out, settings, processes
        self.network = task.network.to(processes.device)
        self.result = copy.deepcopy(self.network) if settings.averaging else self.network
        self.loss = torch.compile(task.loss) if settings.compile else task.loss
        self.unrecorded: list[dict[str, float]] = []
        self.bad_steps = 0
        networks = nn.ModuleDict({"trained": self.network})
        if settings.averaging:
            networks["averaged"] = self.result
        fixed = {name: getattr(settings, name) for name in ("optimiser", "averaging", "seed")}
        recipe = {"model": task.model, **task.network_settings, **task.data_settings, **fixed}
        recipe["first weights"] = _fingerprint(task.start) if task.start else "random"
        self.state = RunState(recipe, networks, build_optimisers(self.network, settings.optimiser))
        self._open_folder()
        processes.follow_leader(list(networks.state_dict().values()))

    def _open_folder(self) -> None:
        make_writable_folder(self.out)
        weights, checkpoint = self.out / WEIGHTS, self.out / CHECKPOINT
        if self.task.start and self.task.start.resolve() == weights.resolve():
            raise InputError(
                f"Training would overwrite its start, {weights}. Choose another --out."
            )
        if checkpoint.exists():
            restore_checkpoint(checkpoint, self.state)
            if self.processes.leads:
                log.info(f"Going on from step {self.state.history.steps} of {checkpoint}.")
        elif weights.exists():
            raise InputError(
                f"{weights} exists, with no checkpoint to go on from. Choose another --out."
            )

    def train(self, progress: Progress, stop: threading.Event) -> None:
        history, settings = self.state.history, self.settings
        saved, batches = history.seconds, self._batches()
        spent = settings.share_spent(history.steps, history.seconds)
        while spent < 1:
            began = time.perf_counter()
            self._step(*next(batches), settings.rate * rate_share(history.steps, spent))
            # Every process must come to the same end, so they agree on the clock.
            status = [time.perf_counter() - began, stop.is_set()]
            agreed = torch.tensor(status, device=self.processes.device)
            self.processes.average([agreed])
            seconds, stopping = agreed.tolist()
            history.steps += 1
            history.seconds += seconds
            spent = settings.share_spent(history.steps, history.seconds)
            progress("Training", history.steps, round(history.steps / min(spent, 1)))
            if len(self.unrecorded) >= RECORD_SHARE * history.steps:
                self._record()
            if stopping and spent < 1:
                self._save()
                raise RunError(
                    f"Stopped at step {history.steps}. Run the same command again to go on."
                )
            due = history.steps % settings.validate_every == 0
            if spent < 1 and (due or history.seconds - saved > SECONDS_BETWEEN_CHECKPOINTS):
                self._save(validate=due)
                saved = history.seconds
        self._save(validate=True)

    def _batches(self) -> Iterator[tuple[int, Batch, Future[Any] | None]]:
        """Each step's seed for torch and its batch, with the work on the next one if that began."""

        def make(step: int) -> tuple[int, Batch]:
            rng = np.random.default_rng([self.settings.seed, step, self.processes.rank])
            return int(rng.integers(2**63)), self.task.batch(rng, step)

        step = self.state.history.steps
        with ThreadPoolExecutor(1) as thread:
            ahead = None
            while True:
                current, step = ahead.result() if ahead else make(step), step + 1
                ahead = thread.submit(make, step) if _works_ahead(self.processes.device) else None
                yield *current, ahead

    def _step(self, seed: int, batch: Batch, ahead: Future[Any] | None, rate: float) -> None:
        device = self.processes.device
        torch.manual_seed(seed)
        self.network.train().zero_grad()
        with torch.autocast(device.type, torch.bfloat16, enabled=_has_bfloat16(device)):
            figures = self.loss(self.network, [part.to(device) for part in batch])
        figures["loss"].backward()
        weights = [weight for weight in self.network.parameters() if weight.requires_grad]
        for weight in weights:
            if weight.grad is None:
                weight.grad = torch.zeros_like(weight)
        values = torch.stack([value.detach().float() for value in figures.values()])
        self.processes.average([values, *(w.grad for w in weights if w.grad is not None)])
        norm = nn.utils.clip_grad_norm_(weights, MAX_GRADIENT_NORM)
        if math.isfinite(norm + values[list(figures).index("loss")]):
            self._update(rate)
            self.unrecorded.append(dict(zip(figures, values.tolist(), strict=True)))
            self.bad_steps = 0
        else:
            self.bad_steps += 1
        if self.bad_steps >= MAX_BAD_STEPS or self.bad_steps > self.state.history.steps:
            raise RunError("The loss is not finite. Check the data, or use a lower --rate.")
        if ahead:  # numba's kernels must not run on two threads at once, as in a validation.
            ahead.result()

    @torch.no_grad()
    def _update(self, rate: float) -> None:
        for optimiser in self.state.optimisers:
            for group in optimiser.param_groups:
                group["lr"] = rate
            optimiser.step()
        if self.settings.averaging:
            share = 1 / min(self.settings.averaging, 1 + self.state.history.steps / 4)
            means, latest = self.result.state_dict(), self.network.state_dict()
            for name, mean in means.items():
                mean.copy_(
                    mean.lerp(latest[name], share) if mean.is_floating_point() else latest[name]
                )

    def _record(self) -> None:
        if rows := self.unrecorded:
            means = {
                name: float(np.mean([r[name] for r in rows if name in r])) for name in rows[-1]
            }
            self.state.history.losses.append({"step": self.state.history.steps, **means})
            self.unrecorded = []

    def _save(self, validate: bool = False) -> None:
        self._record()
        if not self.processes.leads:
            return
        history = self.state.history
        write_checkpoint(self.out / CHECKPOINT, self.state)
        write_weights(self.out / WEIGHTS, self.result, self.task.model, self.task.network_settings)
        if validate and self.task.validate:
            with torch.no_grad():
                scores = self.task.validate(self.result.eval(), self.processes.device)
            earlier = [row for row in history.validations if row["step"] < history.steps]
            history.validations = [*earlier, {"step": history.steps, **scores}]
            listed = ", ".join(f"{name} {value:.4g}" for name, value in scores.items())
            log.info(f"Step {history.steps}: {listed}")
            write_checkpoint(self.out / CHECKPOINT, self.state)
        report = {"format_version": FORMAT_VERSION, "recipe": self.state.recipe, **asdict(history)}
        write_text(self.out / HISTORY, json.dumps(report, indent=1))
        if history.losses:
            plot_history(self.out / PLOT, history)


def _fingerprint(path: Path) -> str:
    """Of a weights file's tensors alone, since the order of its header varies."""
    digest = hashlib.sha256()
    for _, tensor in sorted(read_weights(path).tensors.items()):
        digest.update(tensor.float().numpy(force=True).tobytes())
    return digest.hexdigest()[:12]


def _works_ahead(device: torch.device) -> bool:
    return device.type != "cpu"


def _has_bfloat16(device: torch.device) -> bool:
    return device.type == "cuda" and torch.cuda.is_bf16_supported(including_emulation=False)


@contextmanager
def _stop_requests() -> Iterator[threading.Event]:
    """Set by Ctrl-C or a scheduler's SIGTERM, so that the step can end and be saved."""
    stop = threading.Event()
    if threading.current_thread() is not threading.main_thread():
        yield stop
        return

    def request(number: int, frame: object) -> None:
        if stop.is_set() and number == signal.SIGINT:
            raise KeyboardInterrupt
        stop.set()

    before = {number: signal.signal(number, request) for number in (signal.SIGINT, signal.SIGTERM)}
    try:
        yield stop
    finally:
        for number, handler in before.items():
            signal.signal(number, handler)
