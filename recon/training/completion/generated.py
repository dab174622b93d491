"""Generated frames: roads under a scanner, and any scene under scattered points or holed maps."""

import functools
from collections.abc import Callable
from dataclasses import dataclass

import cv2
import numpy as np

from recon.completion.projection import project_scan
from recon.training.completion.frames import Frame
from recon.training.completion.scanner import Scan, Scanner, blobs, confirmed_by_stereo
from recon.training.scenes.layouts import NEAREST_TRUTH, log_uniform, random_cluster, random_street
from recon.training.scenes.render import RenderedView, render
from recon.training.scenes.roads import random_road
from recon.training.scenes.textures import random_textures, sample_photos

ROAD_SHARE = 0.8
TEXTURE_GROUPS = 16
VALIDATION_SEED, VALIDATION_ROADS = 2**40, 6
FARTHEST_ON_ROAD, FARTHEST_INDOORS = 90.0, 8.5
# How often a road is measured by every ring, every second, every fourth, or by scattered points.
RING_STEPS = {1: 0.84, 2: 0.04, 4: 0.08, 0: 0.04}


@dataclass(frozen=True, eq=False)
class Scene:
    """A picture from which frames with different measurements can be drawn."""

    view: RenderedView  # Its depth is 0 where it is not to be learned.
    scan: Scan | None = None
    accumulated: np.ndarray | None = None

    def frame(self, rng: np.random.Generator, step: int | None = None) -> Frame:
        image, exact = self.view.image, self.view.depth
        if self.scan is None or self.accumulated is None:
            measure = _scattered if rng.random() < 0.6 else _holed
            return Frame(image, measure(exact, rng), exact)
        truth = confirmed_by_stereo(self.accumulated, exact, rng)
        if step is None:
            step = rng.choice(list(RING_STEPS), p=list(RING_STEPS.values()))
        if step == 0:
            return Frame(image, _scattered(truth, rng, 5), truth, exact)
        kept = self.scan.rings % step == rng.integers(step)
        return Frame(image, project_scan(self.scan.points[kept], self.view.camera), truth, exact)


def scene_maker(seed: int, cuda: bool = False) -> Callable[[np.random.Generator], Scene]:
    """A function that draws random scenes. It fails at once if scikit-image is missing."""
    photos = sample_photos()

    @functools.cache
    def textures() -> np.ndarray:
        return random_textures(np.random.default_rng(seed), TEXTURE_GROUPS, photos)

    def make(rng: np.random.Generator) -> Scene:
        draw = road_scene if rng.random() < ROAD_SHARE else indoor_scene
        return draw(rng, textures(), cuda)

    return make


def validation_frames() -> list[Frame]:
    """Roads under all the rings, the same for every run and in none's training data."""
    rng = np.random.default_rng(VALIDATION_SEED)
    textures = random_textures(rng, 3)
    return [road_scene(rng, textures).frame(rng, 1) for _ in range(VALIDATION_ROADS)]


def road_scene(rng: np.random.Generator, textures: np.ndarray, cuda: bool = False) -> Scene:
    road = random_road(rng, textures)
    view, scanner = render(road.world, road.camera, cuda=cuda), Scanner(road, rng)
    view.depth[view.depth > FARTHEST_ON_ROAD] = 0
    scan = scanner.scan()
    return Scene(view, scan, scanner.accumulate(scan))


def indoor_scene(rng: np.random.Generator, textures: np.ndarray, cuda: bool = False) -> Scene:
    if rng.random() < 0.5:
        layout = random_cluster(rng, textures, 1)
    else:
        layout = random_street(rng, textures, 1, from_car=False)
    view = render(layout.world, layout.cameras[0], cuda=cuda)
    view.depth[(view.depth < NEAREST_TRUTH) | (view.depth > FARTHEST_INDOORS)] = 0
    return Scene(view)


def _scattered(depth: np.ndarray, rng: np.random.Generator, boost: float = 1) -> np.ndarray:
    share = boost * log_uniform(rng, 0.001, 0.05 / boost)
    return _noisy(depth, rng) * (rng.random(depth.shape, np.float32) < share)


def _holed(depth: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """A depth camera's map, which loses patches and often the pixels along edges."""
    field = blobs(rng, depth.shape, 45) + 0.4 * blobs(rng, depth.shape, 8)
    square = np.ones((rng.integers(1, 8),) * 2, np.uint8)
    smooth = cv2.morphologyEx(depth, cv2.MORPH_GRADIENT, square) < 0.1 * depth
    return _noisy(depth, rng) * (smooth & (field < rng.uniform(0, 1.2)))


def _noisy(depth: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    return depth * (1 + rng.uniform(0, 0.003) * rng.standard_normal(depth.shape, np.float32))
