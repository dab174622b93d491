"""The compiled forms of the layers that networks share, against their twins."""

import pytest
import torch
from torch import nn
from torch.testing import assert_close

from recon.kernels.convolution import convolve, convolve_twin
from recon.kernels.enlarge import add_doubled, add_doubled_twin
from recon.kernels.normalise import normalise, normalise_twin
from recon.networks.layers import Chain, Conv3d, Pointwise, Residual


@pytest.fixture(autouse=True)
def seeded_inference():
    torch.manual_seed(0)
    with torch.no_grad():
        yield


@pytest.mark.parametrize("size", [(1, 1), (5, 9), (13, 70), (33, 18), (1, 4, 4), (19, 11, 14)])
@pytest.mark.parametrize(("inputs", "outputs"), [(3, 8), (16, 24), (20, 40)])
@pytest.mark.parametrize("relu", [False, True])
def test_convolution(size, inputs, outputs, relu):
    x = torch.randn(1, inputs, *size)
    weight, bias = torch.randn(outputs, inputs, *[3] * len(size)) / 10, torch.randn(outputs)
    for shortcut in (None, torch.randn(1, outputs, *size)):
        arguments = x, weight, bias, relu, shortcut
        assert_close(convolve(*arguments), convolve_twin(*arguments), atol=2e-4, rtol=0)


@pytest.mark.parametrize("size", [(1, 1), (3, 7), (16, 10)])
def test_add_doubled(size):
    skip, coarse = torch.randn(1, 24, 2 * size[0], 2 * size[1]), torch.randn(1, 24, *size)
    assert_close(add_doubled(skip, coarse), add_doubled_twin(skip, coarse))


@pytest.mark.parametrize("size", [(4, 4), (32, 64), (44, 20)])
def test_normalise(size):
    image = torch.rand(1, 3, *size)
    assert_close(normalise(image), normalise_twin(image))


@pytest.mark.parametrize("outputs", [2, 8, 40])
def test_pointwise(outputs):
    layer, x = Pointwise(13, outputs), torch.randn(1, 13, 5, 7)
    assert_close(layer(x), nn.Conv2d.forward(layer, x))


def test_chain_equals_sequential():
    layers = [Conv3d(3, 8, 3, 1, 1), nn.ReLU(), Residual(8, True, 2), Conv3d(8, 16, 2, 2)]
    layers += [nn.ReLU(), Conv3d(16, 8, 3, 1, 1), nn.Tanh(), Conv3d(8, 3, 3, 1, 1), nn.ReLU()]
    x = torch.randn(1, 3, 6, 8, 10)
    with torch.enable_grad():
        expected = nn.Sequential(*layers)(x)
    assert_close(Chain(*layers)(x), expected)
