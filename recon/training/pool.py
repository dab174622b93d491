"""Generated scenes cost more to draw than to train on, so each is used several times."""

from collections.abc import Callable
from typing import Generic, TypeVar

import numpy as np

Item = TypeVar("Item")


class Pool(Generic[Item]):
    """A window of `size` items that slides along an endless, seeded series of them.

    Items are made when first drawn. A draw depends on its arguments alone, so a resumed run sees
    what an unbroken one would have.
    """

    def __init__(
        self,
        make: Callable[[np.random.Generator], Item],
        size: int,
        new_per_step: float,
        seed: int = 0,
    ) -> None:
        self.make, self.size, self.new_per_step, self.seed = make, size, new_per_step, seed
        self.items: dict[int, Item] = {}

    def draw(self, rng: np.random.Generator, step: int) -> Item:
        first = int(step * self.new_per_step)
        number = first + int(rng.integers(self.size))
        if number not in self.items:
            self.items = {kept: item for kept, item in self.items.items() if kept >= first}
            series = np.random.SeedSequence(self.seed, spawn_key=(number,))
            self.items[number] = self.make(np.random.default_rng(series))
        return self.items[number]
