"""A cloud's surface: screened Poisson reconstruction, cut back to where there are points."""

import math

import numpy as np
from scipy.sparse import coo_matrix
from scipy.sparse.csgraph import connected_components
from scipy.spatial import KDTree

from recon.errors import RunError
from recon.exports.thinning import sample
from recon.formats.clouds import Cloud, load_open3d, quiet_open3d
from recon.formats.meshes import Mesh

MAX_SAMPLES = 400_000  # Time, memory and the number of triangles follow it.
POINTS_PER_SAMPLE = 4  # At most. A larger cloud is first cut down to this many.
NEIGHBOURS = 8
MIN_POINTS = 50
MAX_OCTREE_DEPTH = 14
FINEST_PERCENTILE = 15  # The octree's finest cells suit the samples this densely packed.
# How far a vertex may be from a sample, in radii of its neighbourhood; and the same in a pinhole.
REACH, GAP_REACH = 1, 2
MIN_TRIANGLES = 50  # Smaller pieces are noise, and smaller holes are pinholes.


def mesh_of(cloud: Cloud) -> Mesh:
    """`cloud` has colours, and normals that face the cameras."""
    if len(cloud) < MIN_POINTS:
        raise RunError(f"{len(cloud)} points are too few for a mesh. Give a smaller --spacing.")
    cloud = sample(cloud, POINTS_PER_SAMPLE * MAX_SAMPLES)
    # The solver works in single precision, so it gets the cloud at the origin and of unit size.
    origin = np.median(cloud.points, axis=0).astype(np.float64)
    size = float(np.ptp(cloud.points, axis=0).max())
    cloud = Cloud((cloud.points - origin) / size, cloud.colours, cloud.normals)
    samples, radii = _without_strays(_averaged(cloud))
    points, triangles = _poisson(samples, np.percentile(radii, FINEST_PERCENTILE))
    distances, nearest = _tree(samples.points).query(
        points, distance_upper_bound=GAP_REACH * radii.max(), workers=-1
    )
    triangles = _trimmed(triangles, distances / np.append(radii, 1)[nearest])
    if not len(triangles):
        raise RunError("The points form no surface to mesh. Look at the cloud with `recon view`.")
    used, triangles = np.unique(triangles, return_inverse=True)
    points, triangles = points[used], triangles.astype(np.int32).reshape(-1, 3)
    assert cloud.colours is not None and samples.normals is not None
    _, around = _tree(cloud.points).query(points, 4, workers=-1)
    colours = cloud.colours[around].mean(1).round().astype(np.uint8)
    normals = _vertex_normals(points, triangles, samples.normals[nearest[used]])
    return Mesh(Cloud(points * size + origin, colours, normals), triangles)


def _tree(points: np.ndarray) -> KDTree:
    return KDTree(points, balanced_tree=False, compact_nodes=False)


def _averaged(cloud: Cloud) -> Cloud:
    """At most MAX_SAMPLES points, evenly spread, each the mean of those that it stands for."""
    assert cloud.normals is not None
    step = math.ceil(len(cloud) / MAX_SAMPLES)
    if step == 1:
        return cloud
    tree = KDTree(cloud.points, leafsize=step, balanced_tree=False, compact_nodes=False)
    rows = tree.indices[::step]
    _, near = tree.query(cloud.points[rows], 2 * step, workers=-1)
    # The two sides of a thin object are not mixed.
    alike = np.einsum("nkc,nc->nk", cloud.normals[near], cloud.normals[rows]) >= 0
    weights = alike / alike.sum(1, keepdims=True)
    points, normals = (
        np.einsum("nk,nkc->nc", weights, values[near]) for values in (cloud.points, cloud.normals)
    )
    return Cloud(points, None, normals / np.linalg.norm(normals, axis=1, keepdims=True))


def _without_strays(cloud: Cloud) -> tuple[Cloud, np.ndarray]:
    """The points that lie among others, and the (N,) radii that hold their neighbours."""
    distances, near = _tree(cloud.points).query(cloud.points, NEIGHBOURS + 1, workers=-1)
    radii = distances[:, -1]
    # Density may differ fifty times between near and far objects, so only neighbours compare.
    usual = np.sort(radii[near], axis=1)[:, NEIGHBOURS // 4]
    rows = np.flatnonzero((radii <= 2 * usual) & (radii > 0))
    return cloud.take(rows), usual[rows]


def _poisson(samples: Cloud, finest_radius: float) -> tuple[np.ndarray, np.ndarray]:
    """(V, 3) vertices and (T, 3) triangles of a surface that also spans every gap."""
    open3d = load_open3d()
    assert samples.normals is not None
    cloud = open3d.geometry.PointCloud(open3d.utility.Vector3dVector(samples.points))
    cloud.normals = open3d.utility.Vector3dVector(samples.normals.astype(np.float64))
    cells = np.ptp(samples.points, axis=0).max() / finest_radius
    depth = int(np.clip(math.ceil(math.log2(1.1 * cells)), 5, MAX_OCTREE_DEPTH))
    with quiet_open3d():  # On one thread, the same cloud always gives the same mesh.
        mesh, _ = open3d.geometry.TriangleMesh.create_from_point_cloud_poisson(
            cloud, depth, scale=max(1.1, 2**depth / cells), n_threads=1
        )
    return np.array(mesh.vertices), np.array(mesh.triangles)


def _trimmed(triangles: np.ndarray, distances: np.ndarray) -> np.ndarray:
    """The triangles near samples, given each vertex's (V,) distance from one, in radii."""
    farthest = distances[triangles].max(1)
    kept = farthest < REACH
    gaps = np.flatnonzero(~kept)
    pinhole = _piece_sizes(triangles[gaps], len(distances)) < MIN_TRIANGLES
    kept[gaps] = pinhole & (farthest[gaps] < GAP_REACH)
    triangles = triangles[kept]
    return triangles[_piece_sizes(triangles, len(distances)) >= MIN_TRIANGLES]


def _piece_sizes(triangles: np.ndarray, vertex_count: int) -> np.ndarray:
    """(T,): the number of triangles that each is connected to."""
    edges = triangles[:, :2].ravel(), triangles[:, 1:].ravel()
    graph = coo_matrix((np.ones(len(edges[0]), bool), edges), (vertex_count, vertex_count))
    pieces = connected_components(graph, directed=False)[1][triangles[:, 0]]
    return np.bincount(pieces)[pieces]


def _vertex_normals(points: np.ndarray, triangles: np.ndarray, spare: np.ndarray) -> np.ndarray:
    """(V, 3), weighted by area; `spare` serves where a vertex's triangles have none."""
    a, b, c = points[triangles.T]
    faces = np.repeat(np.cross(b - a, c - a), 3, axis=0)
    sums = np.column_stack([np.bincount(triangles.ravel(), axis) for axis in faces.T])
    lengths = np.linalg.norm(sums, axis=1, keepdims=True)
    return np.divide(sums, lengths, out=spare.astype(float), where=lengths > 0).astype(np.float32)
