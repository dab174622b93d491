"""From a folder to a scene."""

from pathlib import Path

from recon.errors import InputError
from recon.scene.mvsnet import is_mvsnet, read_mvsnet
from recon.scene.scene import Scene


def read_scene(folder: str | Path) -> Scene:
    """The usable views of `folder`, and the reasons why any others are not."""
    folder = Path(folder)
    if not folder.is_dir():
        raise InputError(f"{folder} is not a folder. Give the one that holds images/ and cams/.")
    try:
        if not is_mvsnet(folder):
            raise InputError(f"{folder} has no cams/. Give the folder with images/ and cams/.")
        return read_mvsnet(folder)
    except OSError as error:
        raise InputError(
            f"{error.filename} cannot be read: {error.strerror}. Check its permissions."
        ) from error


def require_two_views(scene: Scene) -> None:
    if len(scene.views) < 2:
        total = len(scene.views) + len(scene.skipped)
        reasons = "".join(f"\n  View {view.id}: {view.reason}" for view in scene.skipped[:5])
        raise InputError(
            f"{scene.folder} has {len(scene.views)} usable of {total} views, and depth needs two. "
            f"Mend or add some.{reasons}"
        )
