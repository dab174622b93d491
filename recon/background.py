"""Reading ahead and writing behind, so that the main thread only computes."""

from collections import deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import contextmanager
from typing import Any, TypeVar

Item = TypeVar("Item")
Loaded = TypeVar("Loaded")


def read_ahead(
    read: Callable[[Item], Loaded], items: Iterable[Item], ahead: int = 2
) -> Iterator[Loaded]:
    """`map(read, items)`, with up to `ahead` results prepared on other threads."""
    with ThreadPoolExecutor(ahead) as pool:
        pending: deque[Future[Loaded]] = deque()
        for item in items:
            pending.append(pool.submit(read, item))
            if len(pending) > ahead:
                yield pending.popleft().result()
        while pending:
            yield pending.popleft().result()


@contextmanager
def write_behind(backlog: int = 2) -> Iterator[Callable[..., None]]:
    """Gives `submit(write, *arguments)`, which waits only once `backlog` writes are unfinished.

    A failed write is raised by a later `submit`, or on leaving.
    """
    pending: deque[Future[Any]] = deque()
    with ThreadPoolExecutor(backlog) as pool:

        def submit(write: Callable[..., Any], *arguments: Any) -> None:
            while len(pending) >= backlog:
                pending.popleft().result()
            pending.append(pool.submit(write, *arguments))

        yield submit
        for future in pending:
            future.result()
