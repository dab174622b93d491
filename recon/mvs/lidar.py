"""A user's scan as each view of a scene sees it."""

import logging
from collections.abc import Callable, Sequence
from pathlib import Path

import numpy as np

from recon.completion.checks import measurements
from recon.completion.projection import project_scan
from recon.completion.resampling import resize_sparse
from recon.completion.visibility import Sighting, sight_scan, without_hidden_points
from recon.errors import InputError
from recon.formats.depth_maps import DEPTH_SUFFIXES, read_depth, read_stored_depth
from recon.formats.pairing import files_in, pair_files
from recon.formats.scans import read_scan
from recon.mvs.run_folder import ViewRecord
from recon.scene.camera import Camera
from recon.scene.scene import Scene

log = logging.getLogger(__name__)

Lidar = Callable[[ViewRecord, Camera], Sighting]
"""From a view and its working camera to the scan as that camera sees it."""

SAMPLE = 100_000  # Points that are tried against the cameras before the work starts.
FRAME_REMEDY = "Give it in the cameras' frame and units; for PNG maps, set --lidar-scale."


def open_lidar(path: Path, scale: float, scene: Scene, views: Sequence[ViewRecord]) -> Lidar:
    """`path` is one cloud in the scene's frame, or a folder of sparse maps; it is checked now."""
    if not path.is_dir():
        points = read_scan(path)
        sample = points[:: len(points) // SAMPLE + 1]
        cameras = (scene.views[view.id].camera.resized(view.size) for view in views)
        seen = (project_scan(sample, camera) for camera in cameras)
        _require_points_in_range(path, any(map(_in_range, seen, views)))
        return lambda _, camera: sight_scan(points, camera)

    files, in_range = _files_by_view(path, views), False
    for view in views:
        if file := files.get(view.id):
            sparse = read_stored_depth(file, scale)
            height, width = scene.views[view.id].camera.size
            if abs(sparse.shape[1] * height / (sparse.shape[0] * width) - 1) > 0.01:
                raise InputError(
                    f"{file} is {sparse.shape[1]}×{sparse.shape[0]}, but {view.source} is "
                    f"{width}×{height}. A map must cover the whole image, at any size."
                )
            in_range |= bool(sparse.any()) and _in_range(measurements(sparse, file), view)
    _require_points_in_range(path, in_range)

    def read(view: ViewRecord, camera: Camera) -> Sighting:
        sparse: np.ndarray = np.zeros(camera.size, np.float32)
        if view.id in files:
            sparse = resize_sparse(read_depth(files[view.id], scale), camera.size)
        return Sighting(sparse, without_hidden_points(sparse, camera))

    return read


def _files_by_view(folder: Path, views: Sequence[ViewRecord]) -> dict[int, Path]:
    """Maps are named like their photographs or else, like a run's own, by view number."""
    maps = files_in(folder, DEPTH_SUFFIXES)
    by_image = {Path(view.source): view.id for view in views}
    by_number = {Path(f"{view.id:08d}"): view.id for view in views}
    for numbers in (by_image, by_number):
        pairing = pair_files(list(numbers), maps)
        if pairing.pairs:
            if pairing.only_first:
                log.warning(f"{folder} has no map for {len(pairing.only_first)} of the views.")
            return {numbers[name]: file for name, file in pairing.pairs}
    raise InputError(
        f"No map in {folder} is named like a photograph, such as {Path(views[0].source).name}. "
        "Give each its photograph's name, or its view's number in eight digits."
    )


def _in_range(sparse: np.ndarray, view: ViewRecord) -> bool:
    near, far = view.depth_range
    return bool(((sparse > near) & (sparse < far)).any())


def _require_points_in_range(path: Path, found: bool) -> None:
    if not found:
        raise InputError(
            f"No point of {path} is in view of a camera and within its depth range. {FRAME_REMEDY}"
        )
