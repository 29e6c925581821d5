"""What a camera still sees when the scene should have passed, and so says nothing about where it is.

That is a part of the robot, a vehicle ahead, a projector's pattern, or a print that repeats along the floor.
"""

from collections import deque
from typing import NamedTuple

import cv2
import numpy as np

from dbow_loop.features.dense import patches_within
from dbow_loop.geometry.coverage import beyond_one_object
from dbow_loop.geometry.matching import match_features
from dbow_loop.geometry.two_view import grid_cells, locally_consistent, shifts
from dbow_loop.keyframe import Keyframe

_LIFETIME = 7  # steps in which most of a view passes
_MAX_HAMMING, _RATIO = 56, 1.0  # a ratio test would hide just what repeats
_SHAKE = 0.025  # of an image of area 1: 14 pixels of 640×480
_GRID, _REGIONS = 24, 10  # along each side of the view
_NEIGHBOURHOOD = 1.2  # cells
_DENSE = 0.2  # share of the features in a neighbourhood; each is only found again half of the time


class Passing(NamedTuple):
    """What is left of a view."""

    features: np.ndarray  # whether each is
    patches: np.ndarray | bool = True  # likewise
    still: int = 0  # how many features had not moved at all
    lasting: float = 0.0  # share of the regions that are left in which some feature lasts too


class Recurrence:
    """Follows one camera."""

    def __init__(self) -> None:
        self._steps: deque[Keyframe] = deque(maxlen=2 * _LIFETIME)

    def learn(self, keyframe: Keyframe) -> None:
        """Take in a keyframe that completes a step."""
        self._steps.append(keyframe)

    def passing(self, keyframe: Keyframe) -> Passing:
        still, lasting = self._recurring(keyframe)
        recurring = still | lasting
        if not recurring.any():
            return Passing(~recurring)
        columns, rows = grid_cells(keyframe.features.pixels, keyframe.info.size, _GRID)
        hits, features = (
            np.bincount(rows * _GRID + columns, each, _GRID**2).reshape(_GRID, _GRID).astype(np.float32)
            for each in (recurring, None)
        )
        near_hits, near_features = (
            cv2.GaussianBlur(each, (0, 0), _NEIGHBOURHOOD) for each in (hits, features)
        )
        passing = near_hits <= _DENSE * (near_features + 1)
        patches = True if passing.all() else patches_within(np.uint8(255) * passing)
        kept = passing[rows, columns] & ~recurring
        regions = (1, _REGIONS) @ grid_cells(keyframe.features.pixels, keyframe.info.size, _REGIONS)
        left, repeating = (np.bincount(regions, each, _REGIONS**2) > 0 for each in (kept, lasting))
        # Along the rim of one object, some is always left. A print has over a quarter beyond any object.
        scattered = 4 * beyond_one_object(repeating.reshape(_REGIONS, _REGIONS).astype(np.float32))
        share = min((left & repeating).sum(), scattered) / max(left.sum(), 1)
        return Passing(kept, patches, int(still.sum()), float(share))

    def _recurring(self, keyframe: Keyframe) -> tuple[np.ndarray, np.ndarray]:
        """The features that were at the same pixels a while ago, and those in view for twice as long."""
        still, seen = np.zeros(len(keyframe.features), bool), np.zeros(len(keyframe.features), int)
        if len(self._steps) >= _LIFETIME:
            for age in sorted({_LIFETIME - 1, _LIFETIME, len(self._steps)}):  # two in a row, for what blinks
                if age > _LIFETIME and not seen.any():
                    break
                old = self._steps[-age]
                sides = keyframe.features, keyframe.bow.direct_index, old.features, old.bow.direct_index
                pairs = locally_consistent(keyframe, old, match_features(*sides, _MAX_HAMMING, _RATIO))
                own = pairs[:, 0]
                if age <= _LIFETIME:
                    still[own] |= np.maximum(*np.abs(shifts(keyframe, old, pairs))) < _SHAKE
                seen[own] += age >= _LIFETIME
        return still, seen > 1
