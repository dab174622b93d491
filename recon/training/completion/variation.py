"""Changes that keep a frame true, so that a few frames are not learned by heart."""

from collections.abc import Sequence

import cv2
import numpy as np
import torch
import torch.nn.functional as F

from recon.training.completion.frames import Frame
from recon.training.effects import photograph, smooth_noise, uniform

WARPED_SHARE = 0.6  # Moved points are rounded to pixels a second time, so the rest stay in place.


def warped(frame: Frame, rng: np.random.Generator) -> Frame:
    """A real frame, often zoomed, turned and shifted in inverse depth, which keeps planes flat."""
    if rng.random() > WARPED_SHARE:
        return frame
    height, width = frame.truth.shape
    motion = cv2.getRotationMatrix2D((0, 0), rng.normal(0, 1.5), np.exp(rng.uniform(-0.25, 0.25)))
    motion[0] *= np.exp(rng.uniform(-0.1, 0.1))
    size = round(width * motion[0, 0]), round(height * motion[1, 1])
    motion[:, 2] = np.divide(size, 2) - motion[:, :2] @ (width / 2, height / 2)
    nearer = rng.uniform(-0.25, 0.5) / max(frame.sparse.max(), frame.truth.max())

    def move(depth: np.ndarray) -> np.ndarray:
        y, x = np.nonzero(depth > 0)
        values = depth[y, x] / (1 + np.float32(nearer) * depth[y, x])
        x, y = np.rint(motion[:, :1] * x + motion[:, 1:2] * y + motion[:, 2:]).astype(int)
        inside = (x >= 0) & (x < size[0]) & (y >= 0) & (y < size[1])
        moved = np.full(size[0] * size[1], np.inf, np.float32)
        np.minimum.at(moved, (y * size[0] + x)[inside], values[inside])
        return np.where(moved < np.inf, moved, 0).reshape(size[::-1])

    image = cv2.warpAffine(
        frame.image, motion, size, flags=cv2.INTER_CUBIC, borderMode=cv2.BORDER_REPLICATE
    )
    return Frame(image, move(frame.sparse), move(frame.truth))


def varied(crops: Sequence[torch.Tensor]) -> tuple[torch.Tensor, ...]:
    """From `random_crops` to (B, 3, H, W) colour in 0 to 1 and three (B, 1, H, W) float32 depths.

    Half are mirrored, some lose a few points, and each gets another camera.
    """
    images, depths, generated = crops
    each = (len(images), 1, 1, 1)
    mirrored = uniform(0, 1, each, depths) < 0.5
    image, depths = (torch.where(mirrored, x.flip(3), x) for x in (images.movedim(3, 1), depths))
    sparse, truth, exact = depths.float().split(1, 1)
    sparse = sparse * (torch.rand_like(sparse) >= uniform(-0.35, 0.15, each, sparse))
    image = image.contiguous() / 255
    with torch.autocast(image.device.type, enabled=False):
        image = torch.where(generated.view(each), _weathered(image), image)
        return photograph(image[:, None])[:, 0], sparse, truth, exact


def _weathered(image: torch.Tensor) -> torch.Tensor:
    """A real photo is shadowed, and a pixel or two out of line with the scan. Some are dark."""
    each, (height, width) = (len(image), 1, 1, 1), image.shape[2:]

    def field(channels: int, spacing: int) -> torch.Tensor:
        return smooth_noise(image, channels, (2 + height // spacing, 2 + width // spacing))

    shift = (field(2, 128) + 0.5 * field(2, 11)) * uniform(-0.7, 1.5, each, image).relu()
    x = torch.arange(width, device=image.device) + shift[:, 0]
    y = torch.arange(height, device=image.device)[:, None] + shift[:, 1]
    grid = 2 * torch.stack([x / (width - 1), y / (height - 1)], -1) - 1
    image = F.grid_sample(image, grid, padding_mode="border", align_corners=True)
    shadow = (6 * (field(1, 64) + 0.4 * field(1, 6))).sigmoid()
    light = 1 - shadow * uniform(-0.4, 0.9, each, image).relu()
    exposure = uniform(0.3, 1.4, each, image).clamp(max=1) * (uniform(0, 1, each, image) > 0.1)
    return image * light * exposure
