"""From the channels that a stage of the cascade predicts to disparity, and to twice the size."""

import numba
import numpy as np
import torch
import torch.nn.functional as F

from recon.kernels.jit import inline, kernel, pixels, runs_compiled
from recon.kernels.maps import neighbours
from recon.kernels.rows import shifted_row, softmax_mean

# A later stage's channels. Then come the scores of its offsets.
RESIDUAL, CONFIDENCE, JUMP_SCORES, OFFSET_SCORES = 0, 1, 2, 4


def choose_disparity(
    head: torch.Tensor, similarity: torch.Tensor, hypotheses: torch.Tensor, stride: int
) -> torch.Tensor:
    """(B, 1, H, W): soft argmax plus a residual or, at an edge, a jump to another surface.

    `head` is (B, C, H, W). `similarity` and `hypotheses` are (B, D, H, W) and end with two jumps.
    """
    if not runs_compiled(head):
        return choose_disparity_twin(head, similarity, hypotheses, stride)
    out = torch.empty(1, 1, *head.shape[2:])
    planar = (x[0].contiguous().numpy() for x in (similarity, hypotheses))
    _choose_disparity(pixels(head), *planar, np.float32(stride), out[0, 0].numpy())
    return out


def choose_disparity_twin(
    head: torch.Tensor, similarity: torch.Tensor, hypotheses: torch.Tensor, stride: int
) -> torch.Tensor:
    head = head.float().contiguous()
    near, jumps = hypotheses[:, :-2], hypotheses[:, -2:]
    scores = head[:, OFFSET_SCORES : OFFSET_SCORES + near.shape[1]] + 6 * similarity[:, :-2]
    disparity = (scores.softmax(1) * near).sum(1, keepdim=True)
    disparity = disparity + 0.25 * stride * head[:, RESIDUAL, None]
    choice = F.pad(2 * head[:, JUMP_SCORES:OFFSET_SCORES] - 5, (0, 0, 0, 0, 1, 0)).softmax(1)
    return (choice * torch.cat([disparity, jumps], 1)).sum(1, keepdim=True)


def convex_double(disparity: torch.Tensor, scores: torch.Tensor) -> torch.Tensor:
    """(B, 1, H, W) to (B, 1, 2H, 2W), each new pixel a softmax mix of 3×3 old ones.

    Channel 4·neighbour + subpixel of `scores`, (B, 36 or more, H, W), is that neighbour's logit.
    """
    if not runs_compiled(scores):
        return convex_double_twin(disparity, scores)
    out = torch.empty(1, 1, 2 * scores.shape[2], 2 * scores.shape[3])
    _convex_double(disparity[0, 0].contiguous().numpy(), pixels(scores), out[0, 0].numpy())
    return out


def convex_double_twin(disparity: torch.Tensor, scores: torch.Tensor) -> torch.Tensor:
    weights = scores[:, :36].float().contiguous().unflatten(1, (9, 4)).softmax(1)
    return F.pixel_shuffle((weights * torch.stack(neighbours(disparity), 1)).sum(1), 2)


@inline
def _choose_row(
    head: np.ndarray,
    similarity: np.ndarray,
    hypotheses: np.ndarray,
    stride: float,
    y: int,
    out: np.ndarray,
) -> None:
    count, width = len(hypotheses) - 2, len(out)
    scores, values = np.empty((count, width), np.float32), np.empty((count, width), np.float32)
    for d in range(count):
        for x in range(width):
            scores[d, x] = head[x, OFFSET_SCORES + d] + np.float32(6) * similarity[d, y, x]
            values[d, x] = hypotheses[d, y, x]
    softmax_mean(scores, values, out)
    scores, values = np.zeros((3, width), np.float32), np.empty((3, width), np.float32)
    for x in range(width):
        values[0, x] = out[x] + np.float32(0.25) * stride * head[x, RESIDUAL]
        for k in range(2):
            scores[1 + k, x] = np.float32(2) * head[x, JUMP_SCORES + k] - np.float32(5)
            values[1 + k, x] = hypotheses[count + k, y, x]
    softmax_mean(scores, values, out)


@kernel
def _choose_disparity(
    head: np.ndarray, similarity: np.ndarray, hypotheses: np.ndarray, stride: float, out: np.ndarray
) -> None:
    for y in numba.prange(len(out)):
        _choose_row(head[y], similarity, hypotheses, stride, np.intp(y), out[y])


@inline
def _double_row(disparity: np.ndarray, scores: np.ndarray, y: int, out: np.ndarray) -> None:
    width = len(scores)
    around, logits = np.empty((9, width), np.float32), np.empty((9, width), np.float32)
    mixed = np.empty(width, np.float32)
    for tap in range(9):
        shifted_row(disparity, y, tap, around[tap])
    for subpixel in range(4):
        for x in range(width):
            for tap in range(9):
                logits[tap, x] = scores[x, 4 * tap + subpixel]
        softmax_mean(logits, around, mixed)
        for x in range(width):
            out[2 * y + subpixel // 2, 2 * x + subpixel % 2] = mixed[x]


@kernel
def _convex_double(disparity: np.ndarray, scores: np.ndarray, out: np.ndarray) -> None:
    for y in numba.prange(len(scores)):
        _double_row(disparity, scores[y], np.intp(y), out)
