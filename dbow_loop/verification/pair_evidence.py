"""What is measured on one pair of keyframes. The filter weighs it."""

import math
from functools import cache, cached_property
from itertools import chain
from typing import NamedTuple

import numpy as np

from dbow_loop.config import Config
from dbow_loop.geometry.coverage import beyond_one_object
from dbow_loop.geometry.matching import match_all, match_keyframes
from dbow_loop.geometry.overlay import FEWEST_MATCHES, Overlay, overlay
from dbow_loop.geometry.patch_matching import agreement, mirrored_probes, probes
from dbow_loop.geometry.two_view import epipolar_inliers, locally_consistent, occupied_cells, shift
from dbow_loop.keyframe import Keyframe, KeyframeEntry
from dbow_loop.map.keyframe_map import KeyframeMap

PLENTY = 100  # matches; more would say no more
# Negative samples, in steps from the match and from the query. Odd and even, for a light that blinks.
_AROUND_MATCH, _AROUND_QUERY, _NEAREST_NEGATIVE = (-6, 7), (-7,), 4
_TWO_CORRIDORS = math.log(400)  # their agreement stands in for negative samples, where there are none


class FeatureEvidence(NamedTuple):
    """What the matched ORB features say."""

    matches: int = 0  # that their neighbours confirm
    inliers: np.ndarray = np.empty((0, 2), np.int64)  # rows of (query feature, other feature)
    cells: float = 0.0  # of a 32×32 grid over the view, that hold an inlier
    spread: float = 0.0  # those of them that lie outside any one quarter of the view
    shift: float = 1.0  # of the inliers between the views, in an image of area 1
    overlay: Overlay = Overlay()


class PatchEvidence(NamedTuple):
    """Logarithms of the dense patches' agreement, over what chance gives. NaN where that is unknown."""

    over_negatives: float = math.nan  # the best of them
    over_mirrored: float = math.nan  # the query's mirror image
    scatter: float = math.nan  # the standard deviation among the negative samples


class Comparer:
    """Compares one query with old keyframes."""

    def __init__(self, query: Keyframe, keyframes: KeyframeMap, config: Config) -> None:
        self._query, self._keyframes, self._config = query, keyframes, config
        self._patches = cache(keyframes.patches)
        self._probes_of = cache(lambda entry: _probes(self._patches(entry.info.id)))
        self._matches: dict[int, np.ndarray] = {}
        self._agreements: dict[int, float] = {}

    def first_look(self, entry: KeyframeEntry) -> int:
        """The matches that the direct index finds and their neighbours confirm."""
        return len(self._direct_matches(entry))

    def second_look(self, entry: KeyframeEntry) -> FeatureEvidence:
        """Compare every feature with every other if need be, and lay the views on each other."""
        query, other, config = self._query, self._keyframes[entry.info.id], self._config
        if len(pairs := self._direct_matches(entry)) < PLENTY:
            pairs = match_all(query.features, other.features, config.max_hamming, config.match_ratio)
            pairs = locally_consistent(query, other, pairs)
        # Any few matches fit an epipolar geometry, but they may be enough to lay the views on each other.
        inliers = epipolar_inliers(query, other, pairs) if len(pairs) >= config.min_inliers else pairs
        verified = len(inliers) >= config.min_inliers
        if len(inliers) < FEWEST_MATCHES or not (verified or config.appearance):
            return FeatureEvidence(len(pairs), inliers)
        cells = [occupied_cells(*side) for side in zip((query, other), inliers.T, strict=True)]
        return FeatureEvidence(
            len(pairs),
            inliers,
            max(each.sum() for each in cells),  # of the view that is the more zoomed in
            max(map(beyond_one_object, cells)) * verified,
            shift(query, other, inliers),
            overlay(query, other, inliers),
        )

    def agreement(self, entry: KeyframeEntry) -> float:
        """The logarithm of the dense patches' agreement; 0 if either keyframe has none."""
        if entry.info.id not in self._agreements:
            self._agreements[entry.info.id] = self._agreement(self._probes, entry)
        return self._agreements[entry.info.id]

    def patches(self, entry: KeyframeEntry, thoroughly: bool) -> PatchEvidence:
        """Any two corridors agree more than a street does with itself at night, so chance is measured.

        Each keyframe is compared with negative samples: places a few steps along the other's trajectory.
        Unless `thoroughly`, that ends at the first which agrees as well.
        """
        if not (own := self.agreement(entry)):
            return PatchEvidence()
        query, chances = self._query.entry, []
        theirs = self._negatives(entry, _AROUND_MATCH, query)
        ours = self._negatives(query, _AROUND_QUERY, entry)
        for chance in chain(
            map(self.agreement, theirs), (self._agreement(self._probes_of(each), entry) for each in ours)
        ):
            chances.append(chance)
            if chance >= own and not thoroughly:
                return PatchEvidence(own - chance, 0.0)
        return PatchEvidence(
            own - max(chances if theirs else [*chances, _TWO_CORRIDORS]),
            own - self._agreement(self._mirrored_probes, entry),
            float(np.std(chances, ddof=1)) if chances[1:] else math.nan,
        )

    def _direct_matches(self, entry: KeyframeEntry) -> np.ndarray:
        if (key := entry.info.id) not in self._matches:
            query, other = self._query, self._keyframes[key]
            self._matches[key] = locally_consistent(query, other, match_keyframes(query, other, self._config))
        return self._matches[key]

    def _negatives(
        self, around: KeyframeEntry, steps: tuple[int, ...], avoid: KeyframeEntry
    ) -> list[KeyframeEntry]:
        trajectory = self._keyframes.trajectory(around.info)
        return [
            negative
            for negative in (
                trajectory.nearest(around.distance + each) for each in steps if trajectory.entries
            )
            if min(abs(negative.steps_from(around)), abs(negative.steps_from(avoid))) >= _NEAREST_NEGATIVE
            and self._patches(negative.info.id) is not None
        ]

    def _agreement(self, query_probes: np.ndarray | None, entry: KeyframeEntry) -> float:
        patches = self._patches(entry.info.id)
        return 0.0 if patches is None or query_probes is None else agreement(query_probes, patches)

    @cached_property
    def _probes(self) -> np.ndarray | None:
        return _probes(self._query.patches)

    @cached_property
    def _mirrored_probes(self) -> np.ndarray | None:
        patches, model = self._query.patches, self._keyframes.place_model
        return None if patches is None or model is None else mirrored_probes(patches, model.mirror)


def _probes(patches: np.ndarray | None) -> np.ndarray | None:
    return None if patches is None else probes(patches)
