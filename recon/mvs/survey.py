"""A quick look at thumbnails, which finds each view's depth range and its best neighbours.

The cascade searches every depth at which the views overlap. What two views then agree on
replaces the guesses, and views whose neighbours change because of it are looked at again.
"""

from collections.abc import Mapping
from dataclasses import replace

import cv2
import numpy as np

from recon.errors import InputError
from recon.formats.weights import read_weights, shipped_weights
from recon.fusion.filtering import DepthView, consistent_depth
from recon.fusion.settings import FusionSettings
from recon.mvs.blank import usable_confidence
from recon.mvs.matching import Matched, Search, match_views
from recon.mvs.models.cascade import CascadeModel
from recon.mvs.settings import MvsSettings
from recon.progress import Progress
from recon.runtime import choose_device, inference
from recon.scene.neighbours import Rig, with_neighbours
from recon.scene.ranges import (
    checked_range,
    hinted_range,
    overlap_range,
    plausible_range,
)
from recon.scene.scene import MAX_LANDMARKS, Scene, View, require_two_views

THUMBNAIL, STAGES, SOURCES = 320, 2, 3
ROUNDS = 3
KEPT_SIZE = 96  # Of the depth that is kept of each thumbnail.
AGREEMENT = FusionSettings(max_reprojection=0.4, max_depth_error=0.25, min_views=1)
MIN_MEASURED = 0.01  # The share of a view's pixels under which the look at it has failed.


def survey(scene: Scene, settings: MvsSettings, progress: Progress) -> Scene:
    """The scene with a checked depth range, landmarks and neighbours for every view."""
    require_two_views(scene)
    if Rig(scene.views).stands_still():
        raise InputError(_only_rotates(scene))
    weights = read_weights(shipped_weights("cascade"))
    model = CascadeModel(weights, choose_device(settings.device), STAGES)
    views, measured = dict(scene.views), {}
    looks: dict[int, DepthView] = {}
    looked_with: dict[int, tuple[int, ...]] = {}
    done = 0
    for _ in range(ROUNDS):
        rig = Rig(views)
        sources = {n: rig.with_neighbours(view).sources[:SOURCES] for n, view in views.items()}
        searches = [
            _search(views, number, others)
            for number, others in sources.items()
            if others and not set(others[:2]) & set(looked_with.get(number, ()))
        ]
        if not searches:
            break
        total = done + len(searches)
        with inference():
            for matched in match_views(views, searches, model, THUMBNAIL):
                looks[matched.view] = _confident(views[matched.view], matched)
                looked_with[matched.view] = sources[matched.view]
                done += 1
                progress("Survey", done, total)
        for number, look in looks.items():
            others = [looks[other] for other in looked_with[number] if other in looks]
            depth = consistent_depth(look, others, AGREEMENT)
            y, x = np.nonzero(depth)
            if len(x) >= MIN_MEASURED * depth.size:
                measured[number] = depth[y, x]
                some = np.random.default_rng(0).permutation(len(x))[:MAX_LANDMARKS]
                points = look.camera.unproject(x[some], y[some], measured[number][some])
                views[number] = replace(views[number], landmarks=points)
    surveyed = with_neighbours(replace(scene, views=views))
    if not surveyed.views and measured:
        raise InputError(_only_rotates(scene))
    require_two_views(surveyed)
    if settings.depth_range:
        fixed = {n: replace(v, depth_range=settings.depth_range) for n, v in surveyed.views.items()}
        return replace(surveyed, views=fixed)
    return _with_ranges(surveyed, scene.views, measured)


def _search(views: Mapping[int, View], number: int, sources: tuple[int, ...]) -> Search:
    cameras = [views[source].camera for source in sources]
    return Search(number, sources, *overlap_range(views[number].camera, cameras))


def _confident(view: View, matched: Matched) -> DepthView:
    camera = matched.camera.limited_to(KEPT_SIZE)
    depth = np.where(usable_confidence(view, matched) > 0.5, matched.maps.depth, np.float32(0))
    small = cv2.resize(depth, camera.size[::-1], interpolation=cv2.INTER_NEAREST_EXACT)
    return DepthView(small, camera)


def _with_ranges(
    scene: Scene, read: Mapping[int, View], measured: Mapping[int, np.ndarray]
) -> Scene:
    views, changed = {}, []
    for number, view in scene.views.items():
        hint = hinted_range(read[number])
        if number in measured:
            limits = checked_range(hint, measured[number])
        else:
            limits = plausible_range(hint, _search(read, number, view.sources[:SOURCES])[2:])
        if view.depth_range and limits != view.depth_range:
            changed.append(number)
        views[number] = replace(view, depth_range=limits)
    scene = replace(scene, views=views)
    if not changed:
        return scene
    return scene.noting(
        f"The depth range on file did not fit what {len(changed)} of the views show "
        f"(such as view {changed[0]}), and is corrected."
    )


def _only_rotates(scene: Scene) -> str:
    return (
        f"The cameras of {scene.folder} only rotate: they stand in one place, or too close to it "
        "for the distance of the scene, so there is no parallax to give depth. "
        "Step sideways between photographs or, if you did, check the poses."
    )
