import numpy as np
import pytest
from PIL import Image

from recon.errors import InputError, RunError
from recon.formats.depth_maps import read_depth, write_depth
from recon.formats.previews import colour_depth


@pytest.mark.parametrize("name", ["a.png", "é.PNG", "a.pfm", "a.npy", "a.NPY"])
def test_round_trip(tmp_path, name):
    depth = np.random.default_rng(0).integers(0, 65536, (7, 9)).astype(np.float32) / 256
    write_depth(tmp_path / name, depth)
    assert np.array_equal(read_depth(tmp_path / name), depth)
    assert [path.name for path in tmp_path.iterdir()] == [name]


def test_png_holds_scaled_values_and_keeps_tiny_ones_known(tmp_path):
    write_depth(tmp_path / "a.png", np.array([[1.5, 0, np.nan, 1e-6, 65.535]]), 1000)
    assert np.asarray(Image.open(tmp_path / "a.png")).tolist() == [[1500, 0, 0, 1, 65535]]


def test_a_value_too_large_for_png_is_refused(tmp_path):
    with pytest.raises(RunError, match="cannot hold the value 256"):
        write_depth(tmp_path / "a.png", np.array([[1.0, 256.0]]))
    assert not list(tmp_path.iterdir())


def test_unknown_values_become_zero(tmp_path):
    np.save(tmp_path / "a.npy", np.array([[[np.nan, np.inf], [-1, 2]]]))
    assert read_depth(tmp_path / "a.npy").tolist() == [[0, 0], [0, 2]]


@pytest.mark.parametrize(
    "values", [np.ones((4, 4, 3)), np.ones((4, 4), np.uint8), np.array([[{}]]), np.ones(5)]
)
def test_other_arrays_are_refused(tmp_path, values):
    np.save(tmp_path / "a.npy", values)
    with pytest.raises(InputError, match=r"a\.npy"):
        read_depth(tmp_path / "a.npy")


@pytest.mark.parametrize("name", ["a.png", "a.pfm", "a.npy"])
def test_truncated_files_are_refused(tmp_path, name):
    path = tmp_path / name
    write_depth(path, np.random.default_rng(0).uniform(1, 9, (40, 40)))
    data = path.read_bytes()
    for length in (0, 5, 20, len(data) // 2):
        path.write_bytes(data[:length])
        with pytest.raises(InputError):
            read_depth(path)


def test_preview_is_red_near_blue_far_and_black_where_unknown():
    near, far, unknown = colour_depth(np.array([[1.0, 50.0, 0.0]]))[0].astype(int)
    assert near[0] > near[2] and far[2] > far[0] and not unknown.any()
