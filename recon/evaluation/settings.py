"""The choices in scoring. Light enough for the command line to import."""

import math
import pkgutil
from dataclasses import dataclass

from recon.errors import InputError
from recon.evaluation import datasets

DATASETS = tuple(
    module.name.replace("_", "-") for module in pkgutil.iter_modules(datasets.__path__)
)


@dataclass(frozen=True)
class EvalSettings:
    only: tuple[str, ...] = ()  # Scenes or frames, by name. Empty takes all that have a result.
    thresholds: tuple[float, ...] = ()  # In the data's units. Empty takes the benchmark's own.
    depth_scale: float = 256  # A PNG's value for one unit of depth.
    seed: int = 0  # Of DTU's thinning, and of the camera alignment in Tanks and Temples.

    def __post_init__(self) -> None:
        if isinstance(self.only, str):
            raise InputError(f"`only` must be a tuple of names, such as ({self.only!r},).")
        if not all(0 < threshold < math.inf for threshold in self.thresholds):
            raise InputError("--threshold must be a distance over 0.")
        if not 0 < self.depth_scale < math.inf:
            raise InputError("--depth-scale must be over 0: 256 for KITTI, 1000 for millimetres.")
        if self.seed < 0:
            raise InputError("--seed must be 0 or more.")

    def one_threshold(self) -> float | None:
        if len(self.thresholds) > 1:
            raise InputError("Clouds are scored at one distance. Give --threshold once.")
        return self.thresholds[0] if self.thresholds else None
