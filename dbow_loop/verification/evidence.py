"""What one pair of keyframes says, in both channels."""

import math
from functools import cache, cached_property, partial
from typing import NamedTuple

import numpy as np

from dbow_loop.config import Config
from dbow_loop.database.keyframe import Keyframe
from dbow_loop.database.keyframe_map import KeyframeMap
from dbow_loop.database.route import Stop
from dbow_loop.verification.agreement import Agreement, agreement, probes
from dbow_loop.verification.feature_evidence import FeatureEvidence, weigh_features
from dbow_loop.verification.objects import Box

_DECOY_STEPS, _MIN_DECOY_STEPS = 7.0, 4.0
_NOISE_FLOOR = 8.0  # keeps the ratio of two tiny agreements from meaning anything
_USUAL_SPREAD = 30.0  # between unrelated views of one kind of scene
_CHANCE_WITHOUT_DECOYS = Agreement(150.0, 400.0)  # as between two corridors: a route too short to measure it


class Contrast(NamedTuple):
    """The logarithm of each part of an Agreement over what this kind of scene gives by chance."""

    spread: float = 0.0
    whole: float = 0.0
    robust: float = 0.0  # `spread`, if the decoys were no fair sample, such as noise or a blank wall

    @property
    def best(self) -> float:
        return max(self.spread, self.whole)


class Comparer:
    """Compares one query with old keyframes, each at most once."""

    def __init__(self, query: Keyframe, keyframes: KeyframeMap, config: Config, censored: bool) -> None:
        """A `censored` query has lost a repeated object, which the keyframes before it may still show."""
        self._query, self._keyframes, self._config, self._censored = query, keyframes, config, censored
        self._agreements: dict[int, Agreement] = {}
        self._features: dict[int, FeatureEvidence] = {}
        self._patches = cache(keyframes.patches)

    def flat_objects(self) -> list[tuple[Stop, Box]]:
        """Those that the query was found to share with other keyframes."""
        boxes = {key: found.flat_object for key, found in self._features.items()}
        return [(self._keyframes.stops[key], box) for key, box in boxes.items() if box is not None]

    def features(self, stop: Stop) -> FeatureEvidence:
        if stop.info.id not in self._features:
            self._features[stop.info.id] = weigh_features(
                self._query, self._keyframes[stop.info.id], self._config
            )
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
            else partial(self._agreement, _probes_of(self._query.patches, hidden))
        )
        decoys = self._decoys(stop, self._query.stop)
        chances = [_mean([compare(decoy) for decoy in decoys]) if decoys else _CHANCE_WITHOUT_DECOYS]
        for decoy in [] if self._censored else self._decoys(self._query.stop, stop):
            chances.append(self._agreement(_probes_of(self._patches(decoy.info.id), hidden), stop))
        own, chance = compare(stop), Agreement(*map(max, zip(*chances, strict=True)))
        return Contrast(
            _log_ratio(own.spread, chance.spread),
            _log_ratio(own.whole, chance.whole),
            _log_ratio(own.spread, max(chance.spread, _USUAL_SPREAD)),
        )

    def _decoys(self, around: Stop, avoid: Stop) -> list[Stop]:
        route = self._keyframes.route(around.info)
        if not route.stops:
            return []
        return [
            decoy
            for decoy in (route.nearest(around.travel + steps) for steps in (-_DECOY_STEPS, _DECOY_STEPS))
            if min(abs(decoy.steps_from(around)), abs(decoy.steps_from(avoid))) >= _MIN_DECOY_STEPS
            and self._patches(decoy.info.id) is not None
        ]

    def _agreement(self, query_probes: np.ndarray | None, stop: Stop) -> Agreement:
        patches = self._patches(stop.info.id)
        return Agreement() if patches is None or query_probes is None else agreement(query_probes, patches)

    @cached_property
    def _probes(self) -> np.ndarray | None:
        return _probes_of(self._query.patches)


def _probes_of(patches: np.ndarray | None, hidden: Box | None = None) -> np.ndarray | None:
    return None if patches is None else probes(patches, hidden)


def _mean(agreements: list[Agreement]) -> Agreement:
    return Agreement(*(sum(part) / len(part) for part in zip(*agreements, strict=True)))


def _log_ratio(own: float, chance: float) -> float:
    return math.log((own + _NOISE_FLOOR) / (chance + _NOISE_FLOOR))
