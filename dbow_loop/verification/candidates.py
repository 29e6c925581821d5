"""The few old keyframes that are worth verifying: both channels propose, and islands compete."""

from dataclasses import dataclass

import numpy as np
from numba import njit

from dbow_loop.bits import popcount
from dbow_loop.config import Config
from dbow_loop.database.keyframe import Keyframe
from dbow_loop.database.keyframe_map import KeyframeMap
from dbow_loop.database.route import Stop
from dbow_loop.verification.matching import lanes

ISLAND = 3.0  # steps along a route that count as one place
_SHORTLIST = 12
_MAX_POSTINGS = 1_000_000  # reached from about 20,000 keyframes; common words cost most and say least
_HAMMING_WEIGHTS = np.exp(-((np.arange(257) / 32) ** 2))
_BUCKETS = 16384
_FLOOR_SETTERS = 3  # covisible keyframes; the oldest, which share the least
_MEMBER_WEIGHT = 0.1

Ranking = list[tuple[int, float]]  # (keyframe id, score), best first


def by_words(query: Keyframe, keyframes: KeyframeMap, recent: set[int], config: Config) -> Ranking:
    """The inverted index's shortlist, scored as a share of what a view of the same place scores."""
    shortlist = keyframes.words.query(
        query.bow, max(_SHORTLIST, 3 * config.candidates), recent, _MAX_POSTINGS
    )
    if not shortlist:
        return []
    weights = _HAMMING_WEIGHTS if config.hamming_weighting else np.ones_like(_HAMMING_WEIGHTS)
    words = query.bow.feature_words
    own = (lanes(query.features), words, keyframes.words.idf(words), *_chains(words), weights)

    def score(key: int) -> float:
        descriptors, other_words = keyframes.described_words(key)
        return _shared_words(*own, descriptors.view(np.uint64), other_words)

    ranking = sorted(((key, score(key)) for key, _ in shortlist), key=lambda row: -row[1])
    yardstick = ranking[0][1]  # at the start of a route, or after a cut, there is no better one
    if covisible := keyframes.covisible(query):
        yardstick = min(map(score, sorted(covisible)[:_FLOOR_SETTERS])) or yardstick
    elif (route := keyframes.route(query.info)).stops:
        yardstick = max(yardstick, score(route.nearest(query.travel - 1).info.id))
    return [(key, value / max(yardstick, 1e-12)) for key, value in ranking]


def by_appearance(place: np.ndarray, keyframes: KeyframeMap, recent: set[int], config: Config) -> Ranking:
    return keyframes.places.query(place, max(_SHORTLIST, 3 * config.candidates), recent)


@dataclass
class _Island:
    leader: Stop
    covisible: set[int]
    score: float


def island_leaders(ranking: Ranking, keyframes: KeyframeMap) -> list[Stop]:
    """The best keyframe of each group, best group first. A group is near on a route, or shares landmarks."""
    islands: list[_Island] = []
    for key, score in ranking:
        stop = keyframes.stops[key]
        for island in islands:
            if abs(stop.steps_from(island.leader)) <= ISLAND or key in island.covisible:
                island.score += _MEMBER_WEIGHT * score
                break
        else:
            islands.append(_Island(stop, keyframes.covisible_with(key), score))
    return [island.leader for island in sorted(islands, key=lambda island: -island.score)]


@njit(cache=True)
def _chains(words: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """A hash table from words to features: each bucket's first feature, and each feature's next."""
    first, following = np.full(_BUCKETS, -1, np.int16), np.empty(len(words), np.int16)
    for feature, word in enumerate(words):
        following[feature] = first[word % _BUCKETS]
        first[word % _BUCKETS] = feature
    return first, following


@njit(cache=True)
def _shared_words(
    descriptors: np.ndarray,
    words: np.ndarray,
    idf: np.ndarray,
    first: np.ndarray,
    following: np.ndarray,
    weights: np.ndarray,
    other_descriptors: np.ndarray,
    other_words: np.ndarray,
) -> float:
    """Each query feature counts once, by its IDF and its closest counterpart with the same word."""
    best = np.zeros(len(words))
    hits, count = np.empty(len(other_words), np.int32), 0
    for other, word in enumerate(other_words):  # a branch here would be mispredicted all the time
        hits[count] = other
        count += first[word % _BUCKETS] >= 0
    for other in hits[:count]:
        word = other_words[other]
        feature = first[word % _BUCKETS]
        while feature >= 0:
            if words[feature] == word:
                distance = 0
                for lane in range(4):
                    distance += popcount(descriptors[feature, lane] ^ other_descriptors[other, lane])
                best[feature] = max(best[feature], idf[feature] * weights[distance])
            feature = following[feature]
    return best.sum() / np.sqrt(max(len(other_words), 1))
