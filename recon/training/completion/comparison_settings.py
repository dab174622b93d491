"""Which completion networks are compared, and on how much data."""

from dataclasses import dataclass
from typing import get_args

from recon.errors import InputError
from recon.networks.completion.settings import (
    CompletionNetworkSettings,
    DfuFusion,
    DfuWidths,
    HostName,
)
from recon.training.completion.settings import CompletionDataSettings
from recon.training.settings import TrainingSettings

# With the defaults below, about a quarter of an hour of one core in all.
SMALL_BUDGET = TrainingSettings(steps=100, rate=1e-2)


@dataclass(frozen=True)
class CompletionComparisonSettings:
    hosts: tuple[HostName, ...] = ("s2d", "guidenet", "lrru", "slim")
    # These two are for the published hosts. The slim one is compared as it is shipped.
    width: float = 0.125
    dfu_widths: DfuWidths = "paper"
    layers: int = 3  # Of the variant with several.
    batch: int = 2
    crop: tuple[int, int] = (64, 96)
    scenes: int = 16  # Every variant sees the same crops of them.

    def __post_init__(self) -> None:
        if not self.hosts or len(set(self.hosts)) < len(self.hosts):
            raise InputError("Name at least one host, and none twice.")
        if self.layers < 2:
            raise InputError(f"layers is {self.layers}. Give 2 or more.")
        # These check the rest.
        CompletionDataSettings(batch=self.batch, crop=self.crop, scenes=self.scenes)
        self.networks()

    def networks(self) -> list[CompletionNetworkSettings]:
        """Each host alone, then with DFU by addition, by guidance, and in several layers."""
        kinds: list[tuple[DfuFusion, int]] = [(dfu, 1) for dfu in get_args(DfuFusion)]
        return [
            CompletionNetworkSettings(host, dfu=dfu, dfu_layers=layers)
            if host == "slim"
            else CompletionNetworkSettings(host, self.width, dfu, layers, self.dfu_widths)
            for host in self.hosts
            for dfu, layers in (*kinds, ("guidance", self.layers))
        ]
