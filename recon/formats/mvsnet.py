"""The camera files and the `pair.txt` of MVSNet folders."""

from collections.abc import Iterable
from pathlib import Path
from typing import NamedTuple

import numpy as np

from recon.errors import InputError
from recon.formats.files import write_text
from recon.formats.words import as_numbers, read_words

CAMERA_LAYOUT = (
    "It must hold the word 'extrinsic', 16 numbers, the word 'intrinsic', 9 numbers, "
    "and a depth line of 2 to 4 numbers."
)


class CameraFile(NamedTuple):
    extrinsics: np.ndarray  # (4, 4), world to camera
    intrinsics: np.ndarray  # (3, 3)
    depth_line: tuple[float, ...]  # Empty, or in one of the dialects that `scene.mvsnet` reads.


def read_camera_file(path: Path) -> CameraFile:
    words = [word.lower() for word in read_words(path)]
    if len(words) not in (27, 29, 30, 31) or (words[0], words[17]) != ("extrinsic", "intrinsic"):
        raise InputError(f"{path} is not a camera file. {CAMERA_LAYOUT}")
    numbers = as_numbers(path, words[1:17] + words[18:])
    extrinsics, intrinsics = np.reshape(numbers[:16], (4, 4)), np.reshape(numbers[16:25], (3, 3))
    return CameraFile(extrinsics, intrinsics, tuple(numbers[25:]))


def write_camera_file(path: Path, camera: CameraFile) -> None:
    def lines(rows: Iterable[Iterable[float]]) -> str:
        return "".join(" ".join(repr(float(x)) for x in row) + "\n" for row in rows)

    write_text(
        path,
        f"extrinsic\n{lines(camera.extrinsics)}\nintrinsic\n{lines(camera.intrinsics)}\n"
        + lines([camera.depth_line]),
    )


def read_pairs(path: Path) -> dict[int, list[int]]:
    """Each view's sources, best first."""
    numbers = as_numbers(path, read_words(path))
    pairs, at = {}, 1
    while at + 2 <= len(numbers):
        view, count = numbers[at : at + 2]
        if not (count.is_integer() and count >= 0):
            break
        sources = numbers[at + 2 : at + 2 + 2 * int(count) : 2]
        if not all(number.is_integer() and number >= 0 for number in (view, *sources)):
            break
        pairs[int(view)] = [int(source) for source in sources]
        at += 2 + 2 * int(count)
    if at != len(numbers) or len(pairs) != numbers[0]:
        raise InputError(
            f"{path} is cut short or out of step after {len(pairs)} views. It must hold the number "
            "of views, then for each its number and a line 'count id score id score ...'. "
            "Mend it, or remove it to have sources chosen."
        )
    return pairs
