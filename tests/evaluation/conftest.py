import json
import shutil

import pytest

from examples import make_benchmark


@pytest.fixture(scope="session")
def original(tmp_path_factory):
    root = tmp_path_factory.mktemp("benchmark")
    make_benchmark.make_dtu(root, "scan9")
    make_benchmark.make_tnt(root, "Barn")
    make_benchmark.make_kitti(root)
    return root


@pytest.fixture
def example(original, tmp_path, monkeypatch):
    """A copy of the example benchmark, as the working folder."""
    root = shutil.copytree(original, tmp_path / "données [red]")
    monkeypatch.chdir(root)
    for name in ("DTU", "TNT", "KITTI"):
        monkeypatch.delenv(f"RECON_{name}", raising=False)
    return root


@pytest.fixture
def scores(cli):
    """What `recon eval --json --dataset ARGUMENTS` prints."""

    def run(*arguments):
        done = cli("eval", "--json", "--dataset", *arguments)
        assert done.status == 0, done.err
        return json.loads(done.out)

    return run


@pytest.fixture
def refusal(cli):
    """The message with which `recon eval --dataset ARGUMENTS` refuses its input."""

    def run(*arguments):
        done = cli("eval", "--dataset", *arguments)
        assert (done.status, done.out) == (2, "")
        return done.err

    return run
