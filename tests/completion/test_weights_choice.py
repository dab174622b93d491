import logging

import pytest

from recon import CompletionSettings, DepthCompleter


@pytest.mark.parametrize(
    ("name", "file", "restricted"),
    [("default", "completion", False), ("kitti", "completion-kitti", True)],
)
def test_only_the_kitti_weights_announce_their_licence(caplog, name, file, restricted):
    with caplog.at_level(logging.INFO, "recon"):
        assert DepthCompleter(CompletionSettings(name)).weights.stem == file
    assert ("non-commercial" in caplog.text) == restricted
