"""A frame to learn from, and the crops that are cut from it."""

from dataclasses import dataclass

import numpy as np

CANDIDATES = 256
FAR_PREFERENCE = 1.5  # Errors grow with depth, so crops are centred on far pixels more often.


@dataclass(frozen=True, eq=False)
class Frame:
    """Depth maps are (H, W) float32, with 0 where unknown."""

    image: np.ndarray  # (H, W, 3) uint8
    sparse: np.ndarray
    truth: np.ndarray  # As a benchmark would have it.
    exact: np.ndarray | None = None  # Of generated frames, where `truth` imitates a measurement.


def random_crop(frame: Frame, size: tuple[int, int], rng: np.random.Generator) -> np.ndarray:
    """(6, *size): colour in 0 to 1, then sparse, true and exact depth over the frame's mean.

    It is mirrored half of the time, and padded where the frame is too small.
    """
    known = np.flatnonzero(frame.truth > 0)
    centre = np.divide(frame.truth.shape, 2)
    if len(known):
        candidates = rng.choice(known, CANDIDATES)
        odds = frame.truth.flat[candidates].astype(float) ** FAR_PREFERENCE
        chosen = rng.choice(candidates, p=odds / odds.sum())
        centre = np.array(np.unravel_index(chosen, frame.truth.shape))
    corner = centre - np.multiply(size, rng.uniform(0.25, 0.75, 2))
    top, left = corner.clip(0, np.subtract(frame.truth.shape, size).clip(0)).astype(int)
    window = np.s_[top : top + size[0], left : left + size[1]]
    exact = frame.truth if frame.exact is None else frame.exact
    points = np.count_nonzero(frame.sparse)
    unit = frame.sparse.sum() / points if points else 1
    depths = np.stack([depth[window] / unit for depth in (frame.sparse, frame.truth, exact)])
    part = np.concatenate([frame.image[window].transpose(2, 0, 1) / np.float32(255), depths])
    crop = np.zeros((6, *size), np.float32)
    crop[:, : part.shape[1], : part.shape[2]] = part[..., :: rng.choice([1, -1])]
    return crop
