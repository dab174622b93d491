"""What depth completion is trained on."""

from dataclasses import dataclass

from recon.errors import InputError
from recon.training.settings import check_positive

CROP_MULTIPLE = 32


@dataclass(frozen=True)
class CompletionDataSettings:
    batch: int = 4  # Crops in a step, for each process.
    crop: tuple[int, int] = (128, 192)  # Height and width. Low crops sometimes stand upright.
    real_share: float = 0.5  # Of the crops, where real frames are given. At 1 none is generated.
    scenes: int = 60  # Generated scenes held in memory at a time.
    crops_per_scene: int = 60  # How many are cut from each, on average, before it is replaced.

    def __post_init__(self) -> None:
        check_positive(self, "batch", "real_share", "scenes", "crops_per_scene")
        if self.real_share > 1:
            raise InputError(f"real_share is {self.real_share}. Give at most 1.")
        if any(side < 2 * CROP_MULTIPLE or side % CROP_MULTIPLE for side in self.crop):
            raise InputError(
                f"crop is {self.crop}. Give multiples of {CROP_MULTIPLE}, "
                f"from {2 * CROP_MULTIPLE} up."
            )
