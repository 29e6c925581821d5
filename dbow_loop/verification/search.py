"""Which old keyframes are compared with a query, and how closely. It sets the cost, and accepts nothing."""

import math
from itertools import zip_longest
from typing import NamedTuple

from dbow_loop.config import Config
from dbow_loop.keyframe import Keyframe, KeyframeEntry
from dbow_loop.map.keyframe_map import KeyframeMap
from dbow_loop.retrieval.candidates import ISLAND, Ranking, island_leaders
from dbow_loop.verification.pair_evidence import PLENTY, Comparer, FeatureEvidence, PatchEvidence

_CLIMB = 3  # keyframes that a hypothesis may gain or lose in one move
_PROMISING = 2  # new places whose patches are weighed, and places that get a second look
_FEW_MATCHES = 3  # of a first look, that make a second one worthwhile
_CHANCE_MATCHES, _CHANCE_EXCESS = 8, 0.05  # what unrelated views give
_CELLS_PER_EXCESS = 40
_LOYALTY = 0.1  # logarithm of the likeness that is worth leaving the predicted keyframe by a step


class Prediction(NamedTuple):
    """Where a loop hypothesis expects the camera."""

    entry: KeyframeEntry  # where it last was
    distance: float  # along that trajectory
    by_features: bool


class Candidate(NamedTuple):
    entry: KeyframeEntry
    features: FeatureEvidence
    patches: PatchEvidence


def promise(candidate: Candidate) -> float:
    """Above 0 for any hint of the same place, however far from a loop."""
    excess = candidate.patches.over_negatives - _CHANCE_EXCESS
    return candidate.features.cells / _CELLS_PER_EXCESS + (0.0 if math.isnan(excess) else excess)


def compare_candidates(
    query: Keyframe,
    predictions: list[Prediction],
    rankings: tuple[Ranking, Ranking],
    recent: set[int],
    keyframes: KeyframeMap,
    config: Config,
) -> list[Candidate]:
    """Measure the predicted places and a few new ones, which the rankings take turns to propose."""
    compare = Comparer(query, keyframes, config)
    by_words, by_view = (island_leaders(ranking, keyframes) for ranking in rankings)
    places: list[list[KeyframeEntry]] = []
    for prediction in predictions:
        if (top := _follow(prediction, compare, keyframes, recent)) is not None:
            _join(places, top, 0, True)
            if prediction.by_features and len(places) == 1 and compare.first_look(top) < PLENTY:
                places[0] += _beside(top, keyframes, recent)  # patches cannot follow a view that has turned
    followed = len(places)
    # While a revisit is in plain view, the best proposal is the only rival worth its cost.
    wanted = 1 if places and compare.first_look(places[0][0]) >= PLENTY else config.candidates
    for entry in dict.fromkeys(entry for turn in zip_longest(by_words, by_view) for entry in turn if entry):
        _join(places, entry, followed, len(places) < followed + wanted)
    best = list(dict.fromkeys(_best_of(place, place is places[0], by_words, compare) for place in places))
    alike = sorted(best[followed:], key=compare.agreement, reverse=True)[:_PROMISING]
    matched = [each for each in best if each in by_words + alike[:1] + best[:followed]]
    by_matches = sorted(matched, key=compare.first_look, reverse=True)[:_PROMISING]
    closer = [each for each in by_matches if compare.first_look(each) >= _FEW_MATCHES]
    closer += best[:1] if followed and predictions[0].by_features else []
    return [
        Candidate(
            entry,
            compare.second_look(entry) if entry in closer else FeatureEvidence(),
            compare.patches(entry, thoroughly=entry in closer),
        )
        for entry in best
        if entry in closer + best[:followed] + alike
    ]


def _best_of(
    place: list[KeyframeEntry], leading: bool, by_words: list[KeyframeEntry], compare: Comparer
) -> KeyframeEntry:
    """Features are matched only in the leading place, and where words have proposed it."""
    with_features = leading or any(each in by_words for each in place)

    def likeness(entry: KeyframeEntry) -> float:
        matches = compare.first_look(entry) if with_features else 0
        return compare.agreement(entry) + math.log(matches + _CHANCE_MATCHES) + _LOYALTY * (entry is place[0])

    return max(place, key=likeness) if len(set(place)) > 1 else place[0]


def _follow(
    prediction: Prediction, compare: Comparer, keyframes: KeyframeMap, recent: set[int]
) -> KeyframeEntry | None:
    """Climb the patches' agreement from the predicted keyframe."""
    trajectory = keyframes.trajectory(prediction.entry.info)
    if not trajectory.entries:  # they were erased or retired
        return None
    top = trajectory.nearest(prediction.distance)
    if abs(top.distance - prediction.distance) > 2 * ISLAND:
        return None
    for _ in range(_CLIMB):
        itself = [] if top.info.id in recent else [top]
        higher = max(
            itself + _beside(top, keyframes, recent),
            key=lambda each: compare.agreement(each) - _LOYALTY * abs(each.distance - prediction.distance),
            default=None,
        )
        if higher is None or higher is top:
            return higher
        top = higher
    return top


def _beside(entry: KeyframeEntry, keyframes: KeyframeMap, recent: set[int]) -> list[KeyframeEntry]:
    trajectory = keyframes.trajectory(entry.info)
    return [
        each for each in (trajectory.beside(entry, side) for side in (1, -1)) if each.info.id not in recent
    ]


def _join(places: list[list[KeyframeEntry]], entry: KeyframeEntry, followed: int, or_add: bool) -> None:
    """The first `followed` places are narrow, so that a proposal cannot pull a hypothesis off its course."""
    for number, place in enumerate(places):
        if abs(entry.steps_from(place[0])) <= (ISLAND / 2 if number < followed else ISLAND):
            place.append(entry)
            return
    if or_add:
        places.append([entry])
