"""A completed frame as a coloured cloud."""

import numpy as np

from recon.formats.clouds import Cloud
from recon.fusion.streaks import streaks
from recon.scene.camera import Camera


def frame_cloud(image: np.ndarray, depth: np.ndarray, trusted: np.ndarray, camera: Camera) -> Cloud:
    """The pixels of the mask `trusted`, less any streaks."""
    y, x = np.nonzero(trusted & ~streaks(depth, camera))
    return Cloud(camera.unproject(x, y, depth[y, x]).astype(np.float32), image[y, x])
