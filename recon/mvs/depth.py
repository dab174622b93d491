"""Depth and probability maps for the views of a scene."""

import hashlib
from collections.abc import Iterator, Sequence

import numpy as np

from recon.background import read_ahead, write_behind
from recon.errors import InputError
from recon.formats.files import read_bytes
from recon.formats.images import read_image, resize_image
from recon.mvs.blank import blank_areas
from recon.mvs.models.base import DepthMaps, DepthModel, Described
from recon.mvs.run_folder import RunFolder, ViewRecord
from recon.mvs.schedule import FeatureCache, matching_order
from recon.mvs.settings import MvsSettings
from recon.progress import Progress
from recon.runtime import inference
from recon.scene.camera import Camera
from recon.scene.scene import Scene, View

MAX_WORKING_MEGAPIXELS = 8
METHOD_REVISION = 1  # Raise it when the same input comes to give other maps.


def plan_views(scene: Scene, model: DepthModel, settings: MvsSettings) -> list[ViewRecord]:
    cameras = _working_cameras(scene, model, settings)
    for number, camera in cameras.items():
        if camera.size[0] * camera.size[1] > MAX_WORKING_MEGAPIXELS * 1e6:
            raise InputError(
                f"{scene.views[number].image} would be worked on at over "
                f"{MAX_WORKING_MEGAPIXELS} megapixels. Lower --max-size."
            )
    hashes = {number: _view_hash(view, cameras[number]) for number, view in scene.views.items()}
    method = METHOD_REVISION, model.weights.sha256, settings.stages, settings.save_stages
    records = []
    for number, view in scene.views.items():
        assert view.depth_range is not None
        near, far = map(float, view.depth_range)
        inputs = [hashes[other] for other in (number, *view.neighbours[: settings.sources])]
        stamp = hashlib.sha256(repr((method, inputs, near, far)).encode()).hexdigest()
        source, size = str(view.image.absolute()), cameras[number].size
        records.append(ViewRecord(number, source, size, (near, far), view.neighbours, stamp))
    return records


def write_depth_maps(
    scene: Scene,
    views: Sequence[ViewRecord],
    model: DepthModel,
    settings: MvsSettings,
    run: RunFolder,
    progress: Progress,
) -> None:
    """Compute those of `views` that `run` lacks."""
    missing = [view for view in views if not run.is_done(view)]
    cameras = _working_cameras(scene, model, settings)
    done = len(views) - len(missing)
    progress("Depth maps", done, len(views))
    with inference(), write_behind() as submit:
        for view, image, maps in _estimate(scene, missing, cameras, model, settings.sources):
            submit(_write, run, view, cameras[view.id], image, maps)
            done += 1
            progress("Depth maps", done, len(views))


def _write(
    run: RunFolder, view: ViewRecord, camera: Camera, image: np.ndarray, maps: DepthMaps
) -> None:
    confidence = maps.confidence * ~blank_areas(image, maps.confidence)
    stages = {f"depth_stages/{number}": depth for number, depth in enumerate(maps.stages, 1)}
    files = {"depth_est": maps.depth, "confidence": confidence, **stages}
    run.write_view(view, camera, image, files)


def _estimate(
    scene: Scene,
    views: Sequence[ViewRecord],
    cameras: dict[int, Camera],
    model: DepthModel,
    source_count: int,
) -> Iterator[tuple[ViewRecord, np.ndarray, DepthMaps]]:
    """Each view with its working image and its maps, in the order that suits the cache."""

    def read(number: int) -> np.ndarray:
        return resize_image(read_image(scene.views[number].image), cameras[number].size)

    records = {view.id: view for view in views}
    sources = {view.id: view.neighbours[:source_count] for view in views}
    steps = [(number, *sources[number]) for number in matching_order(sources)]
    cache = FeatureCache(steps)
    first_uses = list(dict.fromkeys(number for step in steps for number in step))
    decoded, unread = read_ahead(read, first_uses), set(first_uses)
    awaiting_turn = {}  # A reference's image is written with its maps.
    for step in steps:
        for number in step:
            if number not in cache.held:
                image = next(decoded) if number in unread else read(number)
                unread.discard(number)
                cache.held[number] = model.describe(image)
                if number in cache.references_to_come:
                    awaiting_turn[number] = image
        reference, *others = (Described(cache.held[number], cameras[number]) for number in step)
        view = records[step[0]]
        maps = model.match(reference, others, *view.depth_range)
        del reference, others
        yield view, awaiting_turn.pop(view.id), maps
        cache.finish_step(step)
        awaiting_turn = {n: image for n, image in awaiting_turn.items() if n in cache.held}


def _working_cameras(scene: Scene, model: DepthModel, settings: MvsSettings) -> dict[int, Camera]:
    return {
        number: model.working_camera(view.camera, settings.max_size)
        for number, view in scene.views.items()
    }


def _view_hash(view: View, camera: Camera) -> str:
    digest = hashlib.sha256(read_bytes(view.image))
    digest.update(np.r_[camera.intrinsics.ravel(), camera.extrinsics.ravel(), camera.size].data)
    return digest.hexdigest()
