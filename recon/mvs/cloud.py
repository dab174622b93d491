"""A run folder's depth maps, filtered and fused into its cloud."""

import functools
import logging
from collections.abc import Iterator, Sequence
from itertools import chain

import numpy as np

from recon.background import read_ahead, write_behind
from recon.cluster import Cluster
from recon.errors import InputError, RunError
from recon.formats.clouds import Cloud
from recon.fusion.filtering import DepthView, confident_depth, consistent_depth
from recon.fusion.merging import CloudBuilder
from recon.fusion.settings import FusionSettings
from recon.mvs.run_folder import COMPLETED_MAPS, FusionRecord, RunFolder, RunRecord, ViewRecord
from recon.progress import Progress
from recon.runtime import reused_memory
from recon.scene.camera import Camera

CACHE_BYTES = 256 * 2**20
# Shares of all pixels, and of the confident ones, that pass both filters by chance alone.
MIN_SHARE, MIN_CONSISTENT = 0.002, 0.03
VIEWS_A_TASK = 4

Filtered = tuple[np.ndarray, Camera, int]  # What is kept, and how many pixels were confident.

log = logging.getLogger(__name__)


def fused_cloud(
    run: RunFolder,
    record: RunRecord,
    settings: FusionSettings,
    progress: Progress,
    cluster: Cluster | None = None,
) -> tuple[Cloud, FusionRecord]:
    """Also writes each view's mask. A cluster filters the views; they are merged here, in order."""
    _check_fusable(run, record, settings)
    if cluster:
        parts = [
            record.views[n : n + VIEWS_A_TASK] for n in range(0, len(record.views), VIEWS_A_TASK)
        ]
        task = functools.partial(_filter_part, RunFolder(run.path.absolute()), record, settings)
        filtered: Iterator[Filtered] = chain.from_iterable(cluster.map(task, parts))
    else:
        filtered = _filter(run, record, settings, record.views)
    builder = CloudBuilder(settings.max_depth_error)
    confident = consistent = 0
    progress("Fusion", 0, len(record.views))
    images = read_ahead(functools.partial(run.read_map, "images"), record.views)
    with reused_memory():
        for done, (depth, camera, count) in enumerate(filtered, 1):
            confident, consistent = confident + count, consistent + int(np.count_nonzero(depth > 0))
            builder.add(depth, next(images), camera)
            progress("Fusion", done, len(record.views))
    cloud = builder.cloud()
    pixels = sum(view.size[0] * view.size[1] for view in record.views)
    counts = FusionRecord(settings, pixels, confident, consistent, len(cloud))
    if consistent < max(MIN_SHARE * pixels, MIN_CONSISTENT * confident):
        raise RunError(_explain_empty(run, record, counts))
    return cloud, counts


def filtered_views(
    run: RunFolder,
    record: RunRecord,
    settings: FusionSettings,
    chosen: Sequence[ViewRecord] | None = None,
) -> Iterator[tuple[ViewRecord, DepthView, np.ndarray]]:
    """Each view, its depth after the probability filter, and its depth after both filters."""
    views = {view.id: view for view in record.views}
    most = max(len(view.neighbours) for view in record.views)
    largest = max(4 * view.size[0] * view.size[1] for view in record.views)
    kinds = COMPLETED_MAPS if record.completion else ("depth_est", "confidence")

    @functools.lru_cache(max(CACHE_BYTES // largest, most + 1))
    def confident(number: int) -> DepthView:
        view = views[number]
        depth, confidence = (run.read_map(kind, view) for kind in kinds)
        return DepthView(
            confident_depth(depth, confidence, settings.min_confidence), run.read_camera(view)
        )

    for view in chosen or record.views:
        own, *neighbours = map(confident, (view.id, *view.neighbours))
        yield view, own, consistent_depth(own, neighbours, settings)


def _filter(
    run: RunFolder, record: RunRecord, settings: FusionSettings, chosen: Sequence[ViewRecord]
) -> Iterator[Filtered]:
    with write_behind() as submit:
        for view, confident, depth in filtered_views(run, record, settings, chosen):
            passed = confident.depth > 0
            submit(run.write_mask, view, passed, depth > 0)
            yield depth, confident.camera, int(np.count_nonzero(passed))


def _filter_part(
    run: RunFolder, record: RunRecord, settings: FusionSettings, chosen: Sequence[ViewRecord]
) -> list[Filtered]:
    return list(_filter(run, record, settings, chosen))


def _check_fusable(run: RunFolder, record: RunRecord, settings: FusionSettings) -> None:
    if unfinished := [view.id for view in record.views if not run.is_done(view)]:
        raise InputError(
            f"{run.path} lacks the maps of {len(unfinished)} views, such as view {unfinished[0]}. "
            "Run the same `recon mvs` command again to finish them."
        )
    if (settings.min_views or 0) > max(len(view.neighbours) for view in record.views):
        log.warning(f"No view has {settings.min_views} neighbours, so all it has must agree.")


def _explain_empty(run: RunFolder, record: RunRecord, counts: FusionRecord) -> str:
    view = record.views[0]
    height, width = view.size
    across, down = (run.read_camera(view).intrinsics[:2, 2] + 0.5) / (width, height)
    if max(abs(across - 0.5), abs(down - 0.5)) > 0.1:
        cause = (
            f"The intrinsics do not seem to fit the image size: in {view.source} the principal "
            f"point is {across:.0%} of the way across and {down:.0%} down, not near the middle. "
            "Scale the intrinsics to the images."
        )
    elif record.settings.get("depth_range"):
        cause = "The range given to --depth-range may not hold the scene: leave it out."
    elif counts.settings != FusionSettings():
        cause = "The thresholds may be too strict: try `recon fuse` with the default ones."
    else:
        cause = (
            "The cameras do not seem to fit the images. Check that the poses run the right way "
            "and belong to these images, and that the intrinsics are for this image size. "
            "Blank or moving scenes fail too."
        )
    return (
        f"Almost nothing survived in {run.path}: {counts.confident / counts.pixels:.1%} of the "
        f"pixels were confident and {counts.consistent / counts.pixels:.2%} consistent. {cause}"
    )
