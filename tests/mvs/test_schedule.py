import torch

from recon.mvs.schedule import FeatureCache, matching_order
from recon.networks.pyramid import Pyramid


def simulate(sources, max_bytes):
    """How many times features of 12 bytes are computed, and the most bytes held between steps."""
    steps = [(view, *sources[view]) for view in matching_order(sources)]
    assert sorted(step[0] for step in steps) == sorted(sources)
    cache, computed, peak = FeatureCache(steps, max_bytes), 0, 0
    for step in steps:
        for image in set(step) - cache.held.keys():
            cache.held[image], computed = Pyramid([torch.zeros(2)], [torch.zeros(1)]), computed + 1
        assert cache.held[step[0]].context
        cache.finish_step(step)
        peak = max(peak, sum(features.nbytes for features in cache.held.values()))
    assert not cache.held
    return computed, peak


def shuffled_ring(count):
    names = [7 * place % count for place in range(count)]
    return {names[n]: [names[(n + k) % count] for k in (1, -1, 2, -2)] for n in range(count)}


def test_features_are_computed_once_in_little_memory_however_views_are_numbered():
    computed, peak = simulate(shuffled_ring(200), max_bytes=10**6)
    assert computed == 200 and peak <= 6 * 12


def test_the_cache_keeps_to_its_size():
    computed, peak = simulate(shuffled_ring(50), max_bytes=30)
    assert computed > 50 and peak <= 30
