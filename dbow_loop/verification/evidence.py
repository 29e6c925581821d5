"""What one pair of keyframes says, in both channels."""

import math
from functools import cache, cached_property, partial
from typing import NamedTuple

import numpy as np

from dbow_loop.config import Config
from dbow_loop.geometry.patch_matching import Agreement, agreement, probes
from dbow_loop.keyframe import Keyframe, KeyframeEntry
from dbow_loop.map.keyframe_map import KeyframeMap
from dbow_loop.verification.feature_evidence import FeatureEvidence, weigh_features
from dbow_loop.verification.objects import Box

_NEGATIVE_STEPS, _MIN_NEGATIVE_STEPS = 7.0, 4.0
_NOISE_FLOOR = 8.0  # keeps the ratio of two tiny agreements from meaning anything
_USUAL_SPREAD = 30.0  # between unrelated views of one kind of scene
_CHANCE_WITHOUT_NEGATIVES = Agreement(
    150.0, 400.0
)  # as between two corridors: a trajectory too short to measure it


class NormalisedScore(NamedTuple):
    """The logarithm of each part of an Agreement over what this kind of scene gives by chance."""

    spread: float = 0.0
    whole: float = 0.0
    robust: float = (
        0.0  # `spread`, if the negative samples were no fair sample, such as noise or a blank wall
    )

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

    def flat_objects(self) -> list[tuple[KeyframeEntry, Box]]:
        """Those that the query was found to share with other keyframes."""
        boxes = {key: found.flat_object for key, found in self._features.items()}
        return [(self._keyframes.entries[key], box) for key, box in boxes.items() if box is not None]

    def features(self, entry: KeyframeEntry) -> FeatureEvidence:
        if entry.info.id not in self._features:
            self._features[entry.info.id] = weigh_features(
                self._query, self._keyframes[entry.info.id], self._config
            )
        return self._features[entry.info.id]

    def agreement(self, entry: KeyframeEntry) -> Agreement:
        """That of the dense patches; zero if either keyframe has none."""
        if entry.info.id not in self._agreements:
            self._agreements[entry.info.id] = self._agreement(self._probes, entry)
        return self._agreements[entry.info.id]

    def normalised(self, entry: KeyframeEntry) -> NormalisedScore:
        """Any two corridors agree more than a street does with itself at night, so chance is measured.

        Each keyframe is compared with negative samples: places a few steps along the other's trajectory.
        """
        if not self.agreement(entry).whole:
            return NormalisedScore()
        hidden = self.features(entry).flat_object
        compare = (
            self.agreement
            if hidden is None
            else partial(self._agreement, _probes_of(self._query.patches, hidden))
        )
        negatives = self._negatives(entry, self._query.entry)
        chances = [
            _mean([compare(negative) for negative in negatives]) if negatives else _CHANCE_WITHOUT_NEGATIVES
        ]
        for negative in [] if self._censored else self._negatives(self._query.entry, entry):
            chances.append(self._agreement(_probes_of(self._patches(negative.info.id), hidden), entry))
        own, chance = compare(entry), Agreement(*map(max, zip(*chances, strict=True)))
        return NormalisedScore(
            _log_ratio(own.spread, chance.spread),
            _log_ratio(own.whole, chance.whole),
            _log_ratio(own.spread, max(chance.spread, _USUAL_SPREAD)),
        )

    def _negatives(self, around: KeyframeEntry, avoid: KeyframeEntry) -> list[KeyframeEntry]:
        trajectory = self._keyframes.trajectory(around.info)
        if not trajectory.entries:
            return []
        return [
            negative
            for negative in (
                trajectory.nearest(around.distance + steps) for steps in (-_NEGATIVE_STEPS, _NEGATIVE_STEPS)
            )
            if min(abs(negative.steps_from(around)), abs(negative.steps_from(avoid))) >= _MIN_NEGATIVE_STEPS
            and self._patches(negative.info.id) is not None
        ]

    def _agreement(self, query_probes: np.ndarray | None, entry: KeyframeEntry) -> Agreement:
        patches = self._patches(entry.info.id)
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
