"""Colour pictures of depth, disparity and other maps, for people to look at."""

from pathlib import Path

import cv2
import numpy as np

from recon.formats.images import write_image

# The colours span these percentiles, so that a few wild values do not flatten the rest.
PERCENTILES = (1, 99)
DIMMED = 0.3


def colour_map(
    values: np.ndarray,
    shown: np.ndarray | None = None,
    limits: tuple[float, float] | None = None,
) -> np.ndarray:
    """(H, W) to (H, W, 3) uint8 RGB, from blue (low) to red (high); NaN and infinity are black.

    Pixels outside the mask `shown` are dimmed, and have no say in the default `limits`.
    """
    finite = np.isfinite(values)
    if limits is None:
        counted = values[finite & shown] if shown is not None and shown.any() else values[finite]
        sample = counted[:: len(counted) // 20_000 + 1] if len(counted) else np.zeros(1)
        low, high = map(float, np.percentile(sample, PERCENTILES))
    else:
        low, high = limits
    levels = (np.where(finite, values, low) - low) * (255 / (high - low or 1))
    picture = cv2.applyColorMap(levels.clip(0, 255).astype(np.uint8), cv2.COLORMAP_TURBO)
    if shown is not None:
        picture = np.where(shown[..., None], picture, cv2.convertScaleAbs(picture, alpha=DIMMED))
    picture[~finite] = 0
    return cv2.cvtColor(picture, cv2.COLOR_BGR2RGB)


def colour_depth(depth: np.ndarray, shown: np.ndarray | None = None) -> np.ndarray:
    """`colour_map` for depth: near is red, far is blue, on a log scale; unknown is black."""
    with np.errstate(divide="ignore", invalid="ignore"):
        return colour_map(-np.log(depth), shown)


def write_preview(path: Path, picture: np.ndarray) -> None:
    """Save a picture from `colour_map` or `colour_depth` as JPEG or PNG, quickly."""
    write_image(path, picture, quality=92, compress_level=1)
