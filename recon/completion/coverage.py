"""How measurements are spread over a frame."""

from dataclasses import dataclass

import cv2
import numpy as np


@dataclass(frozen=True)
class Coverage:
    gap: np.ndarray  # (H, W) float32: pixels to the nearest measurement.
    nearest: np.ndarray  # (H, W) float32: that measurement.
    spacing: float  # How far the typical measurement's share of the frame reaches, in pixels.

    @property
    def dense(self) -> bool:
        """Whether this is a map with holes, like a depth camera's, and not separate points."""
        return self.spacing == 0


def measure_coverage(sparse: np.ndarray) -> Coverage:
    """`sparse` is (H, W) float32, with 0 where missing and at least one measurement."""
    missing = sparse == 0
    gap, owner = cv2.distanceTransformWithLabels(
        missing.view(np.uint8), cv2.DIST_L2, 5, labelType=cv2.DIST_LABEL_PIXEL
    )
    values = sparse[~missing]
    owner = owner.astype(np.intp) - 1  # Labels count the measurements from 1, row by row.
    reach = np.zeros(len(values), np.float32)
    np.maximum.at(reach, owner.ravel(), gap.ravel())
    return Coverage(gap, values[owner], float(np.median(reach)))


def closed(gap: np.ndarray, radius: float) -> np.ndarray:
    """(H, W) bool: the pixels that no empty disc of this radius covers."""
    return distance_to(gap > radius) > radius


def distance_to(mask: np.ndarray) -> np.ndarray:
    """(H, W) float32: pixels to the nearest true one; huge if there is none."""
    return cv2.distanceTransform((~mask).view(np.uint8), cv2.DIST_L2, 5)
