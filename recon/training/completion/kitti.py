"""Real frames with truth, in the layouts of KITTI's depth completion benchmark.

The selected sets have `image/`, `velodyne_raw/` and `groundtruth_depth/` side by side. The full
set has `DRIVE/proj_depth/{groundtruth,velodyne_raw}/image_0N/`, and takes its pictures from the
raw data's `DRIVE/image_0N/data/`. Its three archives may be unpacked together or apart.
"""

import logging
import os
import re
from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path

from recon.errors import InputError
from recon.formats.depth_maps import DEPTH_SUFFIXES, read_depth
from recon.formats.images import IMAGE_SUFFIXES, image_size, list_files, read_image
from recon.formats.pairing import frame_name
from recon.training.completion.frames import Frame

SELECTED = {"image": "image", "velodyne_raw": "sparse", "groundtruth_depth": "truth"}
FULL = {
    "image": re.compile(r"/([^/]+)/(image_0[23])/data$"),
    "sparse": re.compile(r"/([^/]+)/proj_depth/velodyne_raw/(image_0[23])$"),
    "truth": re.compile(r"/([^/]+)/proj_depth/groundtruth/(image_0[23])$"),
}
HELD_OUT = re.compile(r"(val|validation|test)(_.*)?")

log = logging.getLogger("recon")


@dataclass(frozen=True)
class StoredFrame:
    image: Path
    sparse: Path
    truth: Path

    def read(self) -> Frame:
        frame = Frame(read_image(self.image), read_depth(self.sparse), read_depth(self.truth))
        for path, depth in ((self.sparse, frame.sparse), (self.truth, frame.truth)):
            self._check_size(path, depth.shape, frame.image.shape[:2])
            if not depth.any():
                raise InputError(f"{path} holds no depth at all. Remove this frame.")
        return frame

    def check_headers(self) -> None:
        size = image_size(self.image)
        for path in (self.sparse, self.truth):
            if path.suffix.lower() == ".png":
                self._check_size(path, image_size(path), size)

    def _check_size(self, path: Path, size: tuple[int, ...], wanted: tuple[int, ...]) -> None:
        if size != wanted:
            raise InputError(
                f"{path} is {size[1]}×{size[0]}, but {self.image} is {wanted[1]}×{wanted[0]}. "
                "Give maps of their picture's size."
            )


def find_frames(folder: Path, others: Sequence[Path] = ()) -> list[StoredFrame]:
    """The frames whose truth is under `folder`. Their other files may be under `others` too.

    Folders below `folder` that are named as validation or test sets are left alone.
    """
    found = _index(folder, whole=False)
    for other in others if found["truth"] else ():
        if other != folder:
            for role, files in _index(other, whole=True).items():
                if role != "truth":
                    found[role] = files | found[role]
    frames = [
        StoredFrame(found["image"][key], found["sparse"][key], truth)
        for key, truth in found["truth"].items()
        if key in found["image"] and key in found["sparse"]
    ]
    if lacking := len(found["truth"]) - len(frames):
        log.warning(f"{lacking} frames in {folder} lack a picture or a scan, and are left out.")
    return frames


def _folders_under(root: Path, whole: bool) -> Iterator[Path]:
    """`root` and the folders below it, through links; held-out sets only if `whole`."""
    if not root.is_dir():
        raise InputError(f"{root} is not a folder. Check the path.")
    seen = set()
    for folder, children, _ in os.walk(root.absolute(), followlinks=True):
        if (real := Path(folder).resolve()) in seen:
            children.clear()
            continue
        seen.add(real)
        children[:] = sorted(x for x in children if whole or not HELD_OUT.fullmatch(x.lower()))
        yield Path(folder)


def _index(root: Path, whole: bool) -> dict[str, dict[tuple[str, ...], Path]]:
    """For each role, the files by a key that those of one frame share."""
    found: dict[str, dict[tuple[str, ...], Path]] = defaultdict(dict)
    for folder in _folders_under(root, whole):
        role, place = SELECTED.get(folder.name.lower()), (str(folder.parent), "")
        for name, pattern in FULL.items():
            if match := pattern.search(folder.as_posix()):
                role, place = name, (match[1], match[2])
        if role:
            for path in list_files(folder, IMAGE_SUFFIXES if role == "image" else DEPTH_SUFFIXES):
                found[role][*place, frame_name(path)] = path
    return found
