"""Small operations on (B, C, H, W) maps, in plain torch; the twins are built from them."""

import functools

import torch
import torch.nn.functional as F


def double(x: torch.Tensor) -> torch.Tensor:
    """Bilinear enlargement to (B, C, 2H, 2W)."""
    if not torch.compiler.is_compiling():
        with torch.autocast(x.device.type, enabled=False):
            return F.interpolate(x, scale_factor=2.0, mode="bilinear")
    # The same values, with a gradient that needs no atomic additions.
    x = x.movedim(1, -1)
    for axis in (1, 2):
        length = x.shape[axis]
        wide = torch.cat([x.narrow(axis, 0, 1), x, x.narrow(axis, length - 1, 1)], axis)
        halves = [0.75 * x + 0.25 * wide.narrow(axis, start, length) for start in (0, 2)]
        x = torch.stack(halves, axis + 1).flatten(axis, axis + 1)
    return x.movedim(-1, 1)


def neighbours(x: torch.Tensor, step: int = 1) -> list[torch.Tensor]:
    """Nine shifted copies, row by row with `x` itself fifth; the border is repeated."""
    height, width = x.shape[2:]
    wide = F.pad(x, (step,) * 4, "replicate")
    shifts = (0, step, 2 * step)
    return [wide[..., i : i + height, j : j + width] for i in shifts for j in shifts]


def local_maximum(x: torch.Tensor, reach: int) -> torch.Tensor:
    """The largest value within `reach` pixels along each axis."""
    for axis, padding in ((2, (0, 0, reach, reach)), (3, (reach, reach, 0, 0))):
        wide = F.pad(x, padding, value=-1e9)
        shifted = [wide.narrow(axis, start, x.shape[axis]) for start in range(2 * reach + 1)]
        x = functools.reduce(torch.maximum, shifted)
    return x


def squash(x: torch.Tensor) -> torch.Tensor:
    """Linear near zero, and never beyond ±3."""
    return 3 * x / (1 + x.abs())


def pad_to_multiple(x: torch.Tensor, multiple: int, mode: str = "replicate") -> torch.Tensor:
    """Grown at the right and the bottom, which leaves pixel coordinates as they were."""
    right, bottom = -x.shape[3] % multiple, -x.shape[2] % multiple
    return F.pad(x, (0, right, 0, bottom), mode) if right or bottom else x
