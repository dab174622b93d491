"""What earlier releases wrote must still open. Never regenerate the files in this folder."""

import shutil
from pathlib import Path

import pytest

import recon


def test_a_run_folder_of_format_1(tmp_path):
    shutil.unpack_archive(Path(__file__).with_name("run-1.zip"), tmp_path)
    stored = len(recon.read_cloud(tmp_path / "cloud.ply"))
    assert [path.name for path in recon.export(tmp_path)] == ["report.html"]
    result = recon.fuse(tmp_path)
    assert [view.size for view in result.record.views] == [(48, 64)] * 2
    assert result.record.fusion.points == pytest.approx(stored, rel=0.2)
