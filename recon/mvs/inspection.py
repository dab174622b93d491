"""What a capture holds, what is wrong with it, and what reconstructing it would take."""

import time
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np

from recon.errors import InputError
from recon.formats.images import check_image, list_files
from recon.formats.video import frame_sizes
from recon.mvs.matching import Search, match_views, side_by_side
from recon.mvs.models.base import DepthModel
from recon.mvs.models.loading import load_model
from recon.mvs.refinement import first_pass, load_second_pass
from recon.mvs.schedule import CACHE_BYTES
from recon.mvs.settings import MvsSettings
from recon.mvs.survey import survey
from recon.mvs.tiles import MAX_WHOLE_PIXELS
from recon.progress import Progress, silent
from recon.runtime import inference
from recon.scene.camera import limited_size
from recon.scene.layouts import BARE, Source, find_sources, read_scene
from recon.scene.scene import Scene, check_working_size
from recon.scene.solving import FRAMES_A_SECOND, MOST_FRAMES

# Rules of thumb, from the runs in docs/figures.md. Sizes are in bytes for each working pixel.
START_SECONDS, OVERHEAD = 5, 1.05  # Reading, writing and fusion, on top of the network's time.
LIBRARIES = 550e6
FEATURES, FUSION, DISK = 60, 200, 21  # Over half of the disk is freed after the second pass.
TRIAL_SIZE = 1152
UNTIMED_SECONDS_A_PIXEL = 0.45e-6  # Of two cores, where there are no cameras to run a trial with.


@dataclass(frozen=True)
class Inspection:
    layout: str
    views: int  # Usable ones; for a video, the frames that would be taken.
    sizes: list[tuple[int, int]]  # The different (height, width) at the working size.
    lenses: list[str]  # The camera models whose distortion would be removed.
    depth_range: tuple[float, float] | None  # The median near and far limit.
    notes: list[str]
    problems: list[str]
    usable: bool  # False if `recon mvs` would refuse it.
    seconds: float | None = None  # Estimates, which leave out the solving of cameras.
    memory_bytes: float | None = None
    disk_bytes: float | None = None


def inspect(
    capture: str | Path, settings: MvsSettings = MvsSettings(), progress: Progress = silent
) -> Inspection:
    """Read and survey `capture`, and time the network on one view. Nothing is written."""
    source = find_sources(capture, settings.layout)[0]
    model = load_model(settings)
    if source.layout == BARE:
        return _inspect_bare(source, model, settings)
    scene, refusal = read_scene(capture, settings.layout, settings.masks), []
    began = time.perf_counter()
    try:
        check_working_size(scene, settings.max_size)
        scene = survey(scene, settings, progress, model)
    except InputError as error:
        refusal.append(str(error).splitlines()[0])
    survey_seconds = time.perf_counter() - began
    views = list(scene.views.values())
    sizes = [view.camera.limited_to(settings.max_size).size for view in views]
    ranges = [view.depth_range for view in views if view.depth_range]
    found = Inspection(
        scene.layout,
        len(views),
        sorted(set(sizes)),
        sorted({view.lens.model for view in views if view.lens}),
        tuple(np.median(ranges, 0).tolist()) if ranges else None,
        list(scene.notes),
        refusal + [f"View {view.id} is left out. {view.reason}" for view in scene.skipped],
        usable=not refusal,
    )
    if refusal:
        return found
    return _with_costs(
        found, sizes, model, _seconds_a_pixel(scene, model, settings), survey_seconds
    )


def _inspect_bare(source: Source, model: DepthModel, settings: MvsSettings) -> Inspection:
    note = "There are no cameras. They will be solved first, in a few seconds a photograph."
    if source.path.is_dir():
        sizes, problems = [], []
        for path in list_files(source.path):
            try:
                sizes.append(check_image(path))
            except InputError as error:
                problems.append(str(error))
    else:
        sizes, problems = frame_sizes(source.path, MOST_FRAMES, FRAMES_A_SECOND), []
    sizes = [limited_size(size, settings.max_size) for size in sizes]
    usable = len(sizes) >= 2
    problems += ["Depth needs two usable photographs."] * (not usable)
    found = Inspection(
        str(source), len(sizes), sorted(set(sizes)), [], None, [note], problems, usable
    )
    return _with_costs(found, sizes, model, UNTIMED_SECONDS_A_PIXEL, 0) if usable else found


def _seconds_a_pixel(scene: Scene, model: DepthModel, settings: MvsSettings) -> float:
    """One view's two passes and one image's features, on this machine."""
    view = list(scene.views.values())[len(scene.views) // 2]
    search = Search(view.id, view.sources[: settings.sources], *view.search_range)
    with inference():
        for _ in range(2):  # The first run compiles kernels and touches new memory.
            began = time.perf_counter()
            [matched] = match_views(
                scene.views, [search], model, min(settings.max_size, TRIAL_SIZE)
            )
            whole = time.perf_counter() - began
        began = time.perf_counter()
        model.describe(matched.image)
        features = time.perf_counter() - began
    seconds = max(whole - len(search.sources) * features, features)
    if second_pass := load_second_pass(model, settings):
        # The view's own maps stand in for its sources', at the same cost.
        used = (view.id, *search.sources)
        maps = [first_pass(matched.image, *matched.maps[:2])] * len(used)
        cameras = [scene.views[number].camera.resized(matched.camera.size) for number in used]
        with inference():
            for _ in range(2):
                began = time.perf_counter()
                second_pass(maps, cameras)
                refining = time.perf_counter() - began
        seconds += refining
    return seconds / matched.maps.depth.size


def _with_costs(
    found: Inspection,
    sizes: list[tuple[int, int]],
    model: DepthModel,
    seconds_a_pixel: float,
    survey_seconds: float,
) -> Inspection:
    pixels = [height * width for height, width in sizes]
    # A tile computes the features of its sources anew, and has a border.
    effort = sum(count * (2.5 if count > MAX_WHOLE_PIXELS else 1) for count in pixels)
    largest = min(max(pixels), MAX_WHOLE_PIXELS)
    network = side_by_side(model, largest) * model.bytes_a_pixel * largest
    cache = min(CACHE_BYTES, FEATURES * sum(pixels))
    return replace(
        found,
        seconds=START_SECONDS + survey_seconds + OVERHEAD * seconds_a_pixel * effort,
        memory_bytes=LIBRARIES + max(network + cache, FUSION * max(pixels)),
        disk_bytes=DISK * sum(pixels) + 100 * max(pixels),
    )
