"""From settings to a model with its weights."""

from pathlib import Path

from recon.errors import InputError
from recon.formats.weights import read_weights, shipped_weights
from recon.mvs.models.base import DepthModel
from recon.mvs.models.cascade import CascadeModel
from recon.mvs.settings import MvsSettings
from recon.runtime import choose_device


def load_model(settings: MvsSettings) -> DepthModel:
    device = choose_device(settings.device)
    if settings.model != "cascade":
        raise InputError(f"--model is {settings.model!r}. Give cascade.")
    weights = read_weights(Path(settings.weights or shipped_weights("cascade")))
    return CascadeModel(weights, device, settings.stages, settings.save_stages)
