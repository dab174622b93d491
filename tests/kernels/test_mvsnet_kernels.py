import pytest
import torch
import torch.nn.functional as F

from recon.kernels import volumes
from recon.kernels.variance import variance, variance_twin


@pytest.fixture(autouse=True)
def seeded_inference():
    torch.manual_seed(0)
    with torch.inference_mode():
        yield


@pytest.mark.parametrize(("channels", "views"), [(8, 1), (16, 2), (32, 4)])
def test_variance_matches_its_twin(channels, views):
    reference = torch.randn(1, channels, 9, 13)
    sources = [torch.randn(1, channels, 7 + view, 15 - view) for view in range(views)]
    warps = torch.eye(3, 4) + torch.randn(1, views, 3, 4) * torch.tensor([0.02, 0.02, 0.3, 1])
    hypotheses = torch.randn(1, 5, 9, 13)
    hypotheses[0, 0, 0, :2] = torch.tensor([torch.inf, -torch.inf])  # A plane at depth 0.
    arguments = reference, sources, warps, hypotheses
    torch.testing.assert_close(variance(*arguments), variance_twin(*arguments), atol=2e-4, rtol=0)


@pytest.mark.parametrize("cost", [variance, variance_twin])
def test_variance_counts_the_reference_and_fades_out_at_the_edge(cost):
    ones = torch.ones(1, 8, 2, 4)
    rectified = torch.tensor([[[[1.0, 0, 0, -1], [0, 1, 0, 0], [0, 0, 1, 0]]]])
    row = cost(ones, [3 * ones], rectified, torch.full((1, 1, 2, 4), 1.5))[0, 0, 0, 0]
    # The source shows 0, 1.5, 3 and 3, and the variance of two values is their half gap squared.
    torch.testing.assert_close(row, torch.tensor([0.25, 0.0625, 1, 1]))


@pytest.mark.parametrize(("size", "outputs"), [((1, 1, 1), 8), ((2, 3, 8), 16), ((3, 2, 11), 32)])
def test_transposed_convolution_matches_its_twin(size, outputs):
    x, skip = torch.randn(1, 2 * outputs, *size), torch.randn(1, outputs, *(2 * n for n in size))
    filters = torch.randn(2 * outputs, outputs, 3, 3, 3) / 10, torch.randn(outputs)
    expected = volumes.add_transposed_twin(skip, x, *filters)
    torch.testing.assert_close(volumes.add_transposed(skip, x, *filters), expected)


@pytest.mark.parametrize("size", [(1, 1, 1), (4, 5, 11)])
def test_single_filter_matches_its_twin(size):
    x, weight = torch.randn(1, 8, *size), torch.randn(1, 8, 3, 3, 3) / 10
    expected = volumes.convolve_to_one_twin(x, weight)
    torch.testing.assert_close(volumes.convolve_to_one(x, weight), expected)


def test_halving_convolution_is_torchs():
    x, weight, bias = torch.randn(1, 8, 4, 6, 8), torch.randn(16, 8, 3, 3, 3) / 10, torch.randn(16)
    expected = F.conv3d(x, weight, bias, 2, 1).relu()
    torch.testing.assert_close(volumes.convolve_halving(x, weight, bias), expected)
