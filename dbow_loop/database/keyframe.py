"""A keyframe, as the judge needs it."""

from dataclasses import dataclass, field, replace
from functools import cached_property

import numpy as np

from dbow_loop.database.route import Stop
from dbow_loop.features.keypoints import Features
from dbow_loop.result import KeyframeInfo
from dbow_loop.sensors import Sensors
from dbow_loop.vocabulary.bow_vector import BowVector
from dbow_loop.vocabulary.vocabulary import Vocabulary


@dataclass(frozen=True, eq=False)
class Keyframe:
    info: KeyframeInfo
    travel: float  # steps along its route
    clock: int  # nanoseconds along its route, less the time spent standing
    features: Features
    bow: BowVector
    patches: np.ndarray | None  # int8, see `Background.remove`; None without the second channel
    sensors: Sensors = field(default_factory=Sensors)

    @property
    def stop(self) -> Stop:
        return Stop(self.info, self.travel, self.clock)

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
