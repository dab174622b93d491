"""Completion networks to and from weights files, which carry their settings."""

from dataclasses import asdict
from pathlib import Path

from recon.errors import InputError
from recon.formats.weights import Weights, read_weights, shipped_weights, write_weights
from recon.networks.completion.network import CompletionNetwork
from recon.networks.completion.settings import CompletionNetworkSettings

MODEL = "completion"


def load_completion_network(path: str | Path | None = None) -> CompletionNetwork:
    """The network in `path`, or the shipped one: on the CPU, in evaluation mode."""
    weights = read_weights(shipped_weights(MODEL) if path is None else Path(path))
    network = CompletionNetwork(_stored_settings(weights))
    weights.load_into(network, MODEL)
    return network.eval()


def save_completion_network(path: str | Path, network: CompletionNetwork) -> None:
    write_weights(Path(path), network, MODEL, asdict(network.settings))


def _stored_settings(weights: Weights) -> CompletionNetworkSettings:
    # Another model's settings mean nothing here; loading its layers then names the mistake.
    stored = weights.settings if weights.model == MODEL else {}
    try:
        return CompletionNetworkSettings(**stored)
    except (TypeError, InputError) as error:
        raise InputError(
            f"{weights.path} describes a network that this release cannot build: {stored}. "
            "Upgrade recon, or copy the file again."
        ) from error
