"""The pairs of a run: which files they read and write, checked before any work."""

import functools
import logging
from dataclasses import dataclass
from pathlib import Path

from recon.errors import InputError
from recon.formats.calibration import RAW_CAMERAS, kitti_camera_of
from recon.formats.depth_maps import output_file
from recon.formats.files import check_not_inputs, find
from recon.formats.images import IMAGE_SUFFIXES, image_size
from recon.formats.pairing import check_same_kind, files_in, pair_files, pair_folders
from recon.formats.rigs import OPENCV_HALVES, OPENCV_SUFFIXES, Rig, read_rigs
from recon.stereo.settings import FORMATS, StereoSettings

DEFAULT_FOLDER, FOLDER_NAME = Path("out"), "disparity"
PLAIN_OUTPUTS = {"confidence": ".pfm", "preview": ".jpg"}
RECTIFIED_OUTPUTS = {"left": ".png", "right": ".png", "calibration": ".txt"}
SHARED_CALIBRATIONS = (
    RAW_CAMERAS,
    "calib.txt",
    *(f"{OPENCV_HALVES[0]}{suffix}" for suffix in OPENCV_SUFFIXES),
)

log = logging.getLogger("recon")


@dataclass(frozen=True)
class Pair:
    left: Path
    right: Path
    calibration: Path | None
    rigs: list[Rig]  # Those of the calibration that suit the images' size.
    outputs: dict[str, Path]  # "disparity", and all else that may be written.


def plan_pairs(
    left: Path, right: Path, out: Path | None, calibration: Path | None, settings: StereoSettings
) -> list[Pair]:
    """One pair for two files, and one for each pair of names in two folders."""
    images, read = _images(left, right), functools.cache(read_rigs)
    sources = _calibration_files([first for first, _ in images], calibration)
    pairs = []
    for (first, second), source in zip(images, sources, strict=True):
        size = image_size(first)
        check_sizes(size, image_size(second), (str(first), str(second)))
        rigs = suited_rigs(read(source, kitti_camera_of(first)), size, source) if source else []
        extras = dict(PLAIN_OUTPUTS)
        if rigs:
            extras |= {"depth": ".pfm"} | ({"cloud": ".ply"} if settings.cloud else {})
            extras |= {} if rigs[0].is_rectified else RECTIFIED_OUTPUTS
        if left.is_dir():
            folder = out or DEFAULT_FOLDER / FOLDER_NAME
            main = folder / f"{first.stem}.{settings.format or FORMATS[0]}"
            paths = {kind: folder / kind / (main.stem + end) for kind, end in extras.items()}
        else:
            name = f"{first.stem}_disparity.{settings.format or FORMATS[0]}"
            main = output_file(out, DEFAULT_FOLDER / name, settings.format)
            paths = {k: main.with_name(f"{main.stem}_{k}{end}") for k, end in extras.items()}
        pairs.append(Pair(first, second, source, rigs, {"disparity": main, **paths}))
    inputs = (path for pair in pairs for path in (pair.left, pair.right, pair.calibration) if path)
    check_not_inputs((x for pair in pairs for x in pair.outputs.values()), (left, right, *inputs))
    return pairs


def check_sizes(left: tuple[int, ...], right: tuple[int, ...], names: tuple[str, str]) -> None:
    if left[:2] != right[:2]:
        raise InputError(
            f"{names[0]} is {left[1]}×{left[0]}, but {names[1]} is {right[1]}×{right[0]}. "
            "Give two images of one size."
        )
    if min(left[:2]) < 16:
        raise InputError(f"{names[0]} has a side under 16 pixels. Give larger images.")


def suited_rigs(rigs: list[Rig], size: tuple[int, int], source: object) -> list[Rig]:
    """Those that are for images of `size`."""
    if suited := [rig for rig in rigs if rig.size == size or _is_centred(rig, size)]:
        return suited
    height, width = rigs[-1].size or (2 * rigs[-1].left[1::-1, 2]).round().astype(int)
    raise InputError(
        f"{source} is for images of {'' if rigs[-1].size else 'about '}{width}×{height}, not "
        f"{size[1]}×{size[0]}. Give the images at the size that was calibrated."
    )


def _is_centred(rig: Rig, size: tuple[int, int]) -> bool:
    """With no size stated, only a principal point far from the middle shows that it is wrong."""
    shares = rig.left[1::-1, 2] / size
    return rig.size is None and bool((abs(shares - 0.5) < 0.2).all())


def _images(left: Path, right: Path) -> list[tuple[Path, Path]]:
    check_same_kind(left, right)
    if left.samefile(right):
        raise InputError(f"{left} is given twice. Give the left camera's, then the right one's.")
    if not left.is_dir():
        return [(left, right)]
    pairing = pair_folders(left, IMAGE_SUFFIXES, right, IMAGE_SUFFIXES)
    for alone, lack in ((pairing.only_first, "right"), (pairing.only_second, "left")):
        if alone:
            log.warning(
                "Skipping %d with no %s image of that name, as %s.", len(alone), lack, alone[0]
            )
    return pairing.pairs


def _calibration_files(images: list[Path], given: Path | None) -> list[Path | None]:
    if given is None or not given.is_dir():
        return [given] * len(images)
    if shared := find(given, *SHARED_CALIBRATIONS):
        return [shared] * len(images)
    files = files_in(given, (".txt", *OPENCV_SUFFIXES))
    named, stems = dict(pair_files(images, files).pairs), {path.stem: path for path in files}
    # KITTI's 000007.txt serves both 000007_10.png and 000007_11.png.
    found = [named.get(image) or stems.get(image.stem.rpartition("_")[0]) for image in images]
    if None in found:
        raise InputError(
            f"{given} has no calibration named like {images[found.index(None)].name}. "
            "Add it, or give one file for all pairs."
        )
    return found
