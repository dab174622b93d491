"""Photographs to point clouds, and sparse LiDAR to dense depth.

Names are imported at their first use, so that `recon --help` does not wait for torch.
"""

import importlib
from typing import TYPE_CHECKING, Any

from recon.completion.settings import CompletionSettings
from recon.errors import InputError, ReconError, RunError
from recon.evaluation.settings import EvalSettings
from recon.exports.settings import ExportSettings
from recon.fusion.settings import FusionSettings
from recon.mvs.settings import MvsSettings
from recon.stereo.settings import StereoSettings

if TYPE_CHECKING:
    from recon.completion.completer import DepthCompleter, complete_depth
    from recon.completion.job import complete
    from recon.demo.job import write_example
    from recon.evaluation.job import evaluate, write_submission
    from recon.exports.job import export
    from recon.exports.report.opening import view
    from recon.formats.clouds import read_cloud
    from recon.mvs.inspection import inspect
    from recon.mvs.job import fuse, reconstruct
    from recon.stereo.job import match_stereo
    from recon.stereo.matcher import StereoMatcher

__all__ = [
    "CompletionSettings",
    "DepthCompleter",
    "EvalSettings",
    "ExportSettings",
    "FusionSettings",
    "InputError",
    "MvsSettings",
    "ReconError",
    "RunError",
    "StereoMatcher",
    "StereoSettings",
    "complete",
    "complete_depth",
    "evaluate",
    "export",
    "fuse",
    "inspect",
    "match_stereo",
    "read_cloud",
    "reconstruct",
    "view",
    "write_example",
    "write_submission",
]

_MODULES = {
    "DepthCompleter": "completion.completer",
    "StereoMatcher": "stereo.matcher",
    "complete": "completion.job",
    "complete_depth": "completion.completer",
    "evaluate": "evaluation.job",
    "export": "exports.job",
    "fuse": "mvs.job",
    "inspect": "mvs.inspection",
    "match_stereo": "stereo.job",
    "read_cloud": "formats.clouds",
    "reconstruct": "mvs.job",
    "view": "exports.report.opening",
    "write_example": "demo.job",
    "write_submission": "evaluation.job",
}


def __getattr__(name: str) -> Any:
    if name not in _MODULES:
        raise AttributeError(f"module 'recon' has no attribute {name!r}")
    return getattr(importlib.import_module(f"recon.{_MODULES[name]}"), name)
