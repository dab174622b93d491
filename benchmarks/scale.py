"""`recon mvs` at scale, on generated scenes: 500 views against 50, and views of 24 megapixels."""

import argparse
import tempfile
from pathlib import Path

import cv2
import numpy as np

from benchmarks.measure import Targets, recon
from recon.formats.images import write_image
from recon.formats.pfm import read_pfm
from recon.training.scenes.render import look_at
from recon.training.scenes.textures import fractal_noise

DISTANCE, STEP = 1.0, 0.1


def wall_scene(folder: Path, count: int, size: tuple[int, int]) -> np.ndarray:
    """A walk along an endless slanted wall, so the cloud grows with the views. A plane needs
    only a homography, quick at any size. Returns the exact depth, the same in all views."""
    rng, (height, width) = np.random.default_rng(0), size
    noise = [fractal_noise(rng, 0.2, 3) for _ in range(36)]
    texture = 128 + 45 * np.block([[[x] for x in noise[n : n + 6]] for n in range(0, 36, 6)])
    texture = texture.clip(0, 255).astype(np.uint8)
    wall = np.diag([1.5 / width, 1.5 / width, 0, 1])[:, [0, 1, 3]]  # From texels to the world.
    (folder / "images").mkdir(parents=True)
    poses = []
    for number in range(count):
        camera = look_at((STEP * number, -0.3, -DISTANCE), (STEP * number, 0, 0), width, size)
        homography = camera.projection[:3] @ wall
        image = cv2.warpPerspective(
            texture, homography, (width, height), borderMode=cv2.BORDER_WRAP
        )
        write_image(folder / f"images/{number:04d}.jpg", image, quality=92)
        poses.append(camera.pose.ravel())
    np.savetxt(folder / "poses.txt", poses)
    np.savetxt(folder / "K.txt", camera.intrinsics)
    rays = camera.unproject(np.zeros(height), np.arange(height), np.ones(height)) - camera.centre
    return np.broadcast_to((DISTANCE / rays[:, 2])[:, None], size)


def many(scratch: Path, targets: Targets) -> None:
    costs = {}
    for count in (50, 500):
        scene, out = scratch / f"walk{count}", scratch / f"run{count}"
        wall_scene(scene, count, (360, 480))
        costs[count] = cost = recon("mvs", scene, "--out", out)
        cloud = (out / "cloud.ply").stat().st_size / 1e9
        print(f"{count} views: {cost.seconds:.1f} s, {cost.gigabytes:.2f} GB, cloud {cloud:.2f} GB")
    targets.at_most("time of 500 over 50", costs[500].seconds / costs[50].seconds, 11)
    growth = costs[500].gigabytes - costs[50].gigabytes
    targets.at_most("GB more, against three times the cloud's", growth, 3 * cloud)


def large(scratch: Path, targets: Targets) -> None:
    truth = wall_scene(scratch / "large", 3, (4000, 6000))
    cost = recon("mvs", scratch / "large", "--out", scratch / "run", "--max-size", 6000)
    depth = read_pfm(scratch / "run/depth_est/00000001.pfm")
    error = 6000 * STEP * (1 / depth - 1 / truth)[100:-100, 700:-700]  # Where both sources see.
    print(f"3 views of 24 MP: {cost.seconds:.0f} s; median error {np.median(abs(error)):.3f} px")
    targets.at_most("peak GB", cost.gigabytes, 8)
    step = max(abs(np.diff(np.median(error, axis))).max() for axis in (0, 1))
    targets.at_most("largest step between rows or columns, px", step, 0.05)


def main() -> None:
    parts = {part.__name__: part for part in (many, large)}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--only", choices=parts)
    only, targets = parser.parse_args().only, Targets()
    with tempfile.TemporaryDirectory() as scratch:
        for name in [only] if only else parts:
            parts[name](Path(scratch), targets)
    targets.finish()


if __name__ == "__main__":
    main()
