"""The few old keyframes that are worth verifying: both channels propose, and islands compete."""

from dataclasses import dataclass
from typing import Protocol

import numpy as np

from dbow_loop.config import Config
from dbow_loop.geometry.matching import lanes
from dbow_loop.keyframe import Keyframe, KeyframeEntry
from dbow_loop.retrieval.global_index import GlobalIndex
from dbow_loop.retrieval.keyframe_database import KeyframeDatabase
from dbow_loop.support.intrinsics import popcount
from dbow_loop.support.kernels import kernel

ISLAND = 3.0  # steps along a trajectory that count as one place
_SHORTLIST = 12
_MAX_POSTINGS = 1_000_000  # reached from about 20,000 keyframes; common words cost most and say least
_HAMMING_WEIGHTS = np.exp(-((np.arange(257) / 32) ** 2))
_BUCKETS = 16384
_FLOOR_SETTERS = 3  # covisible keyframes; the oldest, which share the least
_MEMBER_WEIGHT = 0.1

Ranking = list[tuple[int, float]]  # (keyframe id, score), best first


class Searchable(Protocol):
    """What retrieval needs of a map."""

    words: KeyframeDatabase
    places: GlobalIndex
    entries: dict[int, KeyframeEntry]

    def described_words(self, key: int) -> tuple[np.ndarray, np.ndarray]: ...
    def covisible(self, keyframe: Keyframe) -> set[int]: ...
    def covisible_with(self, key: int) -> set[int]: ...
    def one_step_before(self, keyframe: Keyframe) -> int | None: ...


def by_words(query: Keyframe, keyframes: Searchable, recent: set[int], config: Config) -> Ranking:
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
    normaliser = ranking[0][1]  # at the start of a trajectory, or after a cut, there is no better one
    if covisible := keyframes.covisible(query):
        normaliser = min(map(score, sorted(covisible)[:_FLOOR_SETTERS])) or normaliser
    elif (previous := keyframes.one_step_before(query)) is not None:
        normaliser = max(normaliser, score(previous))
    return [(key, value / max(normaliser, 1e-12)) for key, value in ranking]


def by_appearance(place: np.ndarray, keyframes: Searchable, recent: set[int], config: Config) -> Ranking:
    return keyframes.places.query(place, max(_SHORTLIST, 3 * config.candidates), recent)


@dataclass
class _Island:
    leader: KeyframeEntry
    covisible: set[int]
    score: float


def island_leaders(ranking: Ranking, keyframes: Searchable) -> list[KeyframeEntry]:
    """The best keyframe of each island, best first: neighbours on a trajectory, or covisible keyframes."""
    islands: list[_Island] = []
    for key, score in ranking:
        entry = keyframes.entries[key]
        for island in islands:
            if abs(entry.steps_from(island.leader)) <= ISLAND or key in island.covisible:
                island.score += _MEMBER_WEIGHT * score
                break
        else:
            islands.append(_Island(entry, keyframes.covisible_with(key), score))
    return [island.leader for island in sorted(islands, key=lambda island: -island.score)]


@kernel()
def _chains(words: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """A hash table from words to features: each bucket's first feature, and each feature's next."""
    first, following = np.full(_BUCKETS, -1, np.int16), np.empty(len(words), np.int16)
    for feature, word in enumerate(words):
        following[feature] = first[word % _BUCKETS]
        first[word % _BUCKETS] = feature
    return first, following


@kernel()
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
