"""Laser scans and other clouds, as bare points: KITTI's .bin, PLY, PCD, LAS and LAZ."""

import re
from pathlib import Path

import numpy as np

from recon.errors import InputError
from recon.formats.clouds import load_open3d

SCAN_SUFFIXES = (".bin", ".ply", ".pcd", ".las", ".laz")
KITTI_RECORD_BYTES = 16
LAS_CHUNK = 1_000_000
HEADER_BYTES = 65536
PLY_HEADER = re.compile(
    rb"ply\s+format\s+(?P<format>\w+)(?P<before>.*?)\nelement\s+vertex\s+(?P<count>\d+)"
    rb"(?P<vertex>.*?)(?:\nelement.*?)?\nend_header[ \t]*\r?\n",
    re.DOTALL,
)
PCD_TEXT_HEADER = re.compile(rb"POINTS\s+(?P<count>\d+)\s+DATA\s+ascii\s*?\n")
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
    """(N, 3), N > 0, in the file's precision. Points with NaN (no return) are left out."""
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
    """Binary vertices are copied straight from the file: Open3D does not notice a cut one."""
    with path.open("rb") as file:
        header = PLY_HEADER.match(file.read(HEADER_BYTES))
    if header is None:
        raise _damaged(path)
    count, order = int(header["count"]), BYTE_ORDERS.get(header["format"])
    fields = re.findall(r"property\s+(\w+)\s+(\S+)", header["vertex"].decode("latin-1"))
    if order is None:
        _check_lines(path, header.end(), count)
    if order is None or b"\nelement" in header["before"] or count == 0:
        return _read_open3d(path)
    try:
        record = np.dtype([(name, order + PLY_TYPES[kind]) for kind, name in fields])
        vertices = np.memmap(path, record, "r", header.end(), (count,))
        points = np.empty((count, 3), np.result_type(np.float32, record["x"]))
        for axis, name in enumerate("xyz"):
            points[:, axis] = vertices[name]
    except (ValueError, KeyError, OverflowError) as error:
        raise _damaged(path) from error
    return points


def _read_pcd(path: Path) -> np.ndarray:
    with path.open("rb") as file:
        header = PCD_TEXT_HEADER.search(file.read(HEADER_BYTES))
    if header:
        _check_lines(path, header.end(), int(header["count"]))
    return _read_open3d(path)


def _check_lines(path: Path, start: int, count: int) -> None:
    """Open3D makes up the points that a text file lacks."""
    with path.open("rb") as file:
        file.seek(start)
        if sum(1 for _ in file) < count:
            raise _damaged(path)


def _read_open3d(path: Path) -> np.ndarray:
    open3d = load_open3d()
    try:
        with open3d.utility.VerbosityContextManager(open3d.utility.VerbosityLevel.Error):
            cloud = open3d.t.io.read_point_cloud(str(path), format=path.suffix[1:].lower())
    except RuntimeError as error:
        raise _damaged(path) from error
    if "positions" not in cloud.point:
        raise _damaged(path)
    points = cloud.point["positions"].numpy()
    return points if points.dtype.kind == "f" else points.astype(np.float64)


def _damaged(path: Path) -> InputError:
    kind = path.suffix[1:].upper()
    return InputError(f"{path} is empty, truncated or not a {kind} file. Export it again.")
