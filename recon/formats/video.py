"""Frames of a video."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import cv2
import numpy as np

from recon.errors import InputError

VIDEO_SUFFIXES = (".mp4", ".mov", ".m4v", ".avi", ".mkv", ".webm")
MAX_FRAMES = 500_000
FEWEST_KEPT = 12
CANDIDATES = 4  # Frames that are compared for each one that is kept.


def sharp_frames(path: Path, most: int, each_second: float) -> Iterator[tuple[int, np.ndarray]]:
    """The number and (H, W, 3) RGB pixels of a sharp frame from each equal stretch of a video."""
    with _stretches(path, most, each_second) as (video, stretches):
        for stretch in stretches:
            candidates = []
            for number in stretch:
                if not video.grab():
                    break
                if (number - stretch[0]) % -(-len(stretch) // CANDIDATES) == 0:
                    candidates.append((int(number), video.retrieve()[1]))
            if candidates:
                number, frame = max(candidates, key=lambda candidate: _sharpness(candidate[1]))
                yield number, cv2.cvtColor(frame, cv2.COLOR_BGR2RGB)


def frame_sizes(path: Path, most: int, each_second: float) -> list[tuple[int, int]]:
    """(height, width) of each frame that `sharp_frames` would give."""
    with _stretches(path, most, each_second) as (video, stretches):
        height, width = video.get(cv2.CAP_PROP_FRAME_HEIGHT), video.get(cv2.CAP_PROP_FRAME_WIDTH)
        return [(int(height), int(width))] * len(stretches)


@contextmanager
def _stretches(
    path: Path, most: int, each_second: float
) -> Iterator[tuple[cv2.VideoCapture, list[np.ndarray]]]:
    video = cv2.VideoCapture(str(path.absolute()))
    try:
        total, rate = int(video.get(cv2.CAP_PROP_FRAME_COUNT)), video.get(cv2.CAP_PROP_FPS) or 30
        if not video.isOpened() or total < 2:
            raise InputError(f"{path} is truncated or not a video. Copy it again.")
        if total > MAX_FRAMES:
            raise InputError(f"{path} has over {MAX_FRAMES:,} frames. Cut it shorter.")
        count = min(total, most, max(FEWEST_KEPT, round(total / rate * each_second)))
        yield video, np.array_split(np.arange(total), count)
    finally:
        video.release()


def _sharpness(frame: np.ndarray) -> float:
    return cv2.norm(cv2.Laplacian(cv2.cvtColor(frame, cv2.COLOR_BGR2GRAY), cv2.CV_16S))
