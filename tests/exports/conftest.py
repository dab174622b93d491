import shutil

import pytest

from tests.exports.runs import FAR, exact_run


@pytest.fixture(scope="session")
def originals(tmp_path_factory):
    folder = tmp_path_factory.mktemp("exports")
    return {"near": exact_run(folder / "near"), "far": exact_run(folder / "far", FAR)}


@pytest.fixture
def near(originals, tmp_path):
    """A finished run that a test may change."""
    return shutil.copytree(originals["near"], tmp_path / "café [red] #1")


@pytest.fixture
def far(originals, tmp_path):
    """The same run in map coordinates."""
    return shutil.copytree(originals["far"], tmp_path / "far")
