"""How far a camera has travelled, for a front end that gives features and no image."""

import numpy as np

from dbow_loop.features.keypoints import Features
from dbow_loop.verification.matching import match_features
from dbow_loop.vocabulary.bow_vector import DirectIndex

_FULL_SHIFT = 0.1  # of an image of area 1; about where the blocks of two thumbnails lose all correlation
_MIN_MATCHES, _MIN_SHARE = 8, 0.05
_MAX_HAMMING, _RATIO = 50, 0.8


class FeatureOdometer:
    """Counts the same steps as `selection.Odometer`, from how far the features have shifted."""

    def __init__(self) -> None:
        self.travel = 0.0
        self.change = 0.0
        self._anchor: Features | None = None

    def advance(self, features: Features, size: tuple[int, int], step: float) -> bool:
        """Take in a frame, and say whether it completes a step."""
        if self._anchor is not None:
            self.change = _change(self._anchor, features, size)
            whole = int(self.travel)
            self.travel = max(self.travel, whole + min(1.0, self.change / step))
            if int(self.travel) == whole:
                return False
        self._anchor = features
        return True


def match_all(query: Features, other: Features, limit: int, ratio: float) -> np.ndarray:
    """`match_features`, comparing every feature with every other."""
    return match_features(query, _one_node(query), other, _one_node(other), limit, ratio)


def _one_node(features: Features) -> DirectIndex:
    count = len(features)
    return DirectIndex(
        np.zeros(1, np.int32), np.array([0, count], np.int32), np.arange(count, dtype=np.int32)
    )


def _change(before: Features, after: Features, size: tuple[int, int]) -> float:
    pairs = match_all(after, before, _MAX_HAMMING, _RATIO)
    if len(pairs) < max(_MIN_MATCHES, _MIN_SHARE * min(len(before), len(after))):
        return 1.0
    shifts = np.linalg.norm(after.pixels[pairs[:, 0]] - before.pixels[pairs[:, 1]], axis=1)
    return min(1.0, float(np.median(shifts) / np.sqrt(size[0] * size[1]) / _FULL_SHIFT))
