"""DBoW's weightings and scores, with its numbering."""

import math
import sys
from enum import IntEnum

import numpy as np

from dbow_loop.support.kernels import kernel

_LOG_ABSENT = math.log(sys.float_info.epsilon)  # what KL takes for a word that the other vector lacks


class Weighting(IntEnum):
    TF_IDF = 0
    TF = 1
    IDF = 2
    BINARY = 3

    @property
    def counts_repeats(self) -> bool:
        return self in (Weighting.TF_IDF, Weighting.TF)

    @property
    def uses_idf(self) -> bool:
        return self in (Weighting.TF_IDF, Weighting.IDF)


class Scoring(IntEnum):
    L1 = 0
    L2 = 1
    CHI_SQUARE = 2
    KL = 3  # the only one where lower is better
    BHATTACHARYYA = 4
    DOT_PRODUCT = 5


def norm(weighted: np.ndarray, weighting: Weighting, scoring: Scoring) -> float:
    """What a vector's weighted counts are divided by."""
    if scoring is Scoring.DOT_PRODUCT:
        return max(len(weighted), 1) if weighting.counts_repeats else 1.0
    if scoring is Scoring.L2:
        return math.sqrt(np.square(weighted).sum()) or 1.0
    return float(weighted.sum()) or 1.0


@kernel(nogil=True, inline="always")
def overlap(scoring: int, a: float, b: float) -> float:
    """What one shared word, with positive values a and b, adds to the overlap of two vectors."""
    if scoring == Scoring.L1.value:
        return min(a, b)
    if scoring == Scoring.CHI_SQUARE.value:
        return 2 * a * b / (a + b)
    if scoring == Scoring.KL.value:
        return a * (math.log(b) - _LOG_ABSENT)
    if scoring == Scoring.BHATTACHARYYA.value:
        return math.sqrt(a * b)
    return a * b


@kernel(nogil=True)
def total_overlap(scoring: int, a: np.ndarray, b: np.ndarray) -> float:
    """The overlap of two vectors, given their values for the words that they share."""
    total = 0.0
    for i in range(len(a)):
        total += overlap(scoring, a[i], b[i])
    return total


def scores_from_overlaps(scoring: Scoring, overlaps: np.ndarray, query_values: np.ndarray) -> np.ndarray:
    """Turn overlaps with one query into scores. A larger overlap is always the better score."""
    if scoring is Scoring.L2:
        return 1 - np.sqrt(np.maximum(1 - overlaps, 0))
    if scoring is Scoring.KL:
        present = query_values[query_values > 0]
        return (present * (np.log(present) - _LOG_ABSENT)).sum() - overlaps
    return overlaps
