"""What to write beside a run's cloud, and under which names."""

from dataclasses import dataclass

from recon.errors import InputError

MESH_FORMATS = ("ply", "obj", "glb")
CLOUD_FORMATS = ("ply", "pcd", "xyz", "las")
REPORT_NAME = "report.html"
# Every file and folder that is made from `cloud.ply`, and so goes stale with it.
EXPORT_NAMES = (
    REPORT_NAME,
    "colmap/images",
    "colmap/sparse",
    *(f"mesh.{suffix}" for suffix in MESH_FORMATS),
    *(f"cloud.{suffix}" for suffix in CLOUD_FORMATS if suffix != "ply"),
    *(f"thinned.{suffix}" for suffix in CLOUD_FORMATS),
)


@dataclass(frozen=True)
class ExportSettings:
    mesh: str | None = None  # One of MESH_FORMATS.
    cloud_format: str | None = None  # One of CLOUD_FORMATS, for a copy of the cloud.
    spacing: float | None = None  # The least distance between points, in the scene's units.
    colmap: bool = False
    report: bool = True

    def __post_init__(self) -> None:
        for option, value, known in (
            ("--mesh-format", self.mesh, MESH_FORMATS),
            ("--cloud-format", self.cloud_format, CLOUD_FORMATS),
        ):
            if value is not None and value not in known:
                raise InputError(f"{option} is {value!r}. Give one of {', '.join(known)}.")
        if self.spacing is not None and not 0 < self.spacing < float("inf"):
            raise InputError(
                f"--spacing is {self.spacing}. Give a distance over 0, in the scene's units."
            )
