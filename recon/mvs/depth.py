"""Depth and probability maps for the views of a scene."""

import functools
import hashlib
from collections.abc import Generator, Mapping, Sequence
from contextlib import chdir, closing
from pathlib import Path

import numpy as np

from recon.background import write_behind
from recon.cluster import Cluster
from recon.errors import InputError, RunError
from recon.formats.files import read_bytes
from recon.formats.images import resize_image
from recon.mvs.blank import usable_confidence
from recon.mvs.matching import Matched, Search, match_views
from recon.mvs.models.base import DepthModel
from recon.mvs.models.loading import load_model
from recon.mvs.run_folder import RunFolder, ViewRecord
from recon.mvs.schedule import matching_order
from recon.mvs.settings import MvsSettings
from recon.progress import Progress, silent
from recon.runtime import inference
from recon.scene.camera import Camera
from recon.scene.scene import Scene, View

MAX_WORKING_MEGAPIXELS = 64
METHOD_REVISION = 1  # Raise it when the same input comes to give other maps.
PREVIEW_SIZE = 256
VIEWS_A_TASK = 16


def check_working_size(scene: Scene, max_size: int) -> None:
    for view in scene.views.values():
        height, width = view.camera.limited_to(max_size).size
        if height * width > MAX_WORKING_MEGAPIXELS * 1e6:
            raise InputError(
                f"{view.image} would be worked on at {width}×{height}, over the limit of "
                f"{MAX_WORKING_MEGAPIXELS} megapixels. Lower --max-size."
            )


def plan_views(scene: Scene, model: DepthModel, settings: MvsSettings) -> list[ViewRecord]:
    """The records of a surveyed scene's views."""
    cameras = {n: model.working_camera(v.camera, settings.max_size) for n, v in scene.views.items()}
    hashes = {number: _view_hash(view, cameras[number]) for number, view in scene.views.items()}
    network = model.weights.sha256, model.name, settings.stages, settings.save_stages
    records = []
    for number, view in scene.views.items():
        assert view.depth_range is not None
        near, far = map(float, view.depth_range)
        sources = view.sources[: settings.sources]
        inputs = [hashes[other] for other in (number, *sources)]
        stamp = hashlib.sha256(repr((METHOD_REVISION, network, inputs, near, far)).encode())
        source, size = str(view.image.absolute()), cameras[number].size
        records.append(
            ViewRecord(
                number, source, size, (near, far), view.neighbours, stamp.hexdigest(), sources
            )
        )
    return records


def write_depth_maps(
    scene: Scene,
    views: Sequence[ViewRecord],
    model: DepthModel,
    settings: MvsSettings,
    run: RunFolder,
    progress: Progress,
    cluster: Cluster | None = None,
) -> None:
    """Compute those of `views` that `run` lacks."""
    missing = {view.id: view for view in views if not run.is_done(view)}
    if cluster:
        # Views that share sources go to one worker, so that it computes their features once.
        order = matching_order({n: view.matched_with for n, view in missing.items()})
        count = max(cluster.workers, len(order) // VIEWS_A_TASK)
        parts = [[missing[n] for n in part] for part in np.array_split(order, count) if len(part)]
        task = functools.partial(
            _write_part, Path.cwd(), scene, model.weights.sha256, settings, run
        )
        counts = cluster.map(task, parts, uses_network=True)
    else:
        counts = _write_views(scene, missing, model, settings, run)
    done = len(views) - len(missing)
    progress("Depth maps", done, len(views))
    with closing(counts):
        for count in counts:
            done += count
            progress("Depth maps", done, len(views))


def _write_part(
    folder: Path,
    scene: Scene,
    weights_hash: str,
    settings: MvsSettings,
    run: RunFolder,
    views: Sequence[ViewRecord],
) -> int:
    """A worker's share. Paths are relative to `folder`; a second try keeps what the first did."""
    with chdir(folder):
        model = load_model(settings)
        if model.weights.sha256 != weights_hash:
            raise RunError(f"A worker has other weights in {model.weights.path}. Update it.")
        write_depth_maps(scene, views, model, settings, run, silent)
    return len(views)


def _write_views(
    scene: Scene,
    missing: Mapping[int, ViewRecord],
    model: DepthModel,
    settings: MvsSettings,
    run: RunFolder,
) -> Generator[int, None, None]:
    """Yields 1 after each view."""
    searches = [Search(view.id, view.matched_with, *view.depth_range) for view in missing.values()]

    def write(matched: Matched) -> None:
        number, camera, image, (depth, _, stages) = matched
        maps = {"depth_est": depth, "confidence": usable_confidence(scene.views[number], matched)}
        if settings.save_stages:
            maps |= {f"depth_stages/{stage}": values for stage, values in enumerate(stages, 1)}
        small = camera.limited_to(PREVIEW_SIZE).size
        previews = np.stack([resize_image(values, small) for values in stages])
        run.write_view(missing[number], camera, image, maps, previews)

    with inference(), write_behind() as submit:
        for matched in match_views(scene.views, searches, model, settings.max_size):
            submit(write, matched)
            yield 1


def _view_hash(view: View, camera: Camera) -> str:
    digest = hashlib.sha256(read_bytes(view.image))
    digest.update(read_bytes(view.mask) if view.mask else b"")
    digest.update(np.r_[camera.intrinsics.ravel(), camera.extrinsics.ravel(), camera.size].data)
    digest.update(repr(view.lens).encode())
    return digest.hexdigest()
