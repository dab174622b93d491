"""Laser scans and other clouds, as bare points: KITTI's .bin, PLY, PCD, LAS and LAZ."""

import re
import warnings
from pathlib import Path

import numpy as np

from recon.errors import InputError
from recon.formats.clouds import load_open3d, quiet_open3d

SCAN_SUFFIXES = (".bin", ".ply", ".pcd", ".las", ".laz")
KITTI_RECORD_BYTES = 16
LAS_CHUNK = 1_000_000
HEADER_BYTES = 65536
PLY_HEADER = re.compile(
    rb"(?:\xef\xbb\xbf)?ply\s+format\s+(?P<format>\w+)(?P<before>.*?)\nelement\s+vertex\s+(?P<count>\d+)"
    rb"(?P<vertex>.*?)(?:\nelement.*?)?\nend_header[ \t]*\r?\n",
    re.DOTALL,
)
PCD_HEADER_END = re.compile(rb"^DATA[ \t]+(\w+)[ \t]*\r?\n", re.MULTILINE)
BYTE_ORDERS = {b"binary_little_endian": "<", b"binary_big_endian": ">"}
PLY_TYPES = {
    name: code
    for code, names in {
        "i1": "char int8",
        "u1": "uchar uint8",
        "i2": "short int16",
        "u2": "ushort uint16",
        "i4": "int int32",
        "u4": "uint uint32",
        "f4": "float float32",
        "f8": "double float64",
    }.items()
    for name in names.split()
}


def read_scan(path: Path) -> np.ndarray:
    """(N, 3), N > 0, in a binary file's own precision. NaN points (no return) are left out."""
    suffix = path.suffix.lower()
    if suffix not in SCAN_SUFFIXES:
        raise InputError(f"{path} is not named as a scan. Use one of {', '.join(SCAN_SUFFIXES)}.")
    try:
        path.open("rb").close()
    except OSError as error:
        raise InputError(f"{path} cannot be read: {error.strerror}. Check the path.") from error
    reader = {".bin": _read_kitti, ".ply": _read_ply, ".pcd": _read_pcd}.get(suffix, _read_las)
    points = reader(path)
    if len(points) == 0:
        raise InputError(f"{path} holds no points. Export it again.")
    if not np.isfinite(points).all():
        points = points[np.isfinite(points).all(1)]
        if len(points) == 0:
            raise InputError(f"Every point of {path} is NaN or infinite. Export it again.")
    return points


def _read_kitti(path: Path) -> np.ndarray:
    # nuScenes has five numbers a point, which may pass for four.
    if path.stat().st_size % KITTI_RECORD_BYTES or path.name.lower().endswith(".pcd.bin"):
        raise InputError(
            f"{path} is truncated or not a KITTI scan, which has four float32 numbers a point. "
            "Copy it again, or convert it to PLY."
        )
    return np.fromfile(path, "<f4").reshape(-1, 4)[:, :3].astype(np.float32)


def _read_las(path: Path) -> np.ndarray:
    import laspy

    try:
        with laspy.open(path) as file:
            points, done = np.empty((file.header.point_count, 3)), 0
            for chunk in file.chunk_iterator(LAS_CHUNK):
                points[done : done + len(chunk)] = np.column_stack([chunk.x, chunk.y, chunk.z])
                done += len(chunk)
    except (laspy.LaspyException, ValueError, RuntimeError) as error:
        raise _damaged(path) from error
    if done < len(points):
        raise _damaged(path)
    return points


def _read_ply(path: Path) -> np.ndarray:
    with path.open("rb") as file:
        header = PLY_HEADER.match(file.read(HEADER_BYTES))
    if header is None:
        raise _damaged(path)
    if b"\nelement" in header["before"]:
        return _read_open3d(path)
    order, vertex = BYTE_ORDERS.get(header["format"]), header["vertex"].decode("latin-1")
    fields = [
        (name, (order or "") + PLY_TYPES.get(kind, kind), 1)
        for kind, name in re.findall(r"^\s*property\s+(\w+)\s+(\S+)", vertex, re.MULTILINE)
    ]
    return _read_rows(path, header.end(), int(header["count"]), fields, binary=bool(order))


def _read_pcd(path: Path) -> np.ndarray:
    with path.open("rb") as file:
        start = file.read(HEADER_BYTES)
    if (end := PCD_HEADER_END.search(start)) is None:
        raise _damaged(path)
    if end[1] == b"binary_compressed":
        return _read_open3d(path)
    lines = map(str.split, start[: end.start()].decode("latin-1").splitlines())
    header = {words[0]: words[1:] for words in lines if words}
    try:
        names, count = header["FIELDS"], int(header["POINTS"][0])
        columns = names, header["TYPE"], header["SIZE"], header.get("COUNT", ["1"] * len(names))
        fields = [
            (name, f"<{kind.lower()}{size}", int(repeats))
            for name, kind, size, repeats in zip(*columns, strict=True)
        ]
    except (LookupError, ValueError) as error:
        raise _damaged(path) from error
    return _read_rows(path, end.end(), count, fields, binary=end[1] == b"binary")


def _read_rows(
    path: Path, start: int, count: int, fields: list[tuple[str, str, int]], binary: bool
) -> np.ndarray:
    """The x, y and z of `count` rows. A field has a name, a type and a number of values.

    Open3D makes up the points that a file lacks, and corrupts memory on PCL's padding fields.
    """
    if count == 0:
        return np.empty((0, 3))
    try:
        axes = [[name for name, _, _ in fields].index(axis) for axis in "xyz"]
        if binary:
            record = np.dtype([("", kind, (repeats,)) for _, kind, repeats in fields])
            rows = np.memmap(path, record, "r", start, (count,))
            values = [rows[f"f{axis}"][:, 0] for axis in axes]
            return np.stack(values, 1, dtype=np.result_type(np.float32, *values))
        columns = [sum(repeats for _, _, repeats in fields[:axis]) for axis in axes]
        with path.open("rb") as file, warnings.catch_warnings(action="ignore"):  # Of blank lines.
            file.seek(start)
            points = np.loadtxt(file, usecols=columns, max_rows=count, ndmin=2)
    except (ValueError, TypeError, OverflowError) as error:
        raise _damaged(path) from error
    if len(points) < count:
        raise _damaged(path)
    return points


def _read_open3d(path: Path) -> np.ndarray:
    try:
        with quiet_open3d():
            cloud = load_open3d().t.io.read_point_cloud(str(path), format=path.suffix[1:].lower())
    except RuntimeError as error:
        raise _damaged(path) from error
    if "positions" not in cloud.point:
        raise _damaged(path)
    points = cloud.point["positions"].numpy()
    return points if points.dtype.kind == "f" else points.astype(np.float64)


def _damaged(path: Path) -> InputError:
    kind = path.suffix[1:].upper()
    return InputError(f"{path} is empty, truncated or not a {kind} file. Export it again.")
