"""Flat objects, such as posters, of which the world may hold many copies."""

from dataclasses import replace
from itertools import combinations

import numpy as np

from dbow_loop.features.dense import patches_touching
from dbow_loop.keyframe import Keyframe, KeyframeEntry
from dbow_loop.vocabulary.vocabulary import Vocabulary

Box = np.ndarray  # ((left, top), (right, bottom)), in shares of the view
_OUTLINE = 0.02  # of the view, between an object's features and its edge
_APART = 8.0  # steps between two views that cannot be of one copy


def outside(keyframe: Keyframe, box: Box) -> np.ndarray:
    """Which of its features are not on the object."""
    at = keyframe.features.pixels / keyframe.info.size
    return ((at < box[0] - _OUTLINE) | (at > box[1] + _OUTLINE)).any(axis=1)


def repeated(objects: list[tuple[KeyframeEntry, Box]]) -> Box | None:
    """An object of the query that was found in two other places, and so tells nothing about where it is."""
    for (entry, box), (other, other_box) in combinations(objects, 2):
        overlapping = (np.maximum(box[0], other_box[0]) < np.minimum(box[1], other_box[1])).all()
        if overlapping and abs(entry.steps_from(other)) > _APART:
            return np.array([np.minimum(box[0], other_box[0]), np.maximum(box[1], other_box[1])])
    return None


def without(keyframe: Keyframe, box: Box, vocabulary: Vocabulary) -> Keyframe:
    patches = None if keyframe.patches is None else keyframe.patches * ~patches_touching(box)
    return replace(keyframe.only(outside(keyframe, box), vocabulary), patches=patches)
