# mypy: disable-error-code="no-untyped-def"
# Triton reads a kernel's annotations as its own types, so only the constants carry one.
"""`sweep.similarity_twin` and its gradient as one Triton kernel."""

from collections.abc import Sequence
from typing import Any

import torch
import triton
import triton.language as tl

ELEMENTS = 512  # Pixels times channels in one program.


@triton.jit
def _similarity(
    unit,
    source,
    warp,
    hypotheses,
    out,
    unit_gradient,
    source_gradient,
    planes,
    height,
    width,
    source_height,
    source_width,
    CHANNELS: tl.constexpr,
    BLOCK: tl.constexpr,
    BACKWARD: tl.constexpr,
):
    """Going backward, `out` holds the gradient of the cosines."""
    batch, area = tl.program_id(1).to(tl.int64), height * width
    pixel = tl.program_id(0) * BLOCK + tl.arange(0, BLOCK)
    live, channel = pixel < area, tl.arange(0, CHANNELS)[None, :]
    x, y, w = (pixel % width).to(tl.float32), (pixel // width).to(tl.float32), warp + batch * 12
    u0 = tl.load(w) * x + tl.load(w + 1) * y + tl.load(w + 2)
    v0 = tl.load(w + 4) * x + tl.load(w + 5) * y + tl.load(w + 6)
    z0 = tl.load(w + 8) * x + tl.load(w + 9) * y + tl.load(w + 10)
    here = (batch * area + pixel)[:, None] * CHANNELS + channel
    own = tl.load(unit + here, live[:, None], 0.0)
    own_gradient = tl.zeros((BLOCK, CHANNELS), tl.float32)
    plane = 0
    while plane < planes:  # Triton's interpreter cannot take `range` of an argument.
        at = (batch * planes + plane) * area + pixel
        plane += 1
        disparity = tl.load(hypotheses + at, live, 0.0)
        z = tl.maximum(z0 + tl.load(w + 11) * disparity, 1e-6)
        u, v = (u0 + tl.load(w + 3) * disparity) / z, (v0 + tl.load(w + 7) * disparity) / z
        seen = live & (z > 1e-6) & (u >= 0) & (v >= 0)
        seen = seen & (u < source_width - 1) & (v < source_height - 1)
        # Clamped, since Triton 3.6 fails to compile a `tl.where` on the coordinates.
        u, v = tl.minimum(tl.maximum(u, 0.0), 3e4), tl.minimum(tl.maximum(v, 0.0), 3e4)
        j, i = u.to(tl.int32), v.to(tl.int32)
        across, down, mask = (u - j)[:, None], (v - i)[:, None], seen[:, None]
        top = ((batch * source_height + i) * source_width + j)[:, None] * CHANNELS + channel
        low = top + source_width * CHANNELS
        a, b = (1 - down) * (1 - across), (1 - down) * across
        c, d = down * (1 - across), down * across
        value = a * tl.load(source + top, mask, 0.0) + c * tl.load(source + low, mask, 0.0)
        value += b * tl.load(source + top + CHANNELS, mask, 0.0)
        value += d * tl.load(source + low + CHANNELS, mask, 0.0)
        scale = tl.rsqrt(tl.sum(value * value, 1) + 1e-6)
        cosine = tl.sum(value * own, 1) * scale
        if BACKWARD:
            gradient = (tl.load(out + at, seen, 0.0) * scale)[:, None]
            own_gradient += gradient * value
            gradient = gradient * (own - (cosine * scale)[:, None] * value)
            tl.atomic_add(source_gradient + top, gradient * a, mask, sem="relaxed")
            tl.atomic_add(source_gradient + top + CHANNELS, gradient * b, mask, sem="relaxed")
            tl.atomic_add(source_gradient + low, gradient * c, mask, sem="relaxed")
            tl.atomic_add(source_gradient + low + CHANNELS, gradient * d, mask, sem="relaxed")
        else:
            tl.store(out + at, tl.where(seen, cosine, -2.0), live)
    if BACKWARD:
        tl.store(unit_gradient + here, own_gradient, live[:, None])


def _launch(
    inputs: Sequence[torch.Tensor], out: torch.Tensor, gradients: Sequence[torch.Tensor] = ()
) -> None:
    batch, planes, height, width = out.shape
    _, source_height, source_width, channels = inputs[1].shape
    block = ELEMENTS // channels
    sizes = planes, height, width, source_height, source_width
    with torch.cuda.device_of(out):  # Triton launches on the current GPU, not on the tensors'.
        _similarity[triton.cdiv(height * width, block), batch](
            *inputs, out, *(gradients or (out, out)), *sizes, channels, block, bool(gradients)
        )


class _Similarity(torch.autograd.Function):
    @staticmethod
    def forward(
        ctx: Any,
        unit: torch.Tensor,
        source: torch.Tensor,
        warp: torch.Tensor,
        hypotheses: torch.Tensor,
    ) -> torch.Tensor:
        tensors = unit.movedim(1, -1), source.movedim(1, -1), warp, hypotheses
        inputs = [tensor.contiguous() for tensor in tensors]
        ctx.save_for_backward(*inputs)
        out = hypotheses.new_empty(hypotheses.shape)
        _launch(inputs, out)
        return out

    @staticmethod
    def backward(ctx: Any, gradient: torch.Tensor) -> tuple[torch.Tensor | None, ...]:
        gradients = [torch.zeros_like(x, dtype=torch.float32) for x in ctx.saved_tensors[:2]]
        _launch(ctx.saved_tensors, gradient.contiguous(), gradients)
        return gradients[0].movedim(-1, 1), gradients[1].movedim(-1, 1), None, None


def similarity(
    unit: torch.Tensor, source: torch.Tensor, warp: torch.Tensor, hypotheses: torch.Tensor
) -> torch.Tensor:
    """The number of channels is a power of two."""
    return _Similarity.apply(unit, source, warp, hypotheses)
