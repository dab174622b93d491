"""Everything that is written beside a run's cloud."""

from pathlib import Path

from recon.exports.settings import ExportSettings
from recon.formats.clouds import Cloud
from recon.mvs.run_folder import RunFolder, RunRecord
from recon.progress import Progress


def write_exports(
    run: RunFolder, record: RunRecord, cloud: Cloud, settings: ExportSettings, progress: Progress
) -> list[Path]:
    """`cloud` is what `cloud.ply` holds, so already thinned; `record.fusion` describes it."""
    return []
