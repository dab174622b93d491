"""The Triton sweep against its twin."""

import pytest
import torch
from torch.testing import assert_close

from recon.kernels.sweep import sweep, sweep_twin
from tests.kernels.test_cascade_kernels import sweep_arguments

SIZES = [[(9, 14)] * 3, [(9, 14), (12, 7)]]


def arguments_on(device, channels, sizes, dtype=torch.float32):
    reference, sources, warps, hypotheses = sweep_arguments(channels, sizes, batch=2)
    reference, *sources = (x.to(device, dtype).requires_grad_() for x in (reference, *sources))
    return reference, sources, warps.to(device), hypotheses.to(device)


def assert_same_with_gradients(found, expected, features, tolerance):
    assert_close(found, expected, atol=2e-4, rtol=0)
    upstream = torch.randn_like(expected)
    gradients = (torch.autograd.grad(x, features, upstream) for x in (found, expected))
    assert_close(*gradients, atol=tolerance, rtol=tolerance)


@pytest.mark.parametrize("channels", [12, 32])
@pytest.mark.parametrize("sizes", SIZES)
def test_costs_and_gradients(triton_device, channels, sizes):
    arguments = reference, sources, *_ = arguments_on(triton_device, channels, sizes)
    costs = sweep(*arguments), sweep_twin(*arguments)
    assert_same_with_gradients(*costs, [reference, *sources], 2e-3)


@pytest.mark.parametrize("sizes", SIZES)
@torch.no_grad()
def test_inference_from_half_precision(triton_device, sizes):
    arguments = arguments_on(triton_device, 16, sizes, torch.float16)
    assert_close(sweep(*arguments), sweep_twin(*arguments), atol=2e-4, rtol=0)


def test_compiles_whole_from_slices_of_a_batch(triton_device):
    *_, warps, hypotheses = arguments_on(triton_device, 16, SIZES[0])
    features = torch.randn(2, 4, 9, 14, 16, device=triton_device, requires_grad=True)

    def costs(function):
        reference, *sources = features.half().movedim(-1, 2).unbind(1)
        return function(reference, sources, warps, hypotheses)

    compiled = torch.compile(costs, fullgraph=True, backend="aot_eager")
    assert_same_with_gradients(compiled(sweep), costs(sweep_twin), features, 1e-2)
