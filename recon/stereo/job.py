"""Stereo matching from files to files. Threads read and write while the network runs."""

import logging
import time
from collections.abc import Sequence
from contextlib import ExitStack, closing
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np

from recon.background import read_ahead, write_behind
from recon.completion.cloud_process import CloudProcess
from recon.errors import InputError, RunError
from recon.formats.clouds import Cloud
from recon.formats.depth_maps import largest_depth, write_depth
from recon.formats.files import make_writable_folder
from recon.formats.images import read_image, write_image
from recon.formats.pfm import write_pfm
from recon.formats.previews import colour_map, write_preview
from recon.formats.rigs import write_rig
from recon.progress import Progress, silent
from recon.stereo.pairs import RECTIFIED_OUTPUTS, Pair, plan_pairs
from recon.stereo.preparation import Prepared, prepare
from recon.stereo.settings import StereoSettings

if TYPE_CHECKING:
    from recon.stereo.matcher import StereoMaps

STEP = "Matching"

log = logging.getLogger("recon")


@dataclass(frozen=True)
class MatchedPair:
    files: dict[str, Path]  # "disparity", and what else was written, by kind.
    disparities: tuple[float, float]  # The least and the largest of the confident pixels.
    confident_share: float  # Of the pixels.
    cloud_points: int


@dataclass(frozen=True)
class StereoResult:
    pairs: list[MatchedPair]
    seconds: float


def stereo(
    left: str | Path,
    right: str | Path,
    out: str | Path | None = None,
    calibration: str | Path | None = None,
    settings: StereoSettings = StereoSettings(),
    progress: Progress = silent,
) -> StereoResult:
    """Match two images, or those of two folders paired by name."""
    out, calibration = (None if path is None else Path(path) for path in (out, calibration))
    pairs = plan_pairs(Path(left), Path(right), out, calibration, settings)
    return match_pairs(pairs, settings, progress)


def match_pairs(
    pairs: Sequence[Pair], settings: StereoSettings, progress: Progress
) -> StereoResult:
    """An unusable pair does not stop the rest: the `InputError` comes once they are written."""
    began, failures = time.perf_counter(), list[InputError]()
    done: dict[int, MatchedPair] = {}

    def load(pair: Pair) -> Prepared | InputError:
        try:
            images = read_image(pair.left), read_image(pair.right)
            names = str(pair.left), str(pair.right)
            return _checked(pair, prepare(*images, pair.rigs, settings.max_disparity, names))
        except InputError as error:
            return error

    def skip(error: InputError) -> None:
        if len(pairs) == 1:
            raise error
        log.warning(f"Skipping a pair: {error}")
        failures.append(error)

    def write(index: int, prepared: Prepared, maps: "StereoMaps", cloud: Cloud | None) -> None:
        done[index] = _write(pairs[index], prepared, maps, cloud, clouds, settings)

    with ExitStack() as stack:
        wanted = "cloud" in pairs[0].outputs
        clouds = stack.enter_context(closing(CloudProcess())) if wanted else None
        matcher = None
        for index, prepared in enumerate(read_ahead(load, pairs)):
            progress(STEP, index, len(pairs))
            if isinstance(prepared, InputError):
                skip(prepared)
                continue
            if matcher is None:  # Only now, so that bad input is refused before torch loads.
                from recon.runtime import inference
                from recon.stereo.matcher import StereoMatcher

                matcher = StereoMatcher(settings)
                stack.enter_context(inference())
                submit = stack.enter_context(write_behind())
            for path in pairs[index].outputs.values():
                make_writable_folder(path.parent)
            try:
                maps = matcher.finish(prepared, matcher.run(prepared))
            except InputError as error:
                skip(error)
                continue
            cloud = maps.cloud(settings.min_confidence) if wanted else None
            submit(write, index, prepared, maps, cloud)
    progress(STEP, len(pairs), len(pairs))
    if failures:
        raise InputError(
            f"{len(failures)} of {len(pairs)} pairs could not be used, and {len(done)} were "
            f"matched. The first: {failures[0]}"
        )
    if wanted and not any(pair.cloud_points for pair in done.values()):
        raise RunError(
            f"The disparity is written, but no cloud: no pixel of {pairs[0].left} has a depth and "
            f"a confidence of {settings.min_confidence:g}. Lower --min-confidence, or use "
            "--no-cloud."
        )
    return StereoResult([done[index] for index in sorted(done)], time.perf_counter() - began)


def _checked(pair: Pair, prepared: Prepared) -> Prepared:
    path = pair.outputs["disparity"]
    if prepared.low < 0 and path.suffix.lower() == ".png":
        raise InputError(f"{path} cannot hold the negative disparities of {pair.left}. Write PFM.")
    return prepared


def _write(
    pair: Pair,
    prepared: Prepared,
    maps: "StereoMaps",
    cloud: Cloud | None,
    clouds: CloudProcess | None,
    settings: StereoSettings,
) -> MatchedPair:
    files, disparity = dict(pair.outputs), maps.disparity
    trusted = (maps.confidence >= settings.min_confidence) & (disparity != 0)
    # A stray guess past the end of a PNG is cut; a trusted one is the writer's to refuse.
    limit = largest_depth(files["disparity"])
    write_depth(files["disparity"], np.where(trusted, disparity, disparity.clip(max=limit)))
    write_pfm(files["confidence"], maps.confidence)
    write_preview(files["preview"], colour_map(disparity, trusted))
    if maps.depth is not None:
        write_pfm(files["depth"], maps.depth)
    if maps.geometry and maps.geometry.lookups:
        write_image(files["left"], prepared.left, compress_level=1)
        write_image(files["right"], prepared.right, compress_level=1)
        write_rig(files["calibration"], maps.geometry.rig)
    else:
        files = {kind: path for kind, path in files.items() if kind not in RECTIFIED_OUTPUTS}
    if clouds and cloud:
        clouds.write(files["cloud"], cloud)
    elif clouds:
        log.warning(f"{files.pop('cloud')} is not written: no pixel is confident enough.")
    sample = (disparity[trusted] if trusted.any() else disparity.ravel())[::7]
    least, largest = np.percentile(sample, (0.1, 99.9)).tolist()
    return MatchedPair(files, (least, largest), float(trusted.mean()), len(cloud or ()))
