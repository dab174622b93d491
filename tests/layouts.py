"""Generated views, saved in each layout as its own tools would, with no help from recon."""

import json

import cv2
import numpy as np
from PIL import Image
from scipy.spatial.transform import Rotation


def name(number):
    return f"frame {number:02d}.png"


def save_images(folder, views):
    folder.mkdir(parents=True, exist_ok=True)
    for number, view in enumerate(views):
        Image.fromarray(view.image).save(folder / name(number), compress_level=1)


def words(*arrays):
    return " ".join(str(x) for array in arrays for x in np.ravel(array).tolist())


def colmap(folder, views, model_at="sparse/0", images_at="images", ids=None, points=(), k=None):
    """A text model. Every view sees all of `points`."""
    save_images(folder / images_at, views)
    cameras, images, ids = ["# Cameras"], ["# Images"], ids or range(1, len(views) + 1)
    for number, (key, view) in enumerate(zip(ids, views, strict=True)):
        camera = view.camera
        (fx, _, cx), (_, fy, cy), _ = camera.intrinsics
        model, focal, radial = ("PINHOLE", [fx, fy], []) if k is None else ("SIMPLE_RADIAL", fx, k)
        cameras.append(
            f"{key} {model} {words(camera.size[::-1], focal, cx + 0.5, cy + 0.5, radial)}"
        )
        turn = Rotation.from_matrix(camera.extrinsics[:3, :3]).as_quat(scalar_first=True)
        images.append(f"{key} {words(turn, camera.extrinsics[:3, 3])} {key} {name(number)}")
        images.append(" ".join(f"1 1 {index + 1}" for index in range(len(points))))
    tracks = [
        f"{index + 1} {words(point)} 0 0 0 0.5 " + " ".join(f"{key} {index}" for key in ids)
        for index, point in enumerate(points)
    ]
    (folder / model_at).mkdir(parents=True)
    for part, lines in (("cameras", cameras), ("images", images), ("points3D", tracks)):
        (folder / model_at / f"{part}.txt").write_text("\n".join(lines) + "\n")
    return folder


def transforms(folder, views, **shared):
    save_images(folder / "images", views)
    frames = []
    for number, view in enumerate(views):
        (fx, _, cx), (_, fy, cy), _ = view.camera.intrinsics
        height, width = view.camera.size
        pose = view.camera.pose * [1, -1, -1, 1]
        own = {"fl_x": fx, "fl_y": fy, "cx": cx + 0.5, "cy": cy + 0.5, "w": width, "h": height}
        frames.append(
            {"file_path": f"./images/{name(number)}", "transform_matrix": pose.tolist(), **own}
        )
    (folder / "transforms.json").write_text(json.dumps({**shared, "frames": frames}, indent=1))
    return folder


def llff(folder, views):
    save_images(folder / "images", views)
    rows = []
    for view in views:
        right, down, forward, centre = view.camera.pose[:3].T
        lens = *view.camera.size, view.camera.intrinsics[0, 0]
        rows.append([*np.column_stack([down, right, -forward, centre, lens]).ravel(), 0.5, 2])
    np.save(folder / "poses_bounds.npy", rows)
    return folder


def poses(folder, views):
    save_images(folder / "images", views)
    np.savetxt(folder / "K.txt", views[0].camera.intrinsics)
    np.savetxt(folder / "poses.txt", [view.camera.pose.ravel() for view in views])
    return folder


def middlebury(folder, views):
    save_images(folder, views)
    lines = [str(len(views))]
    for number, view in enumerate(views):
        turn, shift = view.camera.extrinsics[:3, :3], view.camera.extrinsics[:3, 3]
        lines.append(f"{name(number)} {words(view.camera.intrinsics, turn, shift)}")
    (folder / "temple_par.txt").write_text("\n".join(lines) + "\n")
    return folder


def through_lens(wide, camera, k):
    """The picture that `camera` takes with radial distortion `k`, from a `wide` view there."""
    pixels = np.indices(camera.size, np.float32)[::-1].reshape(2, -1).T[:, None].copy()
    where = cv2.undistortPoints(
        pixels, camera.intrinsics, np.array([k, 0, 0, 0]), P=wide.camera.intrinsics
    )
    return cv2.remap(wide.image, where.reshape(*camera.size, 2), None, cv2.INTER_CUBIC)


def write_pairs(path, pairs):
    """MVSNet's pair.txt, from each view's sources."""
    lines = [str(len(pairs))]
    for view, sources in pairs.items():
        scored = (f"{source} {len(sources) - rank}" for rank, source in enumerate(sources))
        lines += [str(view), " ".join([str(len(sources)), *scored])]
    path.write_text("\n".join(lines) + "\n")
