"""The soft bag of words of Eitz, Hays and Alexa (2012), for sets of real-valued vectors."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import ClassVar

import numpy as np

from dbow_loop.encoders.contract import (
    check_counts,
    checked_arrays,
    checked_set,
    sample_vectors,
    softmax,
    squared_distances,
    unit,
)
from dbow_loop.errors import InputError
from dbow_loop.support.array_file import Layout

WORDS = 500
SOFTNESS = 0.2
_ITERATIONS = 20  # of k-means; soft assignment hides what more would gain


@dataclass(frozen=True, eq=False)
class SoftWordsEncoder:
    """Each vector shares one vote among k-means words, by a Gaussian of its distance to them."""

    centre: np.ndarray  # of the input vectors
    words: np.ndarray  # words × input dimensions, from the centre
    sigma: np.ndarray  # a scalar: the Gaussian's width

    LAYOUT: ClassVar[Layout] = {"centre": (np.float32, 1), "words": (np.float32, 2), "sigma": (np.float32, 0)}

    @classmethod
    def from_arrays(cls, arrays: Mapping[str, np.ndarray]) -> "SoftWordsEncoder":
        """Rebuild an encoder from stored arrays, or say that they do not fit."""
        encoder = cls(**checked_arrays(arrays, cls.LAYOUT))
        if not (encoder.words.size and encoder.words.shape[1] == len(encoder.centre) and encoder.sigma > 0):
            raise InputError("the soft words' arrays do not fit together")
        return encoder

    @classmethod
    def fit(
        cls, sets: Sequence[np.ndarray], words: int = WORDS, softness: float = SOFTNESS, seed: int = 0
    ) -> "SoftWordsEncoder":
        """Cluster the corpus. Sigma is `softness` times the usual distance between neighbouring words."""
        from sklearn.cluster import KMeans

        check_counts(words=words)
        if words < 2 or not 0 < softness < np.inf:
            raise InputError(f"it takes 2 words or more and a softness above 0, not {words} and {softness}")
        # Each once, or the blank patches of a drawing would draw many words to one spot.
        vectors = np.unique(sample_vectors(sets, words, seed), axis=0)
        centre = vectors.mean(axis=0)
        means = KMeans(words, init="random", n_init=1, max_iter=_ITERATIONS, random_state=seed)
        found = means.fit((vectors - centre).astype(np.float32)).cluster_centers_.astype(np.float64)
        spacing = np.median(np.sqrt(np.partition(squared_distances(found, found), 1, axis=1)[:, 1]))
        return cls(*(np.array(array, np.float32) for array in (centre, found, softness * spacing)))

    def encode(self, vectors: np.ndarray) -> np.ndarray:
        """Turn a set, one vector a row, into one float32 vector of unit length; an empty set into zero."""
        # The root makes Euclidean distance Hellinger's, in which a common word does not drown the rest.
        return unit(np.sqrt(self.votes(vectors)))

    def votes(self, vectors: np.ndarray) -> np.ndarray:
        """Each word's votes, which sum to the number of vectors."""
        scaled = (checked_set(vectors, len(self.centre)) - self.centre) / self.sigma
        words = self.words / self.sigma
        logits = words @ scaled.T  # a vector's own length is the same for all words, and cancels
        logits -= np.einsum("ij,ij->i", words, words)[:, None] / 2
        return softmax(logits).sum(axis=1)
