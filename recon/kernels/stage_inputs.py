"""All that a later stage of the cascade looks at, through its first 1×1 convolution."""

import numba
import numpy as np
import torch
import torch.nn.functional as F

from recon.kernels import maps, simd
from recon.kernels.jit import empty_image, inline, kernel, pixels, runs_compiled
from recon.kernels.pointwise import as_matrix, raise_to, transform
from recon.kernels.rows import blend, enlarging_taps, shifted_row, squash
from recon.kernels.simd import LANES

JUMPS = 2  # The last hypotheses: the nearest and the farthest answer close by.
SHAPE_CUES = 8


def input_width(hypotheses: int, context: int, hidden: int) -> int:
    """Zeros fill the channels up to a multiple of eight."""
    return -(-(3 * hypotheses + JUMPS + SHAPE_CUES + context + hidden) // LANES) * LANES


def shape_cues(disparity: torch.Tensor) -> torch.Tensor:
    """(B, 1, H, W) to (B, 8, H, W): the neighbours relative to the centre, compressed."""
    around = maps.neighbours(disparity)
    return maps.squash(torch.cat(around[:4] + around[5:], 1) - disparity)


def stage_inputs(
    cost: torch.Tensor,
    prior: torch.Tensor,
    jumps: torch.Tensor,
    context: torch.Tensor,
    hidden: torch.Tensor,
    weight: torch.Tensor,
    bias: torch.Tensor | None,
) -> torch.Tensor:
    """(B, M, H, W), after the ReLU. `weight` is (M, `input_width`, 1, 1).

    cost     (B, 3, D, H, W) from the sweep
    prior    (B, 1, H, W) the stage before's disparity, in this stage's pixels
    jumps    (B, 2, H, W) the last two hypotheses, likewise
    context  (B, C, H, W) the reference's features
    hidden   (B, K, H/2, W/2) what the stage before passes on
    """
    if not runs_compiled(context) or any(
        x % LANES for x in (context.shape[1], hidden.shape[1], len(weight))
    ):
        return stage_inputs_twin(cost, prior, jumps, context, hidden, weight, bias)
    out = empty_image(len(weight), *context.shape[2:])
    planar = (x.contiguous().numpy() for x in (cost[0], prior[0, 0], jumps[0]))
    _stage_inputs(*planar, pixels(context), pixels(hidden), as_matrix(weight, bias), pixels(out))
    return out


def stage_inputs_twin(
    cost: torch.Tensor,
    prior: torch.Tensor,
    jumps: torch.Tensor,
    context: torch.Tensor,
    hidden: torch.Tensor,
    weight: torch.Tensor,
    bias: torch.Tensor | None,
) -> torch.Tensor:
    # Differences between hypotheses are small beside their level: amplify them.
    centred = (8 * cost - 6.5 * cost[:, :, :-JUMPS].mean(2, keepdim=True) - 1).flatten(1, 2)
    steps = maps.squash((jumps - prior) / 4)
    parts = [centred, steps, shape_cues(prior), context, maps.double(hidden)]
    spare = -sum(part.shape[1] for part in parts) % LANES
    parts.append(context.new_zeros(len(context), spare, *context.shape[2:]))
    inputs = torch.cat([x.to(context.dtype, memory_format=torch.channels_last) for x in parts], 1)
    return F.conv2d(inputs, weight, bias).relu_()


@inline
def _cues(cost: np.ndarray, prior: np.ndarray, jumps: np.ndarray, y: int) -> np.ndarray:
    """(3·D + 10, W): the channels of a row that are computed rather than copied."""
    _, planes, _, width = cost.shape
    cues = np.empty((3 * planes + JUMPS + SHAPE_CUES, width), np.float32)
    gain = np.float32(6.5 / (planes - JUMPS))
    for way in range(3):
        level = np.ones(width, np.float32)
        for d in range(planes - JUMPS):
            for x in range(width):
                level[x] += gain * cost[way, d, y, x]
        for d in range(planes):
            for x in range(width):
                cues[way * planes + d, x] = np.float32(8) * cost[way, d, y, x] - level[x]
    for k in range(JUMPS):
        for x in range(width):
            cues[3 * planes + k, x] = squash((jumps[k, y, x] - prior[y, x]) * np.float32(0.25))
    for k in range(SHAPE_CUES):
        tap, cue = k + (k >= 4), cues[3 * planes + JUMPS + k]
        shifted_row(prior, y, tap, cue)
        for x in range(width):
            cue[x] = squash(cue[x] - prior[y, x])
    return cues


@inline
def _fill_row(
    cues: np.ndarray, context: np.ndarray, hidden: np.ndarray, y: int, out: np.ndarray
) -> None:
    count, width = cues.shape
    shown, passed = context.shape[1], hidden.shape[2]
    above, below, down = enlarging_taps(y, 2, len(hidden))
    above, below = above * hidden.shape[1], below * hidden.shape[1]
    for x in range(width):
        at = x * out.shape[1] + count
        simd.store(out, (x + 1) * out.shape[1] - LANES, simd.zeros(LANES))
        for k in range(count):
            out[x, k] = cues[k, x]
        for c in range(0, shown, LANES):
            simd.store(out, at + c, simd.load(context, x * shown + c, LANES))
        left, right, across = enlarging_taps(x, 2, hidden.shape[1])
        for c in range(0, passed, LANES):
            first = blend(hidden, (above + left) * passed + c, (below + left) * passed + c, down)
            last = blend(hidden, (above + right) * passed + c, (below + right) * passed + c, down)
            simd.store(out, at + shown + c, first + (last - first) * across)


@kernel
def _stage_inputs(
    cost: np.ndarray,
    prior: np.ndarray,
    jumps: np.ndarray,
    context: np.ndarray,
    hidden: np.ndarray,
    matrix: np.ndarray,
    out: np.ndarray,
) -> None:
    for row in numba.prange(len(out)):
        y = np.intp(row)
        inputs = np.empty((out.shape[1], len(matrix) - 1), np.float32)
        _fill_row(_cues(cost, prior, jumps, y), context[y], hidden, y, inputs)
        transform(inputs, matrix, out[y])
        raise_to(np.float32(0), out[y])
