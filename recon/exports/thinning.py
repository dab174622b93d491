"""Fewer points of a cloud: by the distance between them, or by their number."""

import numpy as np

from recon.errors import InputError
from recon.formats.clouds import Cloud


def thin(cloud: Cloud, spacing: float | None) -> Cloud:
    """Points of `cloud` that are over `spacing` apart, with all the others within it of one."""
    if spacing is None:
        return cloud
    from recon.kernels.point_tree import PointTree  # No other export needs numba.

    extent = np.ptp(cloud.points, axis=0).max()
    if spacing >= extent:
        raise InputError(
            f"--spacing is {spacing:g}, but the whole cloud is only {extent:.3g} across. "
            f"Give it in the scene's units, such as {extent / 500:.1g}."
        )
    tree = PointTree(cloud.points)
    ranks = np.random.default_rng(0).permutation(len(cloud)).astype(np.uint32)
    _, rows = tree.nearest(tree.thinned(spacing, ranks[tree.order]))
    return cloud.take(np.sort(tree.order[rows]))


def sample(cloud: Cloud, count: int) -> Cloud:
    """At most `count` points, as dense as the cloud is from place to place."""
    if len(cloud) <= count:
        return cloud
    # One at random from each run of points: a fixed step would draw stripes.
    ends = np.linspace(0, len(cloud), count + 1).astype(np.int64)
    return cloud.take(np.random.default_rng(0).integers(ends[:-1], ends[1:]))
