# mypy: disable-error-code="no-untyped-def"
# Triton reads a kernel's annotations as its own types, so only the constants carry one.
"""The plane sweep on CUDA: `sweep.similarity_twin` with its gradient, and `sweep.pool`."""

from collections.abc import Sequence
from typing import Any

import torch
import torch.nn.functional as F
import triton
import triton.language as tl

ELEMENTS = 512  # Pixels times channels in one program.
POOL_PIXELS = 128


def similarities(
    reference: torch.Tensor,
    sources: Sequence[torch.Tensor],
    warps: torch.Tensor,
    hypotheses: torch.Tensor,
) -> torch.Tensor:
    """(B, V, D, H, W) float32 cosines, from the arguments of `sweep.sweep`."""
    if any(source.shape != sources[0].shape for source in sources):
        views = zip(sources, warps.split(1, 1), strict=True)
        return torch.cat([similarities(reference, [x], warp, hypotheses) for x, warp in views], 1)
    unit = F.normalize(reference.float().movedim(1, -1), dim=-1)
    stacked = torch.stack([source.movedim(1, -1) for source in sources], 1)
    if spare := (1 << (unit.shape[-1] - 1).bit_length()) - unit.shape[-1]:
        unit, stacked = F.pad(unit, (0, spare)), F.pad(stacked, (0, spare))
    inputs = [x.contiguous() for x in (unit, stacked, warps.float(), hypotheses.float())]
    # An operator's first call imports all of torch.compile, which inference need not wait for.
    needs_operator = torch.is_grad_enabled() or torch.compiler.is_compiling()
    return (_operator if needs_operator else _cosines)(*inputs)


def pool(cosine: torch.Tensor) -> torch.Tensor:
    """`sweep.pool`, without a gradient."""
    batch, views, planes, height, width = cosine.shape
    out, area = cosine.new_empty(batch, 3, planes, height, width), height * width
    with torch.cuda.device_of(out):  # Triton launches on the current GPU, not on the tensors'.
        _pool[triton.cdiv(area, POOL_PIXELS), batch](
            cosine.contiguous(),
            out,
            views,
            planes,
            area,
            triton.next_power_of_2(views),
            POOL_PIXELS,
        )
    return out


def _cosines(
    unit: torch.Tensor, sources: torch.Tensor, warps: torch.Tensor, hypotheses: torch.Tensor
) -> torch.Tensor:
    """`unit` is (B, H, W, C) and `sources` (B, V, h, w, C), with C a power of two."""
    out = _empty_cosines(unit, sources, warps, hypotheses)
    _launch((unit, sources, warps, hypotheses), out)
    return out


def _gradients(
    unit: torch.Tensor,
    sources: torch.Tensor,
    warps: torch.Tensor,
    hypotheses: torch.Tensor,
    upstream: torch.Tensor,
) -> tuple[torch.Tensor, torch.Tensor]:
    gradients = _zero_gradients(unit, sources)
    _launch((unit, sources, warps, hypotheses), upstream.contiguous(), gradients)
    return gradients


def _empty_cosines(
    unit: torch.Tensor, sources: torch.Tensor, warps: torch.Tensor, hypotheses: torch.Tensor
) -> torch.Tensor:
    return hypotheses.new_empty((*warps.shape[:2], *hypotheses.shape[1:]))


def _zero_gradients(
    unit: torch.Tensor, sources: torch.Tensor, *_: torch.Tensor
) -> tuple[torch.Tensor, torch.Tensor]:
    return unit.new_zeros(unit.shape), unit.new_zeros(sources.shape)


def _remember(ctx: Any, inputs: tuple[torch.Tensor, ...], output: torch.Tensor) -> None:
    ctx.save_for_backward(*inputs)


def _backward(ctx: Any, upstream: torch.Tensor) -> tuple[torch.Tensor | None, ...]:
    unit, sources, warps, hypotheses = ctx.saved_tensors
    own, others = _gradient_operator(unit, sources, warps, hypotheses, upstream.contiguous())
    return own, others.to(sources.dtype), None, None


_operator = torch.library.custom_op("recon::cosines", _cosines, mutates_args=())
_operator.register_fake(_empty_cosines)
_operator.register_autograd(_backward, setup_context=_remember)
_gradient_operator = torch.library.custom_op("recon::cosine_gradients", _gradients, mutates_args=())
_gradient_operator.register_fake(_zero_gradients)


def _launch(
    inputs: Sequence[torch.Tensor], out: torch.Tensor, gradients: Sequence[torch.Tensor] = ()
) -> None:
    batch, views, planes, height, width = out.shape
    *_, source_height, source_width, channels = inputs[1].shape
    block = ELEMENTS // channels
    sizes = views, planes, height, width, source_height, source_width
    tensors = *(x.contiguous() for x in inputs), out, *(gradients or (out, out))
    with torch.cuda.device_of(out):
        _similarity[triton.cdiv(height * width, block), batch * views](
            *tensors, *sizes, channels, block, bool(gradients)
        )


# Sizes vary from view to view, and each specialisation would be compiled anew.
@triton.jit(
    do_not_specialize=["views", "planes", "height", "width", "source_height", "source_width"]
)
def _similarity(
    unit,
    sources,
    warps,
    hypotheses,
    out,
    unit_gradient,
    source_gradient,
    views,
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
    pair, area = tl.program_id(1).to(tl.int64), height * width
    batch = pair // views
    pixel = tl.program_id(0) * BLOCK + tl.arange(0, BLOCK)
    live, channel = pixel < area, tl.arange(0, CHANNELS)[None, :]
    x, y, w = (pixel % width).to(tl.float32), (pixel // width).to(tl.float32), warps + pair * 12
    u0 = tl.load(w) * x + tl.load(w + 1) * y + tl.load(w + 2)
    v0 = tl.load(w + 4) * x + tl.load(w + 5) * y + tl.load(w + 6)
    z0 = tl.load(w + 8) * x + tl.load(w + 9) * y + tl.load(w + 10)
    du, dv, dz = tl.load(w + 3), tl.load(w + 7), tl.load(w + 11)
    here = (batch * area + pixel)[:, None] * CHANNELS + channel
    own = tl.load(unit + here, live[:, None], 0.0)
    own_gradient = tl.zeros((BLOCK, CHANNELS), tl.float32)
    plane = 0
    while plane < planes:  # Triton's interpreter cannot take `range` of an argument.
        disparity = tl.load(hypotheses + (batch * planes + plane) * area + pixel, live, 0.0)
        at = out + (pair * planes + plane) * area + pixel
        plane += 1
        z = tl.maximum(z0 + dz * disparity, 1e-6)
        u, v = (u0 + du * disparity) / z, (v0 + dv * disparity) / z
        seen = live & (z > 1e-6) & (u >= 0) & (v >= 0)
        seen = seen & (u < source_width - 1) & (v < source_height - 1)
        # Clamped, since Triton 3.6 fails to compile a `tl.where` on the coordinates.
        u, v = tl.minimum(tl.maximum(u, 0.0), 3e4), tl.minimum(tl.maximum(v, 0.0), 3e4)
        j, i = u.to(tl.int32), v.to(tl.int32)
        across, down, mask = (u - j)[:, None], (v - i)[:, None], seen[:, None]
        top = ((pair * source_height + i) * source_width + j)[:, None] * CHANNELS + channel
        low = top + source_width * CHANNELS
        a, b = (1 - down) * (1 - across), (1 - down) * across
        c, d = down * (1 - across), down * across
        value = a * tl.load(sources + top, mask, 0.0) + c * tl.load(sources + low, mask, 0.0)
        value += b * tl.load(sources + top + CHANNELS, mask, 0.0)
        value += d * tl.load(sources + low + CHANNELS, mask, 0.0)
        scale = tl.rsqrt(tl.sum(value * value, 1) + 1e-6)
        cosine = tl.sum(value * own, 1) * scale
        if BACKWARD:
            gradient = (tl.load(at, seen, 0.0) * scale)[:, None]
            own_gradient += gradient * value
            gradient = gradient * (own - (cosine * scale)[:, None] * value)
            tl.atomic_add(source_gradient + top, gradient * a, mask, sem="relaxed")
            tl.atomic_add(source_gradient + top + CHANNELS, gradient * b, mask, sem="relaxed")
            tl.atomic_add(source_gradient + low, gradient * c, mask, sem="relaxed")
            tl.atomic_add(source_gradient + low + CHANNELS, gradient * d, mask, sem="relaxed")
        else:
            tl.store(at, tl.where(seen, cosine, -2.0), live)
    if BACKWARD:
        tl.atomic_add(unit_gradient + here, own_gradient, live[:, None], sem="relaxed")


@triton.jit
def _weights(cosine):
    """Whether each sample is seen, and its weight in the soft maximum."""
    seen, sharp = (cosine > -1.5).to(tl.float32), (1 + cosine) / 2
    sharp *= sharp
    sharp *= sharp
    return seen, sharp * sharp * seen


@triton.jit
def _weighted_mean(weight, cosine):
    return tl.sum(weight * cosine, 0) / (tl.sum(weight, 0) + 1e-4)


@triton.jit(do_not_specialize=["views", "planes", "area"])
def _pool(cosines, out, views, planes, area, VIEWS: tl.constexpr, BLOCK: tl.constexpr):
    """One pass over the planes finds each source's best match, and the next one pools."""
    batch, view = tl.program_id(1).to(tl.int64), tl.arange(0, VIEWS)[:, None]
    pixel = tl.program_id(0) * BLOCK + tl.arange(0, BLOCK)
    live = pixel < area
    first = cosines + (batch * views + view) * planes * area + pixel[None, :]
    real = (view < views) & live[None, :]
    best = tl.zeros((VIEWS, BLOCK), tl.float32)
    plane = 0
    while plane < planes:
        best = tl.maximum(best, _weights(tl.load(first + plane * area, real, -2.0))[1])
        plane += 1
    plane = 0
    while plane < planes:
        cosine = tl.load(first + plane * area, real, -2.0)
        seen, sharp = _weights(cosine)
        at, way = out + (batch * 3 * planes + plane) * area + pixel, planes * area
        tl.store(at, _weighted_mean(seen, cosine), live)
        tl.store(at + way, _weighted_mean(sharp, cosine), live)
        tl.store(at + way + way, _weighted_mean(best * best * seen, cosine), live)
        plane += 1
