"""A keyframe: the small entry that is always in memory, and the whole of it."""

from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import NamedTuple

import numpy as np

from dbow_loop.features.keypoints import Features
from dbow_loop.result import KeyframeInfo
from dbow_loop.sensors import Sensors
from dbow_loop.vocabulary.bow_vector import BowVector
from dbow_loop.vocabulary.vocabulary import Vocabulary


class KeyframeEntry(NamedTuple):
    """What is kept in memory of every keyframe."""

    info: KeyframeInfo
    distance: float
    clock: int

    def steps_from(self, other: "KeyframeEntry") -> float:
        """Signed distance from `other`; infinite if that is on another trajectory."""
        same_trajectory = (self.info.session, self.info.camera) == (other.info.session, other.info.camera)
        return self.distance - other.distance if same_trajectory else float("inf")


@dataclass(frozen=True, eq=False)
class Keyframe:
    info: KeyframeInfo
    distance: float  # steps along its trajectory
    clock: int  # nanoseconds along its trajectory, less the time spent standing
    features: Features
    bow: BowVector
    patches: np.ndarray | None  # int8, see `Background.remove`; None without the second channel
    sensors: Sensors = field(default_factory=Sensors)
    jpeg: bytes | None = None  # its thumbnail; a frame of features has none

    @property
    def entry(self) -> KeyframeEntry:
        return KeyframeEntry(self.info, self.distance, self.clock)

    def only(self, kept: np.ndarray, vocabulary: Vocabulary) -> "Keyframe":
        """With the features for which `kept` is true."""
        if kept.all():
            return self
        return replace(
            self, features=self.features[kept], bow=vocabulary.from_words(self.bow.feature_words[kept])
        )

    @cached_property
    def points(self) -> np.ndarray:
        """The features' positions, scaled to an image of area 1."""
        return self.features.pixels / np.float32(np.sqrt(self.info.size[0] * self.info.size[1]))
