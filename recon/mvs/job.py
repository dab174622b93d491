"""Photographs to a point cloud, and fusing the same depth maps again."""

import logging
import time
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import asdict, dataclass, replace
from pathlib import Path

from recon.errors import RunError
from recon.formats.clouds import load_open3d
from recon.fusion.settings import FusionSettings
from recon.mvs.cloud import write_fused_cloud
from recon.mvs.completion import CompletionStep
from recon.mvs.depth import plan_views, write_depth_maps
from recon.mvs.models.loading import load_model
from recon.mvs.run_folder import RunFolder, RunRecord
from recon.mvs.settings import MvsSettings
from recon.progress import Progress, silent
from recon.scene.layouts import read_scene, require_two_views
from recon.scene.neighbours import with_neighbours

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Reconstruction:
    folder: Path
    cloud: Path | None  # None if only depth maps were asked for.
    record: RunRecord  # What `run.json` holds.


def reconstruct(
    scene: str | Path,
    out: str | Path | None = None,
    settings: MvsSettings = MvsSettings(),
    progress: Progress = silent,
) -> Reconstruction:
    """Write depth maps and a cloud of the folder `scene` to `out`, by default `out/<its name>`.

    Maps that `out` already holds for the same images, cameras, weights and settings are kept.
    """
    seconds: dict[str, float] = {}
    with _timed(seconds, "setup"):
        capture = with_neighbours(read_scene(scene))
        require_two_views(capture)
        model = load_model(settings)
        views = plan_views(capture, model, settings)
        completing = settings.complete or settings.lidar is not None
        completion = CompletionStep(capture, views, settings) if completing else None
        if settings.cloud:
            load_open3d()
        run = RunFolder(out or Path("out") / capture.folder.resolve().name)
        run.check_free_for(capture.folder)
    for view in capture.skipped:
        log.warning(f"View {view.id} is left out. {view.reason}")
    record = RunRecord(
        scene=str(capture.folder.absolute()),
        layout=capture.layout,
        settings={name: value for name, value in asdict(settings).items() if name != "fusion"},
        weights={"file": model.weights.path.name, "sha256": model.weights.sha256},
        views=views,
        skipped=list(capture.skipped),
        seconds=seconds,
    )
    with _writing(run):
        run.start(record)
        with _timed(seconds, "depth"):
            write_depth_maps(capture, views, model, settings, run, progress)
        if completion:
            with _timed(seconds, "completion"):
                record = completion.write(run, record, progress)
        run.write_record(record)
        if not settings.cloud:
            return Reconstruction(run.path, None, record)
        return _fuse(run, record, settings.fusion, progress)


def fuse(
    folder: str | Path, settings: FusionSettings = FusionSettings(), progress: Progress = silent
) -> Reconstruction:
    """Replace the cloud in a run's `folder` by one fused with `settings`. No network runs."""
    run = RunFolder(folder)
    run.read_record()
    load_open3d()
    with _writing(run):
        return _fuse(run, run.read_record(), settings, progress)


def _fuse(
    run: RunFolder, record: RunRecord, settings: FusionSettings, progress: Progress
) -> Reconstruction:
    with _timed(record.seconds, "fusion"):
        record = replace(record, fusion=write_fused_cloud(run, record, settings, progress))
    run.write_record(record)
    return Reconstruction(run.path, run.cloud_path, record)


@contextmanager
def _writing(run: RunFolder) -> Iterator[None]:
    try:
        with run.locked():
            yield
    except OSError as error:
        raise RunError(
            f"{error.filename or run.path} could not be written: {error.strerror}. "
            "Make room or mend the permissions, and run the same command to go on."
        ) from error


@contextmanager
def _timed(seconds: dict[str, float], step: str) -> Iterator[None]:
    began = time.perf_counter()
    yield
    seconds[step] = round(time.perf_counter() - began, 3)
