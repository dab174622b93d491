"""What the benchmarks share: the real data, and timing a command from outside."""

import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path
from typing import NamedTuple

ROOT = Path(__file__).parents[1]
SHARED = ROOT.parent / "shared"


class Measured(NamedTuple):
    seconds: float  # From the start of the process to its end.
    gigabytes: float  # Its peak resident memory.
    output: str
    messages: str
    processor_seconds: float


def measure(*command: object, folder: Path | None = None, **environment: str) -> Measured:
    with tempfile.TemporaryFile("w+") as output, tempfile.TemporaryFile("w+") as errors:
        began = time.perf_counter()
        process = subprocess.Popen(
            list(map(str, command)),
            stdout=output,
            stderr=errors,
            cwd=folder,
            env=os.environ | environment,
        )
        _, status, usage = os.wait4(process.pid, 0)
        seconds, process.returncode = time.perf_counter() - began, status
        output.seek(0)
        errors.seek(0)
        if status:
            sys.exit(f"{' '.join(map(str, command))} failed:\n{errors.read()}")
        unit = 1 if sys.platform == "darwin" else 1024
        peak, busy = usage.ru_maxrss * unit / 1e9, usage.ru_utime + usage.ru_stime
        return Measured(seconds, peak, output.read(), errors.read(), busy)


def recon(*arguments: object, folder: Path | None = None, **environment: str) -> Measured:
    return measure(sys.executable, "-m", "recon", *arguments, folder=folder, **environment)


def generate(kind: str, count: int, folder: Path) -> None:
    """An input of `inputs.py`. It is made elsewhere, as a child's peak memory starts from ours."""
    measure(sys.executable, "-m", "benchmarks.inputs", kind, count, folder, folder=ROOT)


def require_shared() -> None:
    if not (SHARED / "data").is_dir():
        print(f"Skipped: the real data in {SHARED} is absent.")
        sys.exit()


class Targets:
    """Prints each figure beside its target, and ends with status 1 if any was missed."""

    def __init__(self) -> None:
        self.missed = False

    def at_most(self, name: str, value: float, limit: float) -> None:
        self._show(name, value, f"at most {limit:.4g}", value <= limit)

    def at_least(self, name: str, value: float, limit: float) -> None:
        self._show(name, value, f"at least {limit:.4g}", value >= limit)

    def finish(self) -> None:
        sys.exit(self.missed)

    def _show(self, name: str, value: float, target: str, met: bool) -> None:
        print(f"{name:<44}{value:>8.3f}   {target}{'' if met else '   MISSED'}", flush=True)
        self.missed |= not met
