"""Finding the points of a projected scan that lie behind the surfaces which others sample."""

import cv2
import numpy as np

from recon.scene.camera import Camera

# A point stands for its surface as far as twice the distance to its eighth neighbour.
NEIGHBOURS, REACH = 8, 2
STRAY = 1.25
RADII = (2, 4, 8, 16, 32, 64, 128)  # Pixels.
MAX_OCCLUDERS = 100_000
# To hide a point, another is nearer by this share, and by STEEPNESS times their distance apart.
CLEARANCE, STEEPNESS = 0.03, 1.0


def without_hidden_points(sparse: np.ndarray, camera: Camera) -> np.ndarray:
    """`sparse`, (H, W), less the points that have nearer ones in all four quadrants around them.

    That never holds within a plane, however slanted, nor just outside an object's outline.
    """
    from scipy.spatial import KDTree  # Slow to import.

    y, x = np.nonzero(sparse)
    if len(y) <= NEIGHBOURS:
        return sparse
    depth, focal = sparse[y, x], camera.intrinsics[0, 0]
    chosen = np.random.default_rng(0).permutation(len(y))[:MAX_OCCLUDERS]
    chosen.sort()
    rows, columns, depths = y[chosen], x[chosen], depth[chosen]
    points = camera.unproject(columns, rows, depths)
    tree = KDTree(points, balanced_tree=False)
    apart = tree.query(points, [NEIGHBOURS + 1], workers=-1)[0][:, 0]
    # Stray points, as in foliage, stand for no more than others do, in space or in the image.
    usual = np.maximum(np.median(apart), np.median(apart / depths) * depths)
    reach = REACH * np.minimum(apart, STRAY * usual) * focal / depths
    group = np.searchsorted(np.sqrt(2) * np.array(RADII[:-1]), reach)
    cover = np.full((4, len(y)), np.inf, np.float32)
    for index in np.unique(group):
        radius, members = RADII[index], group == index
        layer: np.ndarray = np.full(np.add(sparse.shape, radius), np.inf, np.float32)
        layer[rows[members] + radius, columns[members] + radius] = depths[members]
        layer = cv2.erode(layer, np.ones((radius + 1,) * 2, np.uint8), anchor=(0, 0))
        quadrants = np.array([layer[y + i, x + j] for i in (0, radius) for j in (0, radius)])
        with np.errstate(over="ignore"):  # OpenCV puts the largest float beyond the border.
            np.minimum(cover, quadrants * (1 + CLEARANCE + STEEPNESS * radius / focal), out=cover)
    hidden = depth > cover.max(0)
    visible = sparse.copy()
    visible[y[hidden], x[hidden]] = 0
    return visible
