"""Telling the user that kernels are being compiled, and giving a second core its share of that.

numba compiles one function at a time in a process, and only once it has seen its arguments.
`signatures.json` lists each job's kernels with their types, in the order of use. A second process
compiles them from the far end into the cache, where the job finds them. A list that is out of date
costs only time; `python -m benchmarks.signatures` writes it anew.
"""

import atexit
import importlib
import json
import logging
import subprocess
import sys
from contextlib import suppress
from pathlib import Path

import numba
from numba.core import event, sigutils

from recon.background import start_module

SIGNATURES = Path(__file__).with_name("signatures.json")

log = logging.getLogger("recon")


class FirstRun(event.Listener):
    """numba calls it for what is not in the cache."""

    def __init__(self) -> None:
        self.told = False
        self.helped: set[str] = set()

    def on_start(self, compiling: event.Event) -> None:
        dispatcher = compiling.data["dispatcher"]
        if not dispatcher.__module__.startswith("recon."):
            return
        name = f"{dispatcher.__module__}:{dispatcher.__name__}"
        if not self.told:
            self.told = True
            log.info("Compiling kernels for this processor. Later runs will not wait for this.")
        shared = numba.config.NUMBA_NUM_THREADS > 1 and dispatcher.stats.cache_path
        if shared and name not in self.helped and (rest := kernels_from(name)):
            self.helped.update(name for name, _ in rest)
            _start_helper(rest[:0:-1])

    def on_end(self, compiling: event.Event) -> None:
        pass


def kernels_from(name: str) -> list[list[str]]:
    """The names and types of a job's kernels, from this one on; none if no job lists it."""
    # Jobs share kernels, so each goes by a module that shows it to be under way.
    for module, kernels in json.loads(SIGNATURES.read_bytes()).items():
        if module in sys.modules and name in (names := [listed for listed, _ in kernels]):
            return kernels[names.index(name) :]
    return []


def _start_helper(kernels: list[list[str]]) -> None:
    if not kernels:
        return
    helper = start_module(
        __name__,
        json.dumps(kernels),
        stdin=subprocess.DEVNULL,
        stdout=subprocess.DEVNULL,
        stderr=subprocess.DEVNULL,
        # With one thread, it starts no helper of its own.
        environment={"NUMBA_NUM_THREADS": "1"},
    )
    atexit.register(helper.terminate)


def compile_kernel(name: str, types: str) -> None:
    module, _, function = name.partition(":")
    # The cache goes by the very form in which a call gives the types.
    arguments, _ = sigutils.normalize_signature(types)
    getattr(importlib.import_module(module), function).compile(arguments)


if __name__ == "__main__":
    for listed in json.loads(sys.argv[1]):
        with suppress(Exception):  # The job compiles whatever is missing.
            compile_kernel(*listed)
