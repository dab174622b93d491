"""A frame to learn from, and the crops that are cut from it."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import torch

CENTRES = 1024
FAR_PREFERENCE = 1.5  # Errors grow with depth, so crops are centred on far pixels more often.
DEEPEST = 1e4  # Times the mean depth; float16 goes little further.


@dataclass(frozen=True, eq=False)
class Frame:
    """Depth maps are (H, W) float32, with 0 where unknown."""

    image: np.ndarray  # (H, W, 3) uint8
    sparse: np.ndarray
    truth: np.ndarray  # As a benchmark would have it.
    exact: np.ndarray | None = None  # Of generated frames, where `truth` imitates a measurement.


class PackedFrame:
    """A frame with all that is done once for its many crops, which are then plain copies."""

    def __init__(self, frame: Frame, rng: np.random.Generator, generated: bool) -> None:
        points = np.count_nonzero(frame.sparse)
        unit = float(frame.sparse.sum() / points) if points else 1
        maps = frame.sparse, frame.truth, frame.truth if frame.exact is None else frame.exact
        self.image, self.generated = frame.image, generated
        # (3, H, W). Rounding moves a depth by 0.02% on average, far less than a sensor's noise.
        self.depths = torch.from_numpy(np.stack(maps) / unit).clamp_(max=DEEPEST).half().numpy()
        known = np.flatnonzero(frame.truth > 0)
        candidates = rng.choice(known if len(known) else frame.truth.size, 4 * CENTRES)
        odds = frame.truth.flat[candidates].astype(float) ** FAR_PREFERENCE + 1e-30
        chosen = rng.choice(candidates, CENTRES, p=odds / odds.sum())
        self.centres = np.column_stack(np.unravel_index(chosen, frame.truth.shape))


def random_crops(
    frames: Sequence[PackedFrame], size: tuple[int, int], rng: np.random.Generator
) -> list[torch.Tensor]:
    """A crop of each frame, padded where the frame is too small.

    Gives (B, *size, 3) uint8 colour; (B, 3, *size) float16 sparse, true and exact depth over the
    frame's mean; and (B,) whether each is generated.
    """
    images = np.zeros((len(frames), *size, 3), np.uint8)
    depths = np.zeros((len(frames), 3, *size), np.float16)
    centres = np.array([frame.centres[rng.integers(CENTRES)] for frame in frames])
    room = np.subtract([frame.image.shape[:2] for frame in frames], size).clip(0)
    corners = (centres - rng.uniform(0.25, 0.75, centres.shape) * size).clip(0, room).astype(int)
    for frame, (top, left), image, depth in zip(frames, corners, images, depths, strict=True):
        rows, columns = slice(top, top + size[0]), slice(left, left + size[1])
        height, width = frame.image[rows, columns].shape[:2]
        image[:height, :width] = frame.image[rows, columns]
        depth[:, :height, :width] = frame.depths[:, rows, columns]
    generated = np.array([frame.generated for frame in frames])
    return [torch.from_numpy(part) for part in (images, depths, generated)]
