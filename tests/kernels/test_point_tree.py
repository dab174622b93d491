import math

import numpy as np
import pytest
import torch
from scipy.spatial import KDTree

from recon.kernels.point_tree import PointTree, nearest_plainly, thinned_plainly

CLOUDS = {
    "one point": lambda rng: rng.random((1, 3)),
    "slab": lambda rng: rng.random((2500, 3)) * [3, 3, 0.3],
    "copies": lambda rng: np.repeat(rng.random((5, 3)), 300, 0),
    "far strays": lambda rng: rng.normal(size=(1500, 3)) * 10 ** rng.uniform(-3, 9, (1500, 1)),
    "map coordinates": lambda rng: rng.random((1500, 3)) + np.array([5e5, 6e6, 100]),
    "points at the radius": lambda rng: rng.integers(0, 9, (1500, 3)) / 4,
}


@pytest.fixture(params=CLOUDS)
def points(request):
    return CLOUDS[request.param](np.random.default_rng(0))


def test_the_tree_reorders_a_copy(points):
    given = points.copy()
    tree = PointTree(given)
    assert np.array_equal(given, points)
    assert np.array_equal(tree.points, points[tree.order])
    assert np.array_equal(np.sort(tree.order), np.arange(len(points)))


@pytest.mark.parametrize("reach", [math.inf, 0.3])
def test_nearest_matches_its_twin(points, reach):
    rng = np.random.default_rng(1)
    queries = rng.choice(points, 1100) + rng.normal(0, 0.4, (1100, 3))
    tree = PointTree(points)
    distances, rows = tree.nearest(queries, reach)
    expected, _ = nearest_plainly(torch.tensor(points), torch.tensor(queries), reach)
    np.testing.assert_allclose(distances, expected, rtol=1e-12)
    found = np.isfinite(distances)
    assert np.array_equal(rows >= 0, found)
    to_rows = np.linalg.norm(tree.points[rows] - queries, axis=1)
    np.testing.assert_allclose(to_rows[found], distances[found], rtol=1e-12)


def test_thinning_matches_its_twin(points):
    tree = PointTree(points)
    ranks = np.random.default_rng(2).permutation(len(points))
    expected = thinned_plainly(torch.tensor(tree.points), 0.25, torch.tensor(ranks))
    assert np.array_equal(tree.thinned(0.25, ranks.astype(np.uint32)), expected)


def test_a_cloud_that_fills_every_lane_is_thinned_and_covered():
    rng = np.random.default_rng(3)
    tree = PointTree(rng.random((300_000, 3)) * [30, 30, 0.1])
    kept = tree.thinned(0.2, rng.permutation(300_000).astype(np.uint32))
    assert not KDTree(kept).query_pairs(0.2)
    assert PointTree(kept).nearest(tree.points)[0].max() <= 0.2
