"""Filling the holes of a filtered stereo depth map, where that can be done accurately."""

import numpy as np

from recon.completion.cloud import streaks
from recon.completion.completer import CompletedDepth, DepthCompleter
from recon.scene.camera import Camera

MIN_CONFIDENCE = 0.9


def fill_holes(
    completer: DepthCompleter,
    image: np.ndarray,
    stereo: np.ndarray,
    scan: np.ndarray,
    camera: Camera,
) -> CompletedDepth:
    """`stereo` and `scan` are (H, W), 0 for none. The confidence is 0 but for the new pixels."""
    known = np.where(stereo > 0, stereo, scan)
    if not known.any():
        return CompletedDepth(known, np.zeros_like(known))
    result = completer(image, known)
    new = (stereo == 0) & (result.confidence > MIN_CONFIDENCE) & ~streaks(result.depth, camera)
    return CompletedDepth(result.depth, result.confidence * new)
