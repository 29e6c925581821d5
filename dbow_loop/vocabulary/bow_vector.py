"""An image as a bag of words, with its features grouped by tree node."""

from typing import NamedTuple

import numpy as np

from dbow_loop.support.kernels import kernel

_RADIX_BITS = 10


class DirectIndex(NamedTuple):
    """The features under nodes[i] are features[starts[i]:starts[i + 1]], in rising order. All are int32."""

    nodes: np.ndarray  # sorted
    starts: np.ndarray
    features: np.ndarray


class BowVector(NamedTuple):
    """Words of weight 0 appear in `feature_words` only."""

    words: np.ndarray  # int32, sorted and distinct
    counts: np.ndarray  # int32: the descriptors of each word
    values: np.ndarray  # float64: weighted and normalised as the vocabulary says
    feature_words: np.ndarray  # int32: the word of each descriptor
    direct_index: DirectIndex


@kernel()
def group(keys: np.ndarray, kept: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Group the positions where `kept` is true by their non-negative int32 key, laid out as a DirectIndex."""
    order = np.empty(len(keys), np.int32)
    size = 0
    key_bits = 0
    for i in range(len(keys)):
        order[size] = i
        size += kept[i]
        key_bits |= keys[i]

    # A radix sort: stable, and several times quicker than comparing a thousand keys.
    spare = np.empty(len(keys), np.int32)
    places = np.empty(1 << _RADIX_BITS, np.int32)
    mask = (1 << _RADIX_BITS) - 1
    shift = 0
    while key_bits >> shift:
        for digit in range(len(places)):
            places[digit] = 0
        for i in range(size):
            places[(keys[order[i]] >> shift) & mask] += 1
        total = 0
        for digit in range(len(places)):
            places[digit], total = total, total + places[digit]
        for i in range(size):
            digit = (keys[order[i]] >> shift) & mask
            spare[places[digit]] = order[i]
            places[digit] += 1
        order, spare = spare, order
        shift += _RADIX_BITS

    distinct = spare
    starts = np.empty(size + 1, np.int32)
    groups = 0
    previous = -1
    for i in range(size):
        key = keys[order[i]]
        distinct[groups] = key
        starts[groups] = i
        groups += key != previous
        previous = key
    starts[groups] = size
    return distinct[:groups], starts[: groups + 1], order[:size]
