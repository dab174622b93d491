"""Fusion's compiled kernels against their twins."""

import numpy as np
import pytest
import torch

from recon.kernels import consistency, coverage, normals
from tests.generated import wall_view


def damaged(depth, rng):
    """Noise of about the size of the thresholds, and holes."""
    noisy = depth * (1 + 0.01 * rng.standard_normal(depth.shape))
    return (noisy * (rng.random(depth.shape) > 0.15)).astype(np.float32)


def tensors(*arrays):
    return [torch.tensor(array, dtype=torch.float) for array in arrays]


@pytest.mark.parametrize("seed", range(3))
def test_agreement(seed):
    rng = np.random.default_rng(seed)
    sizes = (48, 64), (48, 64), (70, 40), (20, 30)
    views = [wall_view(rng.normal((0, 0, -3), 0.6), size) for size in sizes]
    depth, *others = (damaged(depth, rng) for depth, _ in views)
    own, *cameras = (camera for _, camera in views)
    there = np.stack([own.transfer_to(camera) for camera in cameras])
    back = np.stack([camera.transfer_to(own) for camera in cameras])
    votes, mean = consistency.agreement(depth, others, there, back, 0.3, 0.01)
    expected_votes, expected_mean = consistency.agreement_twin(
        *tensors(depth), tensors(*others), *tensors(there, back), 0.3, 0.01
    )
    same = votes == expected_votes.numpy()
    assert same.mean() > 0.999 and len(np.unique(votes)) >= 3
    np.testing.assert_allclose(mean[same], expected_mean[same], atol=1e-4)


@pytest.mark.parametrize("seed", range(3))
def test_coverage(seed):
    rng = np.random.default_rng(seed)
    depth, camera = wall_view((0.5, 0.2, -3))
    points = (rng.standard_normal((900, 3)) * (1, 1, 0.03)).astype(np.float32)
    facing = rng.standard_normal((900, 3)).astype(np.float32)
    matrix, covered = camera.projection[:3, :3], np.zeros(depth.shape, bool)
    coverage.mark_covered(points, facing, matrix, -camera.centre, depth, 0.01, covered)
    expected = coverage.covered_twin(*tensors(points, facing, matrix, -camera.centre, depth), 0.01)
    assert covered.sum() > 100 and (covered != expected.numpy()).sum() <= 1


def test_slopes():
    depth = damaged(wall_view((1, 0.5, -3))[0], np.random.default_rng(0))
    y, x = np.divmod(np.flatnonzero(depth), depth.shape[1])
    slopes = normals.depth_slopes(depth, x, y, 0.01)
    expected = normals.slopes_twin(*map(torch.from_numpy, (depth, x, y)), 0.01)
    assert np.mean(abs(slopes - expected.numpy()) < 1e-5) > 0.999
