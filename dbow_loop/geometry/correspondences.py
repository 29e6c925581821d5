"""Correspondences for a pose. A loop is rare, so every feature may be compared with every other."""

import cv2
import numpy as np

from dbow_loop.geometry.matching import match_all
from dbow_loop.geometry.observations import Observations
from dbow_loop.geometry.two_view import locally_consistent
from dbow_loop.keyframe import Keyframe

_MAX_HAMMING, _RATIO = 64, 0.9


class NoPoseError(Exception):
    """The inputs allow no pose of this kind. The text says why, in a few words and without numbers."""


NO_POSE = (NoPoseError, np.linalg.LinAlgError, cv2.error)  # all that a solver may raise


def counterparts(anchor: Keyframe, other: Keyframe) -> np.ndarray:
    """For each of the anchor's features, its row in `other`, or -1."""
    pairs = locally_consistent(
        anchor, other, match_all(anchor.features, other.features, _MAX_HAMMING, _RATIO)
    )
    rows = np.full(len(anchor.features), -1)
    rows[pairs[:, 0]] = pairs[:, 1]
    return rows


def shared_observations(anchor: Keyframe, other: Keyframe) -> tuple[np.ndarray, Observations, Observations]:
    """The anchor's rows that both keyframes see, and each one's measurements of those."""
    own, theirs = Observations.of(anchor), Observations.of(other).take(counterparts(anchor, other))
    rows = np.flatnonzero(own.seen & theirs.seen)
    return rows, own.take(rows), theirs.take(rows)
