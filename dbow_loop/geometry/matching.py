"""Correspondences between the ORB features of two keyframes, through their direct indexes."""

import numpy as np

from dbow_loop.config import Config
from dbow_loop.features.keypoints import Features
from dbow_loop.keyframe import Keyframe
from dbow_loop.support.intrinsics import LANES, TERMS, half_byte_distances, popcount, small_sums
from dbow_loop.support.kernels import kernel
from dbow_loop.vocabulary.bow_vector import DirectIndex

_ANGLE_BINS = 24
_ANGLE_TOLERANCE = 30.0  # degrees; perspective turns the parts of an image differently
_NONE = 1 << 30
_INDEX_BITS = 16
_INDEX_MASK = (1 << _INDEX_BITS) - 1
_GROUP = 2 * LANES  # descriptors that one is compared with at once
_LOW_HALVES = np.uint64(0x0F0F0F0F0F0F0F0F)


def match_features(
    query: Features,
    query_index: DirectIndex,
    other: Features,
    other_index: DirectIndex,
    limit: int,
    ratio: float,
) -> np.ndarray:
    """Rows of (query feature, other feature): close, unambiguous, one-to-one and turned alike."""
    pairs = _nearest(lanes(query), *query_index, lanes(other), *other_index, limit, ratio)
    return pairs.compress(_near_commonest_turn(pairs, query.angles, other.angles), axis=0)


def match_keyframes(query: Keyframe, other: Keyframe, config: Config) -> np.ndarray:
    sides = query.features, query.bow.direct_index, other.features, other.bow.direct_index
    return match_features(*sides, config.max_hamming, config.match_ratio)


def match_all(query: Features, other: Features, limit: int, ratio: float) -> np.ndarray:
    """`match_features`, comparing every feature with every other."""
    return match_features(query, _one_node(len(query)), other, _one_node(len(other)), limit, ratio)


def _one_node(count: int) -> DirectIndex:
    return DirectIndex(
        np.zeros(1, np.int32), np.array([0, count], np.int32), np.arange(count, dtype=np.int32)
    )


def lanes(features: Features) -> np.ndarray:
    return features.descriptors.view(np.uint64)


@kernel(nogil=True)
def _nearest(
    query: np.ndarray,
    query_nodes: np.ndarray,
    query_starts: np.ndarray,
    query_features: np.ndarray,
    other: np.ndarray,
    other_nodes: np.ndarray,
    other_starts: np.ndarray,
    other_features: np.ndarray,
    limit: int,
    ratio: float,
) -> np.ndarray:
    # A distance and an index share one integer, so that a plain minimum finds both.
    best, second = np.full(len(query), _NONE, np.int64), np.full(len(query), _NONE, np.int64)
    # Beyond its reach, a feature is neither a match nor a rival that fails the ratio test.
    stretch = 1 / min(max(ratio, 1e-3), 1.0)
    reach = np.full(len(query), min(int(limit * stretch) + 1, 255), np.int64)
    runs, table = _half_bytes(query), np.empty((TERMS, 16 * LANES), np.uint8)
    nears, node = np.empty(len(query), np.int64), 0
    for query_node in range(len(query_nodes)):
        while node < len(other_nodes) and other_nodes[node] < query_nodes[query_node]:
            node += 1
        if node == len(other_nodes) or other_nodes[node] != query_nodes[query_node]:
            continue
        members = other_features[other_starts[node] : other_starts[node + 1]]
        for first in range(0, len(members), _GROUP):
            group = members[first : first + _GROUP]
            _tabulate(other, group, table)
            asking = query_features[query_starts[query_node] : query_starts[query_node + 1]]
            present = np.int64(~np.uint64(0) >> np.uint64(_GROUP - len(group)))
            for k in range(len(asking)):
                nears[k] = np.int64(small_sums(table, runs, asking[k], reach[asking[k]])) & present
            for k, i in enumerate(asking):
                near = nears[k]
                while near:
                    j = group[popcount(np.uint64(~near & (near - 1)))]
                    near &= near - 1
                    distance = 0
                    for lane in range(4):
                        distance += popcount(query[i, lane] ^ other[j, lane])
                    key = distance << _INDEX_BITS | j
                    best[i], second[i] = min(best[i], key), min(second[i], max(best[i], key))
                    reach[i] = min(reach[i], int(distance * stretch) + 1)
    claims = np.full(len(other), _NONE, np.int64)
    for i in range(len(query)):
        distance, chosen = best[i] >> _INDEX_BITS, best[i] & _INDEX_MASK
        if distance <= limit and distance < ratio * (second[i] >> _INDEX_BITS):
            claims[chosen] = min(claims[chosen], distance << _INDEX_BITS | i)
    pairs = np.empty((len(other), 2), np.int64)
    count = 0
    for j in range(len(other)):
        pairs[count, 0], pairs[count, 1] = claims[j] & _INDEX_MASK, j
        count += claims[j] != _NONE
    return pairs[:count]


@kernel(nogil=True)
def _tabulate(descriptors: np.ndarray, group: np.ndarray, table: np.ndarray) -> None:
    """The distances from each value of a half byte to each half byte of a group of descriptors.

    Adding TERMS runs of this table gives all of their distances, far faster than counting bits.
    """
    # Descriptors j and LANES + j share bytes: their low halves in four words, their high halves in four more.
    words, four = np.empty((8, LANES), np.uint64), np.uint64(4)
    for j in range(min(LANES, len(group))):
        one, other = np.uint32(group[j]), np.uint32(group[min(LANES + j, len(group) - 1)])
        for word in range(4):
            a, b = descriptors[one, word], descriptors[other, word]
            words[word, j] = a & _LOW_HALVES | (b & _LOW_HALVES) << four
            words[4 + word, j] = a >> four & _LOW_HALVES | b & ~_LOW_HALVES
    mixed, by_byte = words.view(np.uint8).ravel(), np.empty((8, 8 * LANES), np.uint8)
    for k in range(8 * LANES):
        for byte in range(8):
            by_byte[byte, k] = mixed[8 * k + byte]
    for term in range(TERMS):
        half_byte_distances(by_byte, (term % 8 * 8 + term // 8) * LANES, table, term)


@kernel(nogil=True)
def _half_bytes(descriptors: np.ndarray) -> np.ndarray:
    """Each descriptor's low halves of bytes, then its high ones, each as the high half of a byte."""
    words = np.empty((len(descriptors), 8), np.uint64)
    for i in range(len(descriptors)):
        for word in range(4):
            bits = descriptors[i, word]
            words[i, word], words[i, 4 + word] = (bits & _LOW_HALVES) << np.uint64(4), bits & ~_LOW_HALVES
    return words.view(np.uint8)


@kernel()
def _near_commonest_turn(pairs: np.ndarray, angles: np.ndarray, other_angles: np.ndarray) -> np.ndarray:
    turns = np.empty(len(pairs), np.float32)
    for i in range(len(pairs)):
        turns[i] = (other_angles[pairs[i, 1]] - angles[pairs[i, 0]]) % np.float32(360)
    width = 360 / _ANGLE_BINS
    votes = np.zeros(_ANGLE_BINS, np.int64)
    for turn in turns:
        for step in (-1, 0, 1):
            votes[(int(turn / width + 0.5) + step) % _ANGLE_BINS] += 2 - abs(step)
    commonest = np.argmax(votes) * width
    near = np.empty(len(turns), np.bool_)
    for i, turn in enumerate(turns):
        near[i] = min(abs(turn - commonest), 360 - abs(turn - commonest)) <= _ANGLE_TOLERANCE
    return near
