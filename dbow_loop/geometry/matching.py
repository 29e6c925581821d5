"""Correspondences between the ORB features of two keyframes, through their direct indexes."""

import numpy as np

from dbow_loop.config import Config
from dbow_loop.features.keypoints import Features
from dbow_loop.keyframe import Keyframe
from dbow_loop.support.intrinsics import popcount
from dbow_loop.support.kernels import kernel
from dbow_loop.vocabulary.bow_vector import DirectIndex

_ANGLE_BINS = 24
_ANGLE_TOLERANCE = 30.0  # degrees; perspective turns the parts of an image differently
_NONE = 1 << 30
_INDEX_BITS = 16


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
    # A distance and an index share one integer, so that a plain minimum finds both and vectorises.
    claims = np.full(len(other), _NONE, np.int64)
    columns = np.empty((4, len(other)), np.uint64)
    keys = np.empty(len(other), np.int64)
    node = 0
    for query_node in range(len(query_nodes)):
        while node < len(other_nodes) and other_nodes[node] < query_nodes[query_node]:
            node += 1
        if node == len(other_nodes) or other_nodes[node] != query_nodes[query_node]:
            continue
        members = other_features[other_starts[node] : other_starts[node + 1]]
        for j in range(len(members)):
            for lane in range(4):
                columns[lane, j] = other[members[j], lane]
        for i in query_features[query_starts[query_node] : query_starts[query_node + 1]]:
            a, b, c, d = query[i, 0], query[i, 1], query[i, 2], query[i, 3]
            best = second = _NONE
            for j in range(len(members)):
                distance = popcount(a ^ columns[0, j]) + popcount(b ^ columns[1, j])
                distance += popcount(c ^ columns[2, j]) + popcount(d ^ columns[3, j])
                keys[j] = distance << _INDEX_BITS | j
                best = min(best, keys[j])
            distance = best >> _INDEX_BITS
            if distance > limit:
                continue
            for j in range(len(members)):
                second = min(second, keys[j] if keys[j] != best else _NONE)
            if distance < ratio * (second >> _INDEX_BITS):
                chosen = members[best & ((1 << _INDEX_BITS) - 1)]
                claims[chosen] = min(claims[chosen], distance << _INDEX_BITS | i)
    pairs = np.empty((len(other), 2), np.int64)
    count = 0
    for j in range(len(other)):
        pairs[count, 0], pairs[count, 1] = claims[j] & ((1 << _INDEX_BITS) - 1), j
        count += claims[j] != _NONE
    return pairs[:count]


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
