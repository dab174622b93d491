"""Working through the frames, past any that turn out to be unusable."""

import logging
from collections.abc import Callable, Sequence
from contextlib import AbstractContextManager
from typing import TypeVar

import torch

from recon.errors import InputError
from recon.progress import Progress
from recon.runtime import inference
from recon.workers import MAX_WORKERS, work_through

Item = TypeVar("Item")
Result = TypeVar("Result")

log = logging.getLogger("recon")


def run_frames(
    work: Callable[[Item, AbstractContextManager], Result],
    items: Sequence[Item],
    device: torch.device,
    progress: Progress,
    step: str,
    noun: str,
    most: int = MAX_WORKERS,
) -> list[Result]:
    """As `work_through`. An item's `InputError` is raised once all the others are done."""

    def attempt(item: Item, turn: AbstractContextManager) -> Result | InputError:
        try:
            with torch.inference_mode():
                return work(item, turn)
        except InputError as error:
            if len(items) == 1:
                raise
            log.warning("Skipping a %s: %s", noun, error)
            return error

    done: list[Result] = []
    failures = []
    progress(step, 0, len(items))
    with inference():
        for outcome in work_through(attempt, items, device, most):
            if isinstance(outcome, InputError):
                failures.append(outcome)
            else:
                done.append(outcome)
            progress(step, len(done) + len(failures), len(items))
    if failures:
        raise InputError(
            f"{len(failures)} of {len(items)} {noun}s could not be used, and {len(done)} were "
            f"written. The first: {failures[0]}"
        )
    return done
