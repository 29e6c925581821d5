"""The keyframes most like a query, found through an inverted index."""

from collections.abc import Iterable
from numbers import Integral

import numpy as np

from dbow_loop.errors import InputError
from dbow_loop.retrieval.inverted_index import COUNT_BITS, MAX_COUNT, MAX_SLOTS, InvertedIndex, prefetch_run
from dbow_loop.retrieval.word_weights import LiveWeights, TrainedWeights
from dbow_loop.support.kernels import kernel
from dbow_loop.vocabulary.bow_vector import BowVector, group
from dbow_loop.vocabulary.scoring import Scoring, Weighting, norm, overlap, scores_from_overlaps
from dbow_loop.vocabulary.vocabulary import Vocabulary

_SLOT_STEP = 4096
_NO_WORDS = np.zeros(0, np.int32)
_MIN_PRIOR, _MAX_PRIOR = 0.01, 1e6  # what the fixed-point sums have room for


class KeyframeDatabase:
    """Bags of words under integer keys. For one thread at a time.

    With `live_idf`, word weights follow the stored keyframes, and the trained weights count for
    `prior_strength` keyframes. `weighting` and `scoring` override the vocabulary's.
    """

    def __init__(
        self,
        vocabulary: Vocabulary,
        live_idf: bool = True,
        prior_strength: float = 100.0,
        weighting: Weighting | None = None,
        scoring: Scoring | None = None,
    ) -> None:
        if not _MIN_PRIOR <= prior_strength <= _MAX_PRIOR:
            raise InputError(
                f"prior_strength must be from {_MIN_PRIOR} to {_MAX_PRIOR:.0f}, not {prior_strength}"
            )
        self._vocabulary = vocabulary.with_types(weighting, scoring)
        self._index = InvertedIndex(len(vocabulary))
        self._weights = (
            LiveWeights(self._vocabulary, self._index, prior_strength)
            if live_idf and self._vocabulary.weighting.uses_idf
            else TrainedWeights(self._vocabulary)
        )
        self._slots: dict[int, int] = {}
        self._free_slots: list[int] = []
        self._keys = np.zeros(0, np.int64)  # by slot
        self._words: list[np.ndarray] = []  # by slot

    def __len__(self) -> int:
        return len(self._slots)

    def __contains__(self, key: object) -> bool:
        return key in self._slots

    def add(self, key: int, bow: BowVector) -> None:
        self._insert(key, *self._entries(bow))

    def add_all(self, keyframes: Iterable[tuple[int, BowVector]]) -> None:
        """`add` each (key, bow), with one pass over the whole index at the end: quicker for a large map."""
        self._insert_all((key, *self._entries(bow)) for key, bow in keyframes)

    def add_all_words(self, keyframes: Iterable[tuple[int, np.ndarray]]) -> None:
        """`add_all` from the word of each feature, which spares making the vectors."""
        weighted = self._vocabulary.weights > 0

        def entries(feature_words: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
            checked = self._vocabulary.checked_words(feature_words)
            words, starts, _ = group(checked, weighted.take(checked))
            return words.copy(), self._capped(starts[1:] - starts[:-1])

        self._insert_all((key, *entries(feature_words)) for key, feature_words in keyframes)

    def _insert_all(self, rows: Iterable[tuple[int, np.ndarray, np.ndarray]]) -> None:
        self._weights.postpone()
        for row in rows:
            self._insert(*row)
        self._weights.catch_up()

    def _insert(self, key: int, words: np.ndarray, counts: np.ndarray) -> None:
        if not isinstance(key, Integral) or not -(1 << 63) <= int(key) < 1 << 63:
            raise InputError(f"a keyframe's key must be a whole number of 64 bits, not {key!r}")
        if key in self._slots:
            raise InputError(f"keyframe {key} is in the database already")
        if len(self) == MAX_SLOTS:
            raise InputError(f"the database is full: it holds {MAX_SLOTS} keyframes")
        slot = self._free_slots.pop() if self._free_slots else len(self)
        if slot == len(self._keys):
            self._keys.resize(slot + _SLOT_STEP, refcheck=False)
            self._words += [_NO_WORDS] * _SLOT_STEP
            self._weights.reserve(len(self._keys))
        self._weights.enter(slot, words, counts)
        self._index.add(slot, words, counts)
        self._slots[key], self._keys[slot], self._words[slot] = slot, key, words

    def erase(self, key: int) -> None:
        if key not in self._slots:
            raise InputError(f"keyframe {key} is not in the database")
        slot = self._slots.pop(key)
        words, self._words[slot] = self._words[slot], _NO_WORDS
        self._index.erase(slot, words)
        self._weights.leave(words)
        self._free_slots.append(slot)

    def idf(self, words: np.ndarray) -> np.ndarray:
        """The weight that each word has now."""
        words = self._vocabulary.checked_words(words)
        return np.where(self._vocabulary.weights.take(words) > 0, self._weights.of(words), 0.0)

    def query(
        self, bow: BowVector, count: int, exclude: Iterable[int] = (), max_postings: int | None = None
    ) -> list[tuple[int, float]]:
        """Up to `count` (key, score) of keyframes that share a word with `bow`: best first, ties by key.

        With `max_postings`, the commonest words are left out until the others' lists are that short.
        """
        if not isinstance(count, Integral) or count < 0:
            raise InputError(f"count must be a whole number from 0, not {count!r}")
        words, counts = self._entries(bow)
        scoring = self._vocabulary.scoring
        weights = self._weights.of(words)
        values = weights * counts
        values /= norm(values, self._vocabulary.weighting, scoring)
        if max_postings is not None and (lengths := self._index.lengths(words)).sum() > max_postings:
            rarest = np.argsort(lengths, kind="stable")
            kept = np.sort(rarest[lengths[rarest].cumsum() <= max_postings])
            words, values, weights = words[kept], values[kept], weights[kept]
        norms = self._weights.norms(len(self) + len(self._free_slots))
        overlaps = np.zeros(len(norms))
        _sum_overlaps(
            self._index.pool, self._index.runs(words), scoring.value, values, weights, norms, overlaps
        )
        overlaps[[self._slots[key] for key in exclude if key in self._slots]] = 0

        slots = np.flatnonzero(overlaps > 0)
        if len(slots) > count:
            found = overlaps[slots]
            slots = slots[found >= np.partition(found, -count)[-count]]
        slots = slots[np.lexsort((self._keys[slots], -overlaps[slots]))[:count]]
        scores = scores_from_overlaps(scoring, overlaps[slots], values)
        return list(zip(self._keys[slots].tolist(), scores.tolist(), strict=True))

    def _entries(self, bow: BowVector) -> tuple[np.ndarray, np.ndarray]:
        if not isinstance(bow, BowVector):
            raise InputError(f"a BowVector is needed, not {type(bow).__name__}")
        words = self._vocabulary.checked_words(bow.words)
        if (
            (words[1:] <= words[:-1]).any()
            or bow.counts.shape != words.shape
            or bow.counts.min(initial=1) < 1
        ):
            raise InputError("a BowVector needs sorted, distinct words with a positive count each")
        return words, self._capped(bow.counts)

    def _capped(self, counts: np.ndarray) -> np.ndarray:
        most = MAX_COUNT if self._vocabulary.weighting.counts_repeats else 1
        return np.minimum(counts, most).astype(np.int32, copy=False)


@kernel(nogil=True, error_model="numpy")
def _sum_overlaps(
    pool: np.ndarray,
    runs: np.ndarray,
    scoring: int,
    values: np.ndarray,
    weights: np.ndarray,
    norms: np.ndarray,
    overlaps: np.ndarray,
) -> None:
    # Runs come in word order, so a keyframe's sum rounds the same wherever its postings lie.
    for run in range(len(runs)):
        prefetch_run(pool, runs, run)
        value, weight = values[runs[run, 0]], weights[runs[run, 0]]
        for cell in range(np.uint64(runs[run, 1]), np.uint64(runs[run, 2])):
            slot = np.uint64(pool[cell] >> COUNT_BITS)
            overlaps[slot] += overlap(scoring, value, (pool[cell] & MAX_COUNT) * weight / norms[slot])
