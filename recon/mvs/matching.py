"""Running a model over many views, with each image's features computed once."""

from collections.abc import Iterator, Mapping, Sequence
from typing import NamedTuple

import numpy as np

from recon.background import read_ahead
from recon.mvs.models.base import DepthMaps, DepthModel, Described
from recon.mvs.schedule import FeatureCache, Picture, matching_order
from recon.mvs.tiles import match_in_tiles, needs_tiles
from recon.scene.camera import Camera
from recon.scene.pixels import view_image
from recon.scene.scene import View


class Search(NamedTuple):
    view: int
    sources: tuple[int, ...]
    near: float
    far: float


class Matched(NamedTuple):
    view: int
    camera: Camera  # At the working size, as are the image and the maps.
    image: np.ndarray
    maps: DepthMaps


def match_views(
    views: Mapping[int, View], searches: Sequence[Search], model: DepthModel, max_size: int
) -> Iterator[Matched]:
    """The result of each search, in the order that suits the cache."""
    used = {number for search in searches for number in (search.view, *search.sources)}
    cameras = {number: model.working_camera(views[number].camera, max_size) for number in used}

    def pictures(search: Search) -> list[Picture]:
        """Features do not match across a roll, so each source is turned upright for the view."""
        own = cameras[search.view]
        return [(n, cameras[n].quarters_to_match(own)) for n in (search.view, *search.sources)]

    def read(picture: Picture) -> np.ndarray:
        number, quarters = picture
        return np.ascontiguousarray(np.rot90(view_image(views[number], cameras[number]), quarters))

    by_view = {search.view: search for search in searches}
    steps, tiled = list[list[Picture]](), list[list[Picture]]()
    for number in matching_order({search.view: search.sources for search in searches}):
        step = pictures(by_view[number])
        (tiled if any(needs_tiles(cameras[n]) for n, _ in step) else steps).append(step)

    cache = FeatureCache(steps)
    first_uses = list(dict.fromkeys(picture for step in steps for picture in step))
    decoded, unread = read_ahead(read, first_uses), set(first_uses)
    awaiting_turn = {}  # A reference's image goes out with its maps.
    for step in steps:
        for picture in step:
            if picture not in cache.held:
                image = next(decoded) if picture in unread else read(picture)
                unread.discard(picture)
                cache.held[picture] = model.describe(image)
                if picture in cache.references_to_come:
                    awaiting_turn[picture] = image
        described = [Described(cache.held[n, turn], cameras[n].turned(turn)) for n, turn in step]
        number, _, near, far = by_view[step[0][0]]
        maps = model.match(described[0], described[1:], near, far)
        del described
        yield Matched(number, cameras[number], awaiting_turn.pop(step[0]), maps)
        cache.finish_step(step)
        awaiting_turn = {key: image for key, image in awaiting_turn.items() if key in cache.held}

    for step in tiled:
        number, _, near, far = by_view[step[0][0]]
        images = list(read_ahead(read, step))
        maps = match_in_tiles(
            model, images, [cameras[n].turned(turn) for n, turn in step], near, far
        )
        yield Matched(number, cameras[number], images[0], maps)
