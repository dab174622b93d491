"""What the readers of all layouts share: finding files, and leaving bad views out."""

from collections.abc import Callable, Iterable
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from recon.errors import InputError
from recon.scene.scene import MAX_VIEWS, Scene, Skipped, View


def find(folder: Path, *names: str) -> Path | None:
    """The first of `names` that `folder` holds, in any letter case."""
    entries = {path.name.lower(): path for path in folder.iterdir()} if folder.is_dir() else {}
    return next((entries[name.lower()] for name in names if name.lower() in entries), None)


def gather_views(
    folder: Path, layout: str, ids: Iterable[int], read_view: Callable[[int], View]
) -> Scene:
    """Read the views on several threads. One whose reader raises `InputError` is left out."""
    ids = sorted(ids)
    if len(ids) > MAX_VIEWS:
        raise InputError(
            f"{folder} has {len(ids):,} views, over the limit of {MAX_VIEWS:,}. Split it up."
        )

    def attempt(view_id: int) -> View | Skipped:
        try:
            return read_view(view_id)
        except InputError as error:
            return Skipped(view_id, str(error))

    with ThreadPoolExecutor() as pool:
        outcomes = list(pool.map(attempt, ids))
    views = {view.id: view for view in outcomes if isinstance(view, View)}
    return Scene(folder, layout, views, tuple(x for x in outcomes if isinstance(x, Skipped)))
