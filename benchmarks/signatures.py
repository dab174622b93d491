"""Write the list from which a first run's second process compiles: `kernels/signatures.json`."""

import json
import subprocess
import sys
import tempfile
from pathlib import Path

from numba.core.registry import CPUDispatcher

import recon
from benchmarks import inputs
from recon.kernels.first_run import SIGNATURES

# By a module that only the job loads, or else that only it and those before it load.
JOBS = {
    "recon.stereo.matcher": lambda root: recon.match_stereo(
        root / "left", root / "right", root / "maps"
    ),
    "recon.networks.cascade.network": lambda root: recon.reconstruct(root / "scene", root / "run"),
    "recon.completion.completer": lambda root: recon.complete(
        root / "image", root / "sparse", root / "dense"
    ),
    "recon.kernels.point_tree": lambda root: recon.evaluate("dtu", root / "data/dtu", root / "out"),
}


def record(job: str, root: Path) -> list[tuple[str, str]]:
    """A kernel is compiled or loaded once in a process, so each job needs one of its own."""
    used, compile = [], CPUDispatcher.compile

    def noting(kernel: CPUDispatcher, types: tuple) -> object:
        if kernel.stats.cache_path:
            used.append((f"{kernel.__module__}:{kernel.__name__}", repr(tuple(types))))
        return compile(kernel, types)

    CPUDispatcher.compile = noting
    JOBS[job](root)
    return list(dict.fromkeys(used))


def main() -> None:
    with tempfile.TemporaryDirectory() as name:
        root, parts = Path(name), []
        inputs.capture(root, 3, (300, 400))
        inputs.scans(root, 1)
        inputs.pairs(root, 1)
        inputs.dtu(root, 50_000)
        for job in JOBS:
            lines = subprocess.check_output([sys.executable, "-m", __spec__.name, job, root])
            parts.append(f' "{job}": [\n{lines.decode()} ]')
    SIGNATURES.write_text("{\n" + ",\n".join(parts) + "\n}\n")


if __name__ == "__main__":
    if sys.argv[1:]:
        print(",\n".join(f"  {json.dumps(x)}" for x in record(sys.argv[1], Path(sys.argv[2]))))
    else:
        main()
