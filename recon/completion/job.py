"""Depth completion from files to files. Threads read and write while the network runs."""

import logging
import time
from collections import deque
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import ExitStack, closing
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np

from recon.completion.cloud import frame_cloud
from recon.completion.cloud_process import CloudProcess
from recon.completion.coverage import Coverage, measure_coverage
from recon.completion.frames import Frame, plan_frames, read_frame
from recon.completion.settings import CompletionSettings
from recon.errors import InputError, RunError
from recon.formats.depth_maps import largest_depth, write_depth
from recon.formats.files import make_writable_folder
from recon.formats.pfm import write_pfm
from recon.formats.previews import colour_depth, write_preview
from recon.progress import Progress, silent
from recon.scene.camera import Camera

if TYPE_CHECKING:
    from recon.completion.completer import DepthCompleter

log = logging.getLogger("recon")

STEP = "Completing"
MAX_UNWRITTEN = 2  # Frames.


@dataclass(frozen=True)
class CompletedFrame:
    files: dict[str, Path]  # "depth", "confidence", "preview" and, if written, "cloud", "heatmaps"
    measurements: int
    median_depth: float  # Of the measurements.
    confident_share: float  # Of the pixels.
    cloud_points: int


@dataclass(frozen=True)
class CompletionResult:
    frames: list[CompletedFrame]
    seconds: float


@dataclass(frozen=True)
class _Loaded:
    frame: Frame
    image: np.ndarray
    sparse: np.ndarray
    coverage: Coverage


def complete(
    image: str | Path,
    sparse: str | Path,
    out: str | Path | None = None,
    calibration: str | Path | None = None,
    settings: CompletionSettings | None = None,
    progress: Progress = silent,
) -> CompletionResult:
    """Complete an image's sparse depth or scan, or those of two folders paired by name.

    In folders, a frame that turns out to be unusable does not stop the rest: the `InputError`
    comes once they are written.
    """
    began, settings = time.perf_counter(), settings or CompletionSettings()
    out, calibration = (None if path is None else Path(path) for path in (out, calibration))
    frames = plan_frames(Path(image), Path(sparse), out, calibration, settings)
    with ExitStack() as stack:
        wanted = "cloud" in frames[0].outputs
        clouds = stack.enter_context(closing(CloudProcess())) if wanted else None
        reader, writer = (stack.enter_context(ThreadPoolExecutor(1)) for _ in range(2))
        upcoming = reader.submit(_load, frames[0], settings)
        if len(frames) == 1:
            upcoming.result()
        # Only now, so that bad input is refused at once and Open3D loads alongside.
        from recon.completion.completer import DepthCompleter
        from recon.runtime import inference

        completer = DepthCompleter(settings)
        for path in frames[0].outputs.values():
            make_writable_folder(path.parent)
        stack.enter_context(inference())
        writing: deque[Future[CompletedFrame]] = deque()
        done: list[CompletedFrame] = []
        failures: list[InputError] = []
        for index in range(len(frames)):
            progress(STEP, index, len(frames))
            current = upcoming
            if index + 1 < len(frames):
                upcoming = reader.submit(_load, frames[index + 1], settings)
            try:
                loaded = current.result()
            except InputError as error:
                log.warning("Skipping a frame: %s", error)
                failures.append(error)
                continue
            depth = completer.dense_depth(loaded.image, loaded.sparse, loaded.coverage)
            writing.append(writer.submit(_write, loaded, depth, completer, clouds))
            if settings.heatmaps:
                completer.draw_heatmaps(
                    loaded.image, loaded.sparse, loaded.frame.outputs["heatmaps"]
                )
            if len(writing) > MAX_UNWRITTEN:
                done.append(writing.popleft().result())
        done += [future.result() for future in writing]
        progress(STEP, len(frames), len(frames))
    if failures:
        raise InputError(
            f"{len(failures)} of {len(frames)} frames could not be used, and {len(done)} were "
            f"completed. The first: {failures[0]}"
        )
    if wanted and not any(frame.cloud_points for frame in done):
        raise RunError(
            f"The depth is written, but no cloud: no pixel of {sparse} reaches a confidence of "
            f"{settings.min_confidence:g}. Lower --min-confidence, or use --no-cloud."
        )
    return CompletionResult(done, time.perf_counter() - began)


def _load(frame: Frame, settings: CompletionSettings) -> _Loaded:
    image, sparse = read_frame(frame, settings)
    return _Loaded(frame, image, sparse, measure_coverage(sparse))


def _write(
    loaded: _Loaded, depth: np.ndarray, completer: "DepthCompleter", clouds: CloudProcess | None
) -> CompletedFrame:
    settings, files = completer.settings, dict(loaded.frame.outputs)
    completed = completer.finish(depth, loaded.sparse, loaded.coverage)
    depth, confidence = completed.depth, completed.confidence
    limit = np.float32(largest_depth(files["depth"], settings.depth_scale))
    if (beyond := depth > limit).any():
        log.warning(
            "%d pixels of %s lie beyond %g, where a 16-bit PNG ends. They hold that value, with "
            "a confidence of 0. To keep them, write PFM.",
            *(beyond.sum(), files["depth"], limit),
        )
        depth, confidence = depth.clip(max=limit), confidence * ~beyond
    trusted = confidence >= settings.min_confidence
    write_depth(files["depth"], depth, settings.depth_scale)
    write_pfm(files["confidence"], confidence)
    write_preview(files["preview"], colour_depth(depth, trusted))
    points = 0
    if clouds and loaded.frame.calibration:
        camera = Camera(loaded.frame.calibration.intrinsics, np.eye(4), depth.shape)
        cloud = frame_cloud(loaded.image, depth, trusted, camera)
        if points := len(cloud):
            clouds.write(files["cloud"], cloud)
        else:
            log.warning("%s is not written: no pixel is confident enough.", files.pop("cloud"))
    measured = loaded.sparse[loaded.sparse > 0]
    return CompletedFrame(
        files, len(measured), float(np.median(measured)), float(trusted.mean()), points
    )
