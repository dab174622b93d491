"""A run folder's depth maps, filtered and fused into its cloud."""

import functools
import logging
from collections.abc import Iterator

import numpy as np

from recon.background import read_ahead
from recon.errors import InputError, RunError
from recon.formats.clouds import write_cloud
from recon.fusion.filtering import DepthView, confident_depth, consistent_depth
from recon.fusion.merging import CloudBuilder
from recon.fusion.settings import FusionSettings
from recon.mvs.run_folder import COMPLETED_MAPS, FusionRecord, RunFolder, RunRecord, ViewRecord
from recon.progress import Progress
from recon.runtime import reused_memory

CACHE_BYTES = 256 * 2**20
MIN_SHARE = 0.005  # Fewer pixels than this pass by chance alone.

log = logging.getLogger(__name__)


def write_fused_cloud(
    run: RunFolder, record: RunRecord, settings: FusionSettings, progress: Progress
) -> FusionRecord:
    builder = CloudBuilder(settings.max_depth_error)
    confident = consistent = 0
    progress("Fusion", 0, len(record.views))
    images = read_ahead(functools.partial(run.read_map, "images"), record.views)
    with reused_memory():
        for done, (_, view, depth) in enumerate(filtered_views(run, record, settings), 1):
            confident += int(np.count_nonzero(view.depth > 0))
            consistent += int(np.count_nonzero(depth > 0))
            builder.add(depth, next(images), view.camera)
            progress("Fusion", done, len(record.views))
    cloud = builder.cloud()
    del builder
    pixels = sum(view.size[0] * view.size[1] for view in record.views)
    counts = FusionRecord(settings, pixels, confident, consistent, len(cloud))
    if consistent < MIN_SHARE * pixels:
        raise RunError(_explain_empty(run, record, counts))
    write_cloud(run.cloud_path, cloud)
    return counts


def filtered_views(
    run: RunFolder, record: RunRecord, settings: FusionSettings
) -> Iterator[tuple[ViewRecord, DepthView, np.ndarray]]:
    """Each view, its depth after the probability filter, and its depth after both filters."""
    views = {view.id: view for view in record.views}
    if unfinished := [view.id for view in record.views if not run.is_done(view)]:
        raise InputError(
            f"{run.path} lacks the maps of {len(unfinished)} views, such as view {unfinished[0]}. "
            "Run the same `recon mvs` command again to finish them."
        )
    most = max(len(view.neighbours) for view in record.views)
    if (settings.min_views or 0) > most:
        log.warning(f"No view has {settings.min_views} neighbours, so all it has must agree.")
    largest = max(4 * view.size[0] * view.size[1] for view in record.views)
    kinds = COMPLETED_MAPS if record.completion else ("depth_est", "confidence")

    @functools.lru_cache(max(CACHE_BYTES // largest, most + 1))
    def confident(number: int) -> DepthView:
        view = views[number]
        depth, confidence = (run.read_map(kind, view) for kind in kinds)
        return DepthView(
            confident_depth(depth, confidence, settings.min_confidence), run.read_camera(view)
        )

    for view in record.views:
        own, *neighbours = map(confident, (view.id, *view.neighbours))
        yield view, own, consistent_depth(own, neighbours, settings)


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
    elif counts.settings != FusionSettings():
        cause = "The thresholds may be too strict: try `recon fuse` with the default ones."
    else:
        cause = (
            "The cameras do not seem to fit the images. Check that poses run from world to camera "
            "and belong to these images, that the intrinsics are for this image size, and that "
            "the depth range holds the scene. Blank or moving scenes fail too."
        )
    return (
        f"Almost nothing survived in {run.path}: {counts.confident / counts.pixels:.1%} of the "
        f"pixels were confident and {counts.consistent / counts.pixels:.2%} consistent. {cause}"
    )
