"""`recon eval` beside a public evaluator's checkout, on a generated scan.

    python -m benchmarks.evaluation dtu DTUeval-python
    python -m benchmarks.evaluation tnt TanksAndTemples --peer-python PYTHON

Each figure is of a whole process, start-up included. Status 1 if a target is missed.
"""

import argparse
import json
import re
import sys
import tempfile
from pathlib import Path

from benchmarks.measure import Measured, Targets, generate, measure, recon

POINTS = {"dtu": 25_000_000, "tnt": 1_000_000}
KEYS = {"dtu": ("accuracy", "completeness", "overall"), "tnt": ("precision", "recall", "fscore")}


def run_peer(dataset: str, checkout: Path, python: str, root: Path) -> tuple[Measured, list[float]]:
    if dataset == "dtu":
        options = "--data out/scan1/cloud.ply --scan 1 --mode pcd --dataset_dir data/dtu"
        run = measure(python, checkout / "eval.py", *options.split(), folder=root)
        return run, [float(word) for word in run.output.split()[-3:]]
    options = "--dataset-dir data/tnt/Barn --traj-path out/Barn.log --ply-path out/Barn.ply"
    script = checkout / "python_toolbox/evaluation/run.py"
    run = measure(python, script, *options.split(), folder=root)
    printed = re.findall(r"^(?:precision|recall|f-score) : (\S+)", run.output, re.MULTILINE)
    return run, [100 * float(value) for value in printed]


def show(name: str, run: Measured, scores: list[float]) -> None:
    cost = f"{run.seconds:.1f} s, {run.processor_seconds:.1f} CPU s, {run.gigabytes:.2f} GB"
    print(f"{name}: {' '.join(f'{score:.5f}' for score in scores)}; {cost}", flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("dataset", choices=POINTS)
    parser.add_argument("peer", type=Path, help="the evaluator's checkout")
    parser.add_argument("--peer-python", default=sys.executable, help="an interpreter that runs it")
    parser.add_argument("--points", type=int, help="of the result")
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch:
        root, dataset = Path(scratch), options.dataset
        generate(dataset, options.points or POINTS[dataset], root)
        # The evaluators always write coloured clouds, hence --out.
        command = f"eval --dataset {dataset} --truth data/{dataset} --json --out scores"
        ours = recon(*command.split(), folder=root)
        show("recon", ours, scores := [json.loads(ours.output)[key] for key in KEYS[dataset]])
        peer, theirs = run_peer(dataset, options.peer.resolve(), options.peer_python, root)
        show(options.peer.name, peer, theirs)
    targets = Targets()
    gap = max(abs(mine / other - 1) for mine, other in zip(scores, theirs, strict=True))
    targets.at_most("largest difference of a score, %", 100 * gap, 0.5)
    targets.at_most("peak GB", ours.gigabytes, 3)
    if dataset == "dtu" and not options.points:
        targets.at_least("times the peer's speed", peer.seconds / ours.seconds, 5)
    targets.finish()


if __name__ == "__main__":
    main()
