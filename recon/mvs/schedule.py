"""The order of the views, and the cache that lets each image's features be computed once."""

from collections import defaultdict, deque
from collections.abc import Iterable, Mapping, Sequence

from recon.networks.pyramid import Pyramid

CACHE_BYTES = 640 * 2**20

Picture = tuple[int, int]  # A view's number, and the quarter turns given to its image.


def matching_order(sources: Mapping[int, Sequence[int]]) -> list[int]:
    """The references, ordered so that few images' features are needed at any one time.

    Next comes the view that brings in the fewest new images; among equals, the longest waiting.
    """
    users = defaultdict(list)
    for view, others in sources.items():
        for image in (view, *others):
            users[image].append(view)
    left = dict.fromkeys(sources)
    waiting: dict[int, None] = {}
    described: set[int] = set()
    order = []
    while left:
        candidates = waiting or [min(left, key=lambda view: len(users[view]))]
        view = min(candidates, key=lambda view: len({view, *sources[view]} - described))
        order.append(view)
        del left[view]
        waiting.pop(view, None)
        for image in (view, *sources[view]):
            described.add(image)
            waiting.update((user, None) for user in users[image] if user in left)
    return order


class FeatureCache:
    """Holds features until their last use. Over its size, it drops those needed latest.

    `steps` lists, for each reference in turn, its picture and then its sources'.
    """

    def __init__(self, steps: Iterable[Sequence[Picture]], max_bytes: int = CACHE_BYTES) -> None:
        self.max_bytes = max_bytes
        self.held: dict[Picture, Pyramid] = {}
        self.uses: dict[Picture, deque[int]] = defaultdict(deque)
        self.references_to_come = set()
        for step, images in enumerate(steps):
            self.references_to_come.add(images[0])
            for image in images:
                self.uses[image].append(step)

    def finish_step(self, images: Sequence[Picture]) -> None:
        self.references_to_come.discard(images[0])
        for image in images:
            self.uses[image].popleft()
            if not self.uses[image]:
                del self.held[image]
            elif image not in self.references_to_come:
                self.held[image] = self.held[image]._replace(context=[])
        while sum(features.nbytes for features in self.held.values()) > self.max_bytes:
            del self.held[max(self.held, key=lambda image: self.uses[image][0])]
