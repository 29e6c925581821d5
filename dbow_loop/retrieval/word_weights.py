"""Word weights, trained or live, and the norm that they give each stored keyframe."""

import math

import numpy as np

from dbow_loop.retrieval.inverted_index import COUNT_BITS, MAX_COUNT, InvertedIndex, prefetch_run
from dbow_loop.support.kernels import kernel
from dbow_loop.vocabulary.scoring import Scoring, norm
from dbow_loop.vocabulary.vocabulary import Vocabulary

_ONE = float(1 << 26)  # in fixed point; the square of any logarithm here still fits 62 bits
_LIMB_BITS = 31
_WORDS_AT_ONCE = 4096
_MAX_TRAINED_WEIGHT = 16.0  # a floor of 1e-7 under a word's training frequency


class TrainedWeights:
    """The vocabulary's own weights: a keyframe's norm never changes."""

    def __init__(self, vocabulary: Vocabulary) -> None:
        self._vocabulary = vocabulary
        self._norms = np.zeros(0)

    def reserve(self, slots: int) -> None:
        self._norms.resize(slots, refcheck=False)

    def of(self, words: np.ndarray) -> np.ndarray:
        return self._vocabulary.weights.take(words)

    def norms(self, slots: int) -> np.ndarray:
        return self._norms[:slots]

    def enter(self, slot: int, words: np.ndarray, counts: np.ndarray) -> None:
        self._norms[slot] = norm(
            self.of(words) * counts, self._vocabulary.weighting, self._vocabulary.scoring
        )

    def leave(self, words: np.ndarray) -> None:
        """Nothing depends on the other keyframes."""

    def postpone(self) -> None:
        """There is nothing to put off."""

    def catch_up(self) -> None:
        """Nothing was put off."""


class LiveWeights:
    """idf = log(m + N) - log(m p + n), for n of N keyframes, training frequency p and prior strength m.

    Call the terms A and B. A keyframe's L1 norm is A sum(c) - sum(c B) over its counts c, and a word's B
    changes only for the keyframes on its list. The sums are integers, so an erase undoes an add exactly.
    `enter` and `leave` are called while the keyframe is not in the index.
    """

    def __init__(self, vocabulary: Vocabulary, index: InvertedIndex, prior_strength: float) -> None:
        self._vocabulary = vocabulary
        self._index = index
        self._strength = prior_strength
        self._keyframes = 0
        self._logs = self._log_holders(np.arange(len(vocabulary), dtype=np.int32))  # each word's B
        self._postponed = False
        self._squared = vocabulary.scoring is Scoring.L2
        # L1: sum(c), sum(c B). L2: sum(c^2), sum(c^2 B), and sum(c^2 B^2) in two limbs.
        self._sums = [np.zeros(0, np.int64) for _ in range(4 if self._squared else 2)]
        self._fixed_norms = TrainedWeights(vocabulary) if vocabulary.scoring is Scoring.DOT_PRODUCT else None

    def reserve(self, slots: int) -> None:
        for sums in self._sums:
            sums.resize(slots, refcheck=False)
        if self._fixed_norms:
            self._fixed_norms.reserve(slots)

    def of(self, words: np.ndarray) -> np.ndarray:
        self.catch_up()
        return (self._log_keyframes() - self._logs.take(words)) / _ONE

    def norms(self, slots: int) -> np.ndarray:
        self.catch_up()
        if self._fixed_norms:
            return self._fixed_norms.norms(slots)
        a = self._log_keyframes()
        if not self._squared:
            return (a * self._sums[0][:slots] - self._sums[1][:slots]) / _ONE
        c, cb, high, low = (sums[:slots].astype(np.float64) for sums in self._sums)
        return np.sqrt(np.maximum(a * (a * c - 2 * cb) + high * (1 << _LIMB_BITS) + low, 1)) / _ONE

    def enter(self, slot: int, words: np.ndarray, counts: np.ndarray) -> None:
        if self._fixed_norms:
            self._fixed_norms.enter(slot, words, counts)
        factors = counts.astype(np.int64) ** (2 if self._squared else 1)
        self._sums[0][slot] = factors.sum()
        self._keyframes += 1
        if not self._postponed:
            for sums, term in zip(self._sums[1:], self._shift(words, entering=True), strict=True):
                sums[slot] = factors @ term

    def leave(self, words: np.ndarray) -> None:
        self._keyframes -= 1
        self._shift(words, entering=False)

    def postpone(self) -> None:
        """Leave the sums alone until `catch_up`, which walks the whole index once."""
        self._postponed = True

    def catch_up(self) -> None:
        if not self._postponed:
            return
        for sums in self._sums[1:]:
            sums.fill(0)
        for start in range(0, len(self._vocabulary), _WORDS_AT_ONCE):
            words = np.arange(start, min(start + _WORDS_AT_ONCE, len(self._vocabulary)), dtype=np.int32)
            words = words[self._index.lengths(words) > 0]  # the others' logarithms are right already
            self._logs[words] = logs = self._log_holders(words)
            self._spread(words, self._terms(logs))
        self._postponed = False

    def _shift(self, words: np.ndarray, entering: bool) -> list[np.ndarray]:
        """Tell the holders of `words` of one holder more or less. Returns their new terms."""
        old, new = self._logs.take(words), self._log_holders(words, entering)
        self._logs[words], terms = new, self._terms(new)
        self._spread(words, [after - before for before, after in zip(self._terms(old), terms, strict=True)])
        return terms

    def _spread(self, words: np.ndarray, steps: list[np.ndarray]) -> None:
        runs = self._index.runs(words)
        for sums, step in zip(self._sums[1:], steps, strict=True):
            _add_along_lists(self._index.pool, runs, step, self._squared, sums)

    def _terms(self, b: np.ndarray) -> list[np.ndarray]:
        return [b, *np.divmod(b * b, 1 << _LIMB_BITS)] if self._squared else [b]

    def _log_holders(self, words: np.ndarray, extra: int = 0) -> np.ndarray:
        trained = np.minimum(self._vocabulary.weights.take(words), _MAX_TRAINED_WEIGHT)
        holders = self._strength * np.exp(-trained) + (self._index.lengths(words) + extra)
        return np.floor(np.log(holders) * _ONE).astype(np.int64)

    def _log_keyframes(self) -> int:
        # One step up, so that rounding never leaves a word with no weight.
        return math.floor(math.log(self._strength + self._keyframes) * _ONE) + 1


@kernel(nogil=True)
def _add_along_lists(
    pool: np.ndarray, runs: np.ndarray, steps: np.ndarray, squared: bool, sums: np.ndarray
) -> None:
    for run in range(len(runs)):
        prefetch_run(pool, runs, run)
        step = steps[runs[run, 0]]
        for cell in range(np.uint64(runs[run, 1]), np.uint64(runs[run, 2])):
            count = np.int64(pool[cell] & MAX_COUNT)
            sums[np.uint64(pool[cell] >> COUNT_BITS)] += step * (count * count if squared else count)
