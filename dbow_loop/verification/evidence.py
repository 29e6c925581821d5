"""What one pair of keyframes says, in units of the score: 1 is enough for a loop by default."""

import math
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from dbow_loop.config import Config
from dbow_loop.database.keyframe import Keyframe
from dbow_loop.database.keyframe_map import KeyframeMap
from dbow_loop.database.route import Stop
from dbow_loop.verification.agreement import agreement, probes
from dbow_loop.verification.geometry import epipolar_inliers, locally_consistent, off_the_plane, spots
from dbow_loop.verification.matching import match_features
from dbow_loop.verification.spread import beyond_one_object

_CHANCE_SPOTS = 3.0
_RELIEF = 0.7
_CONVINCING_SPOTS = 16.0
_DECOY_STEPS = 7.0
_MIN_DECOY_STEPS = 4.0
_NOISE_FLOOR = 8.0
_CHANCE_WITHOUT_DECOYS = 120.0


@dataclass(frozen=True, eq=False)
class FeatureEvidence:
    matches: int  # that their neighbours confirm
    inliers: np.ndarray  # rows of (query feature, other feature); none unless there are enough
    inlier_count: int
    spread: float = 0.0  # spots of the view with an inlier, beyond any one object
    relief: float = 0.0  # spots with an inlier off the main plane

    @property
    def weight(self) -> float:
        return max(0.0, self.spread + _RELIEF * self.relief - _CHANCE_SPOTS) / _CONVINCING_SPOTS


class Comparer:
    """Compares one query with old keyframes, each at most once."""

    def __init__(self, query: Keyframe, keyframes: KeyframeMap, config: Config) -> None:
        self._query, self._keyframes, self._config = query, keyframes, config
        self._agreements: dict[int, float] = {}
        self._features: dict[int, FeatureEvidence] = {}

    def features(self, stop: Stop) -> FeatureEvidence:
        if stop.info.id not in self._features:
            self._features[stop.info.id] = self._verify(self._keyframes[stop.info.id])
        return self._features[stop.info.id]

    def agreement(self, stop: Stop) -> float:
        """That of the dense patches; 0 if either keyframe has none."""
        key = stop.info.id
        if key not in self._agreements:
            patches = self._keyframes[key].patches
            self._agreements[key] = (
                0.0 if patches is None or self._probes is None else agreement(self._probes, patches)
            )
        return self._agreements[key]

    def contrast(self, stop: Stop) -> float:
        """The logarithm of the agreement over what this kind of scene gives by chance.

        Any two corridors agree more than a street does with itself at night. So chance is measured on
        decoys: each of the two keyframes is compared with places a few steps along the other's route.
        """
        query, keyframes = self._query, self._keyframes
        if not self.agreement(stop):
            return 0.0
        chances = []
        if decoys := self._decoys(stop, query.stop):
            chances.append(sum(map(self.agreement, decoys)) / len(decoys))
        for decoy in self._decoys(query.stop, stop):
            patches, others = keyframes[decoy.info.id].patches, keyframes[stop.info.id].patches
            if patches is not None and others is not None:
                chances.append(agreement(probes(patches), others))
        chance = max(chances, default=_CHANCE_WITHOUT_DECOYS)
        return math.log((self.agreement(stop) + _NOISE_FLOOR) / (chance + _NOISE_FLOOR))

    def _decoys(self, around: Stop, avoid: Stop) -> list[Stop]:
        route = self._keyframes.route(around.info)
        if not route.stops:
            return []
        decoys = (route.nearest(around.travel + steps) for steps in (-_DECOY_STEPS, _DECOY_STEPS))
        return [
            d for d in decoys if min(abs(d.steps_from(around)), abs(d.steps_from(avoid))) >= _MIN_DECOY_STEPS
        ]

    @cached_property
    def _probes(self) -> np.ndarray | None:
        return None if self._query.patches is None else probes(self._query.patches)

    def _verify(self, other: Keyframe) -> FeatureEvidence:
        query, config = self._query, self._config
        pairs = locally_consistent(query, other, match_keyframes(query, other, config))
        if len(pairs) < config.min_inliers:
            return FeatureEvidence(len(pairs), pairs[:0], 0)
        inliers = epipolar_inliers(query, other, pairs)
        if len(inliers) < config.min_inliers:
            return FeatureEvidence(len(pairs), pairs[:0], len(inliers))
        spread = (
            sum(beyond_one_object(spots(*side), 1) for side in zip((query, other), inliers.T, strict=True))
            / 2
        )
        relief = float(spots(query, off_the_plane(query, other, inliers)[:, 0]).sum())
        return FeatureEvidence(len(pairs), inliers, len(inliers), spread, relief)


def match_keyframes(query: Keyframe, other: Keyframe, config: Config) -> np.ndarray:
    return match_features(
        query.features,
        query.bow.direct_index,
        other.features,
        other.bow.direct_index,
        config.max_hamming,
        config.match_ratio,
    )
