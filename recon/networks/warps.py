"""Warps, (..., 3, 4): a source sees the reference's pixel (x, y) at warp @ (x, y, 1, d).

With `Camera.transfer_to` as the warp, d is inverse depth.
"""

import torch


def rectified_warp(device: torch.device) -> torch.Tensor:
    """(1, 1, 3, 4): a pair's right image sees the left one's pixel (x, y) at (x - d, y)."""
    identity = torch.eye(3, device=device)
    return torch.cat([identity, -identity[:, :1]], 1)[None, None]


def disparity_scale(
    transfers: torch.Tensor, inverse_depth: torch.Tensor, size: tuple[int, int]
) -> torch.Tensor:
    """(B, V): the pixels that each source moves for a unit of inverse depth.

    `transfers` is (B, V, 3, 4). The rate is averaged over a reference of `size`, (height, width),
    at `inverse_depth`, (B,).
    """
    x, y, one, shift = transfers.unbind(-1)
    speeds = []
    for across, down in ((0.25, 0.25), (0.25, 0.75), (0.75, 0.25), (0.75, 0.75)):
        p = x * across * size[1] + y * down * size[0] + one + shift * inverse_depth[:, None, None]
        motion = (shift[..., :2] - p[..., :2] / p[..., 2:] * shift[..., 2:]) / p[..., 2:]
        speeds.append(motion.norm(dim=-1))
    return torch.stack(speeds).mean(0)


def disparity_warps(transfers: torch.Tensor, scale: torch.Tensor) -> torch.Tensor:
    """(B, V, 3, 4) float32 warps whose d is inverse depth times `scale`, (B,)."""
    shift = transfers[..., 3:] / scale[:, None, None, None]
    return torch.cat([transfers[..., :3], shift], -1).float()


def shrink_warps(warps: torch.Tensor, stride: int) -> torch.Tensor:
    """The same warps between images `stride` times smaller."""
    offset = (stride - 1) / 2
    x, y, one, d = warps.unbind(-1)
    warps = torch.stack([x * stride, y * stride, one + (x + y) * offset, d], -1)
    pixel, depth = warps[..., :2, :], warps[..., 2:, :]
    return torch.cat([(pixel - offset * depth) / stride, depth], -2)
