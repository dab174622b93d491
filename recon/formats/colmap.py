"""COLMAP's model files, through pycolmap."""

import re
import tempfile
from collections.abc import Mapping
from contextlib import suppress
from pathlib import Path
from typing import Any
from urllib.parse import quote, unquote

from recon.errors import InputError
from recon.formats.files import find, read_bytes, read_text

UNREADABLE = (ValueError, RuntimeError, IndexError, MemoryError)  # What pycolmap raises.


def read_model(folder: Path) -> Any:
    """A `pycolmap.Reconstruction`, through a clean copy: its own reader needs every file, in
    lower case and with no byte order mark. Rigs are left out; the images' poses say it all."""
    suffix, parts = model_suffix(folder), dict[str, bytes | str]()
    for part in ("cameras", "images", "points3D"):
        if source := find(folder, part + suffix):
            parts[part] = read_bytes(source) if suffix == ".bin" else read_text(source)
    try:
        if suffix == ".bin":
            return _load({"points3D": bytes(8), **parts}, suffix)
        lines = {part: _clean_lines(str(text), part == "images") for part, text in parts.items()}
        try:
            return _load_text({"points3D": [], **lines})
        except UNREADABLE:  # Edited by hand, most likely. The points can be done without.
            return _load_text(_sound_cameras(lines["cameras"], lines["images"]))
    except UNREADABLE as error:
        cause = str(error).splitlines()[0].rpartition("] ")[2][:100]
        raise InputError(
            f"The COLMAP model in {folder} is damaged or cut short ({cause}). Export it again."
        ) from error


def _load(parts: Mapping[str, Any], suffix: str) -> Any:
    with tempfile.TemporaryDirectory() as name:
        for part, data in parts.items():
            Path(name, part + suffix).write_bytes(data)
        model = load_pycolmap().Reconstruction(name)
    for image in model.images.values():  # Reading a name also shows whether it is UTF-8.
        image.name = unquote(image.name) if suffix == ".txt" else image.name
    return model


def _load_text(parts: Mapping[str, list[str]]) -> Any:
    return _load({part: "\n".join([*x, ""]).encode() for part, x in parts.items()}, ".txt")


def _sound_cameras(cameras: list[str], images: list[str]) -> dict[str, list[str]]:
    """A text model of only those cameras and poses that can be read, with no points."""

    def loads(cameras: list[str], images: list[str]) -> bool:
        with suppress(*UNREADABLE):
            _load_text({"cameras": cameras, "images": images, "points3D": []})
            return True
        return False

    sound = {line.split()[0]: line for line in cameras if loads([line], [])}
    headers = (line for line in images if len(line.split()) == 10 and line.split()[8] in sound)
    posed = [line for line in headers if loads([sound[line.split()[8]]], [line, ""])]
    if not posed:
        raise ValueError("no image has a camera and a pose that can be read")
    lines = [each for line in posed for each in (line, "")]
    return {"cameras": list(sound.values()), "images": lines, "points3D": []}


def _clean_lines(text: str, of_images: bool) -> list[str]:
    """An image takes two lines, the second perhaps empty. pycolmap ends its name at a space."""
    lines: list[str] = []
    for line in map(str.strip, text.splitlines()):
        if not line or line.startswith("#"):
            continue
        words = line.split(maxsplit=9)
        if of_images and len(words) == 10 and re.search(r"[^\s\d.eE+-]", words[9]):
            lines += [" ".join([*words[:9], quote(words[9])]), ""]
        elif of_images and lines and not lines[-1]:
            lines[-1] = " ".join(line.split())
        else:
            lines.append(" ".join(line.split()))
    return lines


def load_pycolmap() -> Any:
    """pycolmap, which takes half a second to import, with its log turned off."""
    import pycolmap

    pycolmap.logging.minloglevel = pycolmap.logging.FATAL
    return pycolmap


def model_suffix(folder: Path) -> str:
    """Of the model in `folder`, binary before text; empty if there is none."""
    for suffix in (".bin", ".txt"):
        if find(folder, "cameras" + suffix) and find(folder, "images" + suffix):
            return suffix
    return ""
