"""Correspondences between the ORB features of two keyframes, through their direct indexes."""

import numpy as np

from dbow_loop.config import Config
from dbow_loop.features.keypoints import Features
from dbow_loop.keyframe import Keyframe
from dbow_loop.support.intrinsics import LANES, TERMS, popcount, small_sums
from dbow_loop.support.kernels import kernel
from dbow_loop.vocabulary.bow_vector import DirectIndex

_ANGLE_BINS = 24
_ANGLE_TOLERANCE = 30.0  # degrees; perspective turns the parts of an image differently
_NONE = 1 << 30
_INDEX_BITS = 16
_INDEX_MASK = (1 << _INDEX_BITS) - 1
_GROUP = 2 * LANES  # descriptors that one is compared with at once
_BYTES = TERMS // 2  # of a descriptor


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
    return pairs[_near_commonest_turn(pairs, query.angles, other.angles)]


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
    starts, table = _table_starts(query.view(np.uint8)), np.empty((16, TERMS * LANES), np.uint8)
    other_bytes, nears, node = other.view(np.uint8), np.empty(len(query), np.int64), 0
    for query_node in range(len(query_nodes)):
        while node < len(other_nodes) and other_nodes[node] < query_nodes[query_node]:
            node += 1
        if node == len(other_nodes) or other_nodes[node] != query_nodes[query_node]:
            continue
        members = other_features[other_starts[node] : other_starts[node + 1]]
        for first in range(0, len(members), _GROUP):
            group = members[first : first + _GROUP]
            _tabulate(other_bytes, group, table)
            asking = query_features[query_starts[query_node] : query_starts[query_node + 1]]
            present = np.int64(~np.uint64(0) >> np.uint64(_GROUP - len(group)))
            for k in range(len(asking)):
                nears[k] = np.int64(small_sums(table, starts, asking[k], reach[asking[k]])) & present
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
    columns, zero = np.zeros((2, _BYTES * LANES), np.uint8), table[0]
    for place, member in enumerate(group):
        for byte in range(_BYTES):
            columns[place // LANES, byte * LANES + place % LANES] = descriptors[member, byte]
    halves = np.empty((2, _BYTES * LANES), np.uint8)
    for k in range(halves.shape[1]):  # two descriptors share each byte
        one, other = columns[0, k], columns[1, k]
        halves[0, k], halves[1, k] = one & 15 | other << 4, one >> 4 | other & 0xF0
    bits = halves.ravel()
    for k in range(len(zero)):
        zero[k] = (bits[k] & 0x11) + (bits[k] >> 1 & 0x11) + (bits[k] >> 2 & 0x11) + (bits[k] >> 3 & 0x11)
    for bit in range(4):
        steps = _steps(bits, bit)
        for value in range(1 << bit):
            _add(table[value], steps, table[value + (1 << bit)])


# Each of these loops is a kernel, because numba 0.55 does not vectorise them inside another loop.


@kernel(nogil=True)
def _steps(bits: np.ndarray, bit: int) -> np.ndarray:
    """What setting one bit of a value adds to its two distances from each byte: 1 or -1."""
    steps, low, high = np.empty_like(bits), np.uint8(1 << bit), np.uint8(16 << bit)
    for k in range(len(bits)):
        steps[k] = (-1 if np.uint8(bits[k] & low) else 1) + (-16 if np.uint8(bits[k] & high) else 16)
    return steps


@kernel(nogil=True)
def _add(one: np.ndarray, other: np.ndarray, sums: np.ndarray) -> None:
    for k in range(len(sums)):
        sums[k] = one[k] + other[k]


@kernel(nogil=True)
def _table_starts(descriptors: np.ndarray) -> np.ndarray:
    """Where in that table each half byte of each descriptor finds its run."""
    starts = np.empty((len(descriptors), TERMS), np.uint16)
    for i in range(len(descriptors)):
        for byte in range(descriptors.shape[1]):
            value = descriptors[i, byte]
            starts[i, byte] = ((value & 15) * TERMS + byte) * LANES
            starts[i, _BYTES + byte] = ((value >> 4) * TERMS + _BYTES + byte) * LANES
    return starts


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
