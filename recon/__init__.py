"""Photographs to point clouds, and sparse LiDAR to dense depth.

Names are imported at their first use, so that `recon --help` does not wait for torch.
"""

import importlib
from typing import TYPE_CHECKING, Any

from recon.errors import InputError, ReconError, RunError
from recon.fusion.settings import FusionSettings
from recon.mvs.settings import MvsSettings

if TYPE_CHECKING:
    from recon.demo.job import write_example
    from recon.formats.clouds import read_cloud
    from recon.mvs.job import fuse, reconstruct

__all__ = [
    "FusionSettings",
    "InputError",
    "MvsSettings",
    "ReconError",
    "RunError",
    "fuse",
    "read_cloud",
    "reconstruct",
    "write_example",
]

_MODULES = {
    "fuse": "mvs.job",
    "read_cloud": "formats.clouds",
    "reconstruct": "mvs.job",
    "write_example": "demo.job",
}


def __getattr__(name: str) -> Any:
    if name not in _MODULES:
        raise AttributeError(f"module 'recon' has no attribute {name!r}")
    return getattr(importlib.import_module(f"recon.{_MODULES[name]}"), name)
