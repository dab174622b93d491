"""What the networks see of a photograph."""

import torch
import torch.nn.functional as F

CONTRAST_FLOOR = 0.012


def normalise(images: torch.Tensor) -> torch.Tensor:
    """(B, 3, H, W) in 0 to 1, sides multiples of 4, to (B, 4, H, W), channels-last.

    Colour relative to its local mean and contrast, which lifts faint texture, then brightness.
    """
    detail = images - _blur(images)
    detail = detail / (_blur(detail.abs().mean(1, keepdim=True)) + CONTRAST_FLOOR)
    brightness = 4 * images.mean(1, keepdim=True) - 2
    return torch.cat([detail, brightness], 1).contiguous(memory_format=torch.channels_last)


def _blur(x: torch.Tensor) -> torch.Tensor:
    small = F.avg_pool2d(F.avg_pool2d(x, 4), 3, 1, 1, count_include_pad=False)
    return F.interpolate(small, scale_factor=4.0, mode="bilinear")
