"""Which completion network to build."""

from dataclasses import dataclass
from typing import Literal, get_args

from recon.errors import InputError

HostName = Literal["slim", "s2d", "guidenet", "lrru"]
DfuFusion = Literal["none", "addition", "guidance"]
DfuWidths = Literal["slim", "paper"]

MIN_WIDTH, MAX_WIDTH = 1 / 16, 4
MAX_DFU_LAYERS = 8


@dataclass(frozen=True)
class CompletionNetworkSettings:
    """The defaults are the shipped network."""

    host: HostName = "slim"
    width: float = 1.0  # Scales the host's channels, not DFU's. LRRU-Mini is 0.125.
    dfu: DfuFusion = "guidance"
    dfu_layers: int = 1
    dfu_widths: DfuWidths = "slim"
    # False gives LRRU with DFU as its authors released it: concatenated skips and DFU's own heads.
    lrru_updates: bool = True

    def __post_init__(self) -> None:
        for name, kind in (("host", HostName), ("dfu", DfuFusion), ("dfu_widths", DfuWidths)):
            if (value := getattr(self, name)) not in get_args(kind):
                raise InputError(f"{name} is {value!r}. Choose from {', '.join(get_args(kind))}.")
        if not MIN_WIDTH <= self.width <= MAX_WIDTH:
            raise InputError(f"width is {self.width}. Choose from {MIN_WIDTH} to {MAX_WIDTH}.")
        if not isinstance(self.dfu_layers, int) or not 1 <= self.dfu_layers <= MAX_DFU_LAYERS:
            raise InputError(f"dfu_layers is {self.dfu_layers}. Choose from 1 to {MAX_DFU_LAYERS}.")
        if self.dfu == "none" and self.dfu_layers > 1:
            raise InputError("Several DFU layers need DFU. Set dfu to addition or guidance.")
        if not self.lrru_updates and (self.host != "lrru" or self.dfu == "none"):
            raise InputError("Only LRRU with DFU can go without its updates. Keep lrru_updates.")
