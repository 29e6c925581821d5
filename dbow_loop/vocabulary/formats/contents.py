"""What every vocabulary file holds, and the checks that all formats share."""

from typing import NamedTuple

import numpy as np

from dbow_loop.errors import InputError
from dbow_loop.vocabulary.descriptors import DESCRIPTOR_BYTES, LANES, as_lanes
from dbow_loop.vocabulary.scoring import Scoring, Weighting
from dbow_loop.vocabulary.tree import MAX_DEPTH, MAX_NODES, Tree

MAX_FILE_BYTES = 1 << 30  # after unpacking
TOO_LARGE = f"it holds more than the limit of {MAX_FILE_BYTES >> 20} MB"
CUT_SHORT = "it is cut short"
_CV_8UC1 = 0


class Contents(NamedTuple):
    """The arguments of a Vocabulary."""

    tree: Tree
    weights: np.ndarray
    weighting: Weighting
    scoring: Scoring


def numbered_types(weighting: int, scoring: int) -> tuple[Weighting, Scoring]:
    if weighting not in list(Weighting) or scoring not in list(Scoring):
        raise InputError(f"weighting {weighting} with scoring {scoring} is unknown")
    return Weighting(weighting), Scoring(scoring)


def check_descriptor_type(cv_type: int, width: int) -> None:
    if (cv_type, width) != (_CV_8UC1, DESCRIPTOR_BYTES):
        raise InputError(
            f"its descriptors have OpenCV type {cv_type} and width {width}, "
            f"but only binary ones of {DESCRIPTOR_BYTES} bytes, such as ORB, are supported"
        )


def records(data: bytes, offset: int, count: int, dtype: np.dtype) -> np.ndarray:
    """`count` binary records from `offset`."""
    if offset + count * dtype.itemsize > len(data):
        raise InputError(CUT_SHORT)
    return np.frombuffer(data, dtype, count, offset)


def from_nodes(
    parents: np.ndarray,
    descriptors: np.ndarray,
    words: np.ndarray,
    weights: np.ndarray,
    types: tuple[Weighting, Scoring],
) -> Contents:
    """Build the tree from one row per node but the root, with siblings in their order.

    Row i is node i + 1 and the root is 0, as `parents` numbers them. An inner node's word is -1.
    """
    if len(parents) and not 0 <= parents.min() <= parents.max() <= len(parents):
        raise InputError("a node's parent does not exist")
    if len(words) and words.max() >= MAX_NODES:
        raise InputError(f"word id {words.max()} is over the limit of {MAX_NODES - 1}")
    child_counts = np.bincount(parents.astype(np.int64), minlength=len(parents) + 1)
    order = _breadth_first(parents, child_counts)
    rows = order[1:] - 1
    tree = Tree(
        centres=np.concatenate([np.zeros((1, LANES), np.uint64), as_lanes(descriptors[rows])]),
        first_child=np.concatenate([[1], 1 + child_counts[order].cumsum()]).astype(np.int32),
        node_words=np.concatenate([[-1], words[rows]]).astype(np.int32),
    )
    leaves = words >= 0
    word_weights = np.zeros(tree.word_count)
    with np.errstate(invalid="ignore"):
        word_weights[words[leaves]] = weights[leaves]
        if not np.array_equal(word_weights[words[leaves]], weights[leaves], equal_nan=True):
            raise InputError("two leaves share a word id but not a weight")
    return Contents(tree, word_weights, *types)


def from_numbered_nodes(
    ids: np.ndarray,
    parents: np.ndarray,
    descriptors: np.ndarray,
    weights: np.ndarray,
    word_nodes: np.ndarray,
    types: tuple[Weighting, Scoring],
) -> Contents:
    """As `from_nodes`, for DBoW's files: nodes carry ids, and `word_nodes` has rows of (word id, node id)."""
    if not np.array_equal(np.sort(ids), np.arange(1, len(ids) + 1)):
        raise InputError("its node ids are repeated or missing")
    if not np.array_equal(np.sort(word_nodes[:, 0]), np.arange(len(word_nodes))):
        raise InputError("its word ids are repeated or missing")
    if max(parents.max(initial=0), word_nodes[:, 1].max(initial=0)) > len(ids):
        raise InputError("it refers to a node that does not exist")
    place = np.zeros(len(ids) + 1, np.int64)
    place[ids] = np.arange(1, len(ids) + 1)
    words = np.full(len(ids) + 1, -1)
    words[place[word_nodes[:, 1]]] = word_nodes[:, 0]
    return from_nodes(place[parents], descriptors, words[1:], weights, types)


def _breadth_first(parents: np.ndarray, child_counts: np.ndarray) -> np.ndarray:
    by_parent = np.argsort(parents, kind="stable") + 1
    first_child = child_counts.cumsum() - child_counts
    levels = [np.zeros(1, np.int64)]
    while len(levels[-1]):
        if len(levels) > MAX_DEPTH + 1:
            raise InputError(f"its tree is deeper than the limit of {MAX_DEPTH} levels")
        counts = child_counts[levels[-1]]
        offsets = first_child[levels[-1]] - (counts.cumsum() - counts)
        levels.append(by_parent[offsets.repeat(counts) + np.arange(counts.sum())])
    order = np.concatenate(levels)
    if len(order) != len(child_counts):
        raise InputError("its nodes form a cycle, or some cannot be reached from the root")
    return order
