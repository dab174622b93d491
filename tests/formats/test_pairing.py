from pathlib import Path

import pytest

from recon.errors import InputError
from recon.formats.pairing import pair_files, pair_folders

KITTI = "2011_09_26_drive_0002_sync_{}_0000000005_image_0{}.png"


def paths(*names):
    return [Path(name) for name in names]


@pytest.mark.parametrize(
    ("first", "second", "other"),
    [
        ("7.JPG", "7.png", "07.png"),
        ("rgb_001.jpg", "Depth-001.png", "depth_002.png"),
        ("frame-1.color.png", "frame-1.depth.png", "frame-11.depth.png"),
        (
            KITTI.format("image", 2),
            KITTI.format("velodyne_raw", 2),
            KITTI.format("velodyne_raw", 3),
        ),
        ("é.png", "é.npy", "è.npy"),
        ("é.png", "e\u0301.npy", "e\u0300.npy"),
        ("IMG_1.JPG", "IMG_1.JPG.png", "IMG_2.JPG.png"),
        ("left_1.jpg", "left_1_depth.png", "right_1_depth.png"),
        ("left1.png", "right1.png", "right2.png"),
    ],
)
def test_partners_are_found_by_name_and_not_by_order(first, second, other):
    pairing = pair_files(paths("alone.png", first), paths(other, second))
    assert pairing.pairs == [(Path(first), Path(second))]
    assert (pairing.only_first, pairing.only_second) == (paths("alone.png"), paths(other))


def test_two_candidates_are_an_error():
    with pytest.raises(InputError, match="same frame"):
        pair_files(paths("1.jpg", "1.png"), paths("1.pfm"))


def test_folders_with_nothing_in_common_are_an_error(tmp_path):
    for name in ("a/1.png", "b/2.png"):
        (tmp_path / name).parent.mkdir()
        (tmp_path / name).touch()
    with pytest.raises(InputError, match=r"1\.png and 2\.png"):
        pair_folders(tmp_path / "a", (".png",), tmp_path / "b", (".png",))
