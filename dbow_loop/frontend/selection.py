"""How far a camera has travelled, measured in changes of view, and so which frames become keyframes.

One step of travel is the change that earns a keyframe. Counting in steps, not in frames or seconds,
makes the judge indifferent to frame rate, speed and stops.
"""

from collections.abc import Callable
from typing import Generic, TypeVar

import cv2
import numpy as np

from dbow_loop.features.dense import scaled
from dbow_loop.features.keypoints import Features
from dbow_loop.geometry.matching import match_all
from dbow_loop.support.kernels import kernel

_SIDE = 32  # small enough that sensor noise and vibration average out
_BLOCK = 8
_NOISE = 1.0  # grey levels at that size
_CHANGED_SHARE = 0.5  # of the textured blocks; someone who walks past changes fewer
_FULL_SHIFT = 0.1  # of an image of area 1; about where the blocks of two thumbnails lose all correlation
_MIN_MATCHES, _MIN_SHARE = 8, 0.05
_SAMPLE = 300  # features that are enough for a median
_MAX_HAMMING, _RATIO = 50, 0.8
Summary = TypeVar("Summary")


class KeyframeSelector(Generic[Summary]):
    """Follows one camera. Change is measured from the last whole step, so noise never adds up."""

    def __init__(self) -> None:
        self.distance = 0.0
        self.change = 0.0  # of the last frame
        self._anchor: Summary | None = None

    def advance(self, summary: Summary, measure: Callable[[Summary, Summary], float], step: float) -> bool:
        """Take in a frame, and say whether it completes a step."""
        if self._anchor is not None:
            self.change = measure(self._anchor, summary)
            whole = int(self.distance)
            self.distance = max(self.distance, whole + min(1.0, self.change / step))
            if int(self.distance) == whole:
                return False
        self._anchor = summary
        return True


def feature_change(before: Features, after: Features, size: tuple[int, int]) -> float:
    """`view_change` for a front end that gives no image: how far its features have shifted."""
    after = after[np.arange(0, len(after), len(after) // _SAMPLE + 1)]
    pairs = match_all(after, before, _MAX_HAMMING, _RATIO)
    if len(pairs) < max(_MIN_MATCHES, _MIN_SHARE * min(len(before), len(after))):
        return 1.0
    shifts = np.sort(np.hypot(*(after.pixels[pairs[:, 0]] - before.pixels[pairs[:, 1]]).T))
    return min(1.0, float(shifts[len(shifts) // 2]) / (size[0] * size[1]) ** 0.5 / _FULL_SHIFT)


def outline(thumbnail: np.ndarray) -> np.ndarray:
    """What `view_change` compares: no shading, which changes little with motion and much with light."""
    small = scaled(thumbnail, _SIDE, _SIDE).astype(np.float32)
    return small - cv2.blur(small, (5, 5))


@kernel()
def view_change(before: np.ndarray, after: np.ndarray) -> float:
    """0 for the same view at any exposure, about 1 for another: one minus the correlation of most blocks."""
    changes = np.empty((_SIDE // _BLOCK * 2 - 1) ** 2)
    textured, pixels = 0, _BLOCK * _BLOCK
    for top in range(0, _SIDE - _BLOCK + 1, _BLOCK // 2):
        for left in range(0, _SIDE - _BLOCK + 1, _BLOCK // 2):
            aa = bb = ab = 0.0
            for y in range(top, top + _BLOCK):
                for x in range(left, left + _BLOCK):
                    u, v = float(before[y, x]), float(after[y, x])
                    aa, bb, ab = aa + u * u, bb + v * v, ab + u * v
            if max(aa, bb) > pixels * _NOISE**2:
                change = 1 - ab / max(np.sqrt(aa * bb), 1e-9)
                place = textured  # an insertion sort, largest first; numba's own sort is slow to compile
                while place and changes[place - 1] < change:
                    changes[place] = changes[place - 1]
                    place -= 1
                changes[place] = change
                textured += 1
    return changes[int(textured * _CHANGED_SHARE)] if textured else 0.0
