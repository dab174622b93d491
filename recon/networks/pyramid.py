"""What a multi-view network computes once an image."""

from typing import NamedTuple

import torch


class Pyramid(NamedTuple):
    """Lists of (B, C, h, w) features, coarsest stage first."""

    context: list[torch.Tensor]  # Needed only while the image is the reference.
    matching: list[torch.Tensor]

    @property
    def nbytes(self) -> int:
        return sum(level.nbytes for level in self.context + self.matching)
