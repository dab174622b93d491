"""Training sets with true disparity: KITTI, Middlebury and Scene Flow."""

from pathlib import Path

from recon.errors import InputError
from recon.formats.depth_maps import read_depth
from recon.formats.images import read_image
from recon.formats.stereo_layouts import (
    StoredPair,
    is_sceneflow_test,
    kitti_pairs,
    middlebury_pairs,
    sceneflow_pairs,
)
from recon.training.stereo.samples import Sample

HELD_OUT_EVERY = 5
MAX_HELD_OUT = 40


def read_training_set(folder: Path) -> tuple[list[StoredPair], list[StoredPair]]:
    """The pairs to train on, and those set aside. Scene Flow's test pairs are in neither."""
    if not folder.is_dir():
        raise InputError(f"{folder} is not a folder. Check the path.")
    found = kitti_pairs(folder) or middlebury_pairs(folder) or sceneflow_pairs(folder)
    pairs = [pair for pair in found if pair.truth and not is_sceneflow_test(pair)]
    if not pairs:
        raise InputError(
            f"{folder} holds no training pair with true disparity. Give KITTI's folder with "
            "image_2/, image_3/ and disp_occ_0/, a folder of Middlebury scenes with im0.png, "
            "im1.png and disp0GT.pfm, or Scene Flow's with frames_finalpass/ and disparity/."
        )
    for pair in pairs:
        if not (pair.left and pair.right):
            side = "right" if pair.left else "left"
            raise InputError(f"{pair.truth} has no {side} image. Unpack the training set again.")
    if len(pairs) == 1:
        return pairs, []
    step = max(HELD_OUT_EVERY, len(pairs) // MAX_HELD_OUT)
    held_out = set(pairs[::-step])
    return [x for x in pairs if x not in held_out], [x for x in pairs if x in held_out]


def read_sample(pair: StoredPair) -> Sample:
    assert pair.left and pair.right and pair.truth
    left, right, truth = read_image(pair.left), read_image(pair.right), read_depth(pair.truth)
    for path, values in (pair.right, right), (pair.truth, truth):
        if values.shape[:2] != left.shape[:2]:
            raise InputError(f"{path} is not of the size of {pair.left}. Replace it.")
    return Sample(left, right, truth)
