"""What one pair of keyframes says, in units of the score: 1 is enough for a loop by default."""

import math
from dataclasses import dataclass
from functools import cached_property, partial
from typing import NamedTuple

import numpy as np

from dbow_loop.config import Config
from dbow_loop.database.keyframe import Keyframe
from dbow_loop.database.keyframe_map import KeyframeMap
from dbow_loop.database.route import Stop
from dbow_loop.verification.agreement import Agreement, agreement, probes
from dbow_loop.verification.geometry import epipolar_inliers, locally_consistent, on_one_plane, spots
from dbow_loop.verification.matching import match_features
from dbow_loop.verification.spread import beyond_one_object

_CHANCE_SPOTS = 3.0
_RELIEF = 0.7
_PLANE_NOISE = 0.04
_FLAT = 0.85
_CONVINCING_SPOTS = 16.0
_DECOY_STEPS = 7.0
_MIN_DECOY_STEPS = 4.0
_NOISE_FLOOR = 8.0
_CHANCE_WITHOUT_DECOYS = Agreement(150.0, 400.0)


@dataclass(frozen=True, eq=False)
class FeatureEvidence:
    matches: int  # that their neighbours confirm
    inliers: np.ndarray  # rows of (query feature, other feature); none unless there are enough
    inlier_count: int
    spread: float = 0.0  # spots of the view with an inlier, beyond any one object
    relief: float = 0.0  # spots with an inlier off the main plane
    flat_object: np.ndarray | None = None  # its box in the query, if the inliers are on little else

    @property
    def weight(self) -> float:
        noise = _PLANE_NOISE * self.inlier_count if self.flat_object is not None else 0
        return (
            max(0.0, self.spread + _RELIEF * max(0, self.relief - noise) - _CHANCE_SPOTS) / _CONVINCING_SPOTS
        )


class Contrast(NamedTuple):
    """The logarithm of each part of an Agreement over what this kind of scene gives by chance."""

    spread: float = 0.0
    whole: float = 0.0


class Comparer:
    """Compares one query with old keyframes, each at most once."""

    def __init__(self, query: Keyframe, keyframes: KeyframeMap, config: Config) -> None:
        self._query, self._keyframes, self._config = query, keyframes, config
        self._agreements: dict[int, Agreement] = {}
        self._features: dict[int, FeatureEvidence] = {}

    def features(self, stop: Stop) -> FeatureEvidence:
        if stop.info.id not in self._features:
            self._features[stop.info.id] = self._verify(self._keyframes[stop.info.id])
        return self._features[stop.info.id]

    def agreement(self, stop: Stop) -> Agreement:
        """That of the dense patches; zero if either keyframe has none."""
        if stop.info.id not in self._agreements:
            self._agreements[stop.info.id] = self._agreement(self._probes, stop)
        return self._agreements[stop.info.id]

    def contrast(self, stop: Stop) -> Contrast:
        """Any two corridors agree more than a street does with itself at night, so chance is measured.

        Each of the two keyframes is compared with decoys: places a few steps along the other's route.
        """
        if not self.agreement(stop).whole:
            return Contrast()
        hidden = self.features(stop).flat_object
        compare = (
            self.agreement
            if hidden is None
            else partial(self._agreement, self._probes_of(self._query, hidden))
        )
        chances = []
        if decoys := self._decoys(stop, self._query.stop):
            chances.append(
                Agreement(*(sum(part) / len(part) for part in zip(*map(compare, decoys), strict=True)))
            )
        for decoy in self._decoys(self._query.stop, stop):
            chances.append(self._agreement(self._probes_of(self._keyframes[decoy.info.id], hidden), stop))
        chance = map(max, zip(*chances, strict=True)) if chances else _CHANCE_WITHOUT_DECOYS
        parts = zip(compare(stop), chance, strict=True)
        return Contrast(*(math.log((own + _NOISE_FLOOR) / (other + _NOISE_FLOOR)) for own, other in parts))

    def _decoys(self, around: Stop, avoid: Stop) -> list[Stop]:
        route = self._keyframes.route(around.info)
        if not route.stops:
            return []
        decoys = (route.nearest(around.travel + steps) for steps in (-_DECOY_STEPS, _DECOY_STEPS))
        return [
            d for d in decoys if min(abs(d.steps_from(around)), abs(d.steps_from(avoid))) >= _MIN_DECOY_STEPS
        ]

    def _agreement(self, query_probes: np.ndarray | None, stop: Stop) -> Agreement:
        patches = self._keyframes[stop.info.id].patches
        return Agreement() if patches is None or query_probes is None else agreement(query_probes, patches)

    @cached_property
    def _probes(self) -> np.ndarray | None:
        return self._probes_of(self._query)

    @staticmethod
    def _probes_of(keyframe: Keyframe, hidden: np.ndarray | None = None) -> np.ndarray | None:
        return None if keyframe.patches is None else probes(keyframe.patches, hidden)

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
        flat = on_one_plane(query, other, inliers)
        relief = float(spots(query, inliers[~flat, 0]).sum())
        box, plane = None, spots(query, inliers[flat, 0])
        if flat.mean() >= _FLAT and beyond_one_object(plane, 1) <= 0.1 * plane.sum():
            box = np.percentile(query.features.pixels[inliers[flat, 0]] / query.info.size, [1, 99], axis=0)
        return FeatureEvidence(len(pairs), inliers, len(inliers), spread, relief, box)


def match_keyframes(query: Keyframe, other: Keyframe, config: Config) -> np.ndarray:
    return match_features(
        query.features,
        query.bow.direct_index,
        other.features,
        other.bow.direct_index,
        config.max_hamming,
        config.match_ratio,
    )
