"""Training a vocabulary: hierarchical k-means++ in Hamming space, with majority centres."""

from collections.abc import Callable, Iterable

import numpy as np

from dbow_loop.errors import InputError
from dbow_loop.support.kernels import kernel
from dbow_loop.vocabulary.descriptors import LANES, MAX_BRANCHING, as_lanes, distance, nearest
from dbow_loop.vocabulary.tree import MAX_DEPTH, Tree
from dbow_loop.vocabulary.vocabulary import Vocabulary

_MAX_ROUNDS = 30
_BITS = 64 * LANES


def train_vocabulary(
    descriptor_sets: Iterable[np.ndarray],
    branching: int = 10,
    depth: int = 5,
    seed: int = 0,
    progress: Callable[[], object] | None = None,
) -> Vocabulary:
    """Train up to branching ** depth words on one N x 32 array per image. `progress()` follows each level."""
    check_training_options(branching, depth, seed)
    images = [as_lanes(descriptors) for descriptors in descriptor_sets]
    if not any(map(len, images)):
        raise InputError("there are no descriptors to train on")
    tree = _grow_tree(np.concatenate(images), branching, depth, np.random.RandomState(seed), progress)

    images_with_word = np.zeros(tree.word_count)
    for lanes in images:
        images_with_word[tree.words(lanes)] += 1  # a repeated index adds once
    # One image more than there are, so that a word seen in all of them is not dropped for its weight of 0.
    return Vocabulary(tree, np.log((len(images) + 1) / np.maximum(images_with_word, 1)))


def check_training_options(branching: int, depth: int, seed: int) -> None:
    if not 2 <= branching <= MAX_BRANCHING:
        raise InputError(f"the branching must be from 2 to {MAX_BRANCHING}, not {branching}")
    if not 1 <= depth <= MAX_DEPTH:
        raise InputError(f"the depth must be from 1 to {MAX_DEPTH}, not {depth}")
    if not 0 <= seed < 1 << 32:
        raise InputError(f"the seed must be from 0 to {(1 << 32) - 1}, not {seed}")


def _grow_tree(
    lanes: np.ndarray,
    branching: int,
    depth: int,
    random: np.random.RandomState,
    progress: Callable[[], object] | None,
) -> Tree:
    level_centres = [np.zeros((1, LANES), np.uint64)]
    level_child_counts = []
    spans = np.array([[0, len(lanes)]])  # the rows of `lanes` under each node of the current level
    labels = np.empty(len(lanes), np.int32)
    for level in range(depth):
        draws = random.random_sample(np.minimum(spans[:, 1] - spans[:, 0], branching).sum())
        centres = np.empty((len(draws), LANES), np.uint64)
        child_spans = np.empty((len(draws), 2), np.int64)
        child_counts = np.zeros(len(spans), np.int32)
        min_children = 2 if level else 1  # equal descriptors make a leaf, but the root is never one
        made = _split_level(
            lanes, labels, spans, branching, min_children, draws, centres, child_spans, child_counts
        )
        level_centres.append(centres[:made])
        level_child_counts.append(child_counts)
        spans = child_spans[:made]
        if progress:
            progress()

    child_counts = np.concatenate([*level_child_counts, np.zeros(len(spans), np.int32)])
    leaves = child_counts == 0
    first_child = np.concatenate([[1], 1 + child_counts.cumsum()]).astype(np.int32)
    node_words = np.where(leaves, leaves.cumsum() - 1, -1).astype(np.int32)
    return Tree(np.concatenate(level_centres), first_child, node_words)


@kernel(nogil=True)
def _split_level(
    lanes: np.ndarray,
    labels: np.ndarray,
    spans: np.ndarray,
    branching: int,
    min_children: int,
    draws: np.ndarray,
    centres: np.ndarray,
    child_spans: np.ndarray,
    child_counts: np.ndarray,
) -> int:
    """Cluster each span of `lanes` and reorder it by cluster. Returns the number of children made."""
    made = 0
    for node in range(len(spans)):
        start, end = spans[node, 0], spans[node, 1]
        rows, row_labels, own = lanes[start:end], labels[start:end], centres[made:]
        count = _seed_centres(rows, row_labels, draws[made : made + min(branching, end - start)], own)
        sizes = _refine_centres(rows, row_labels, own[:count])
        _sort_by_label(rows, row_labels, sizes)
        children = 0
        for cluster in range(count):
            if sizes[cluster]:
                _copy_row(own, cluster, own, children)
                child_spans[made + children, 0] = start
                start += sizes[cluster]
                child_spans[made + children, 1] = start
                children += 1
        if children >= min_children:
            child_counts[node] = children
            made += children
    return made


@kernel(nogil=True)
def _seed_centres(rows: np.ndarray, gaps: np.ndarray, draws: np.ndarray, centres: np.ndarray) -> int:
    """k-means++: one centre per draw, or fewer if the rows run out of distinct values."""
    for i in range(len(rows)):
        gaps[i] = _BITS * _BITS
    total = len(rows) * _BITS * _BITS
    count = 0
    while count < len(draws) and total:
        remaining = min(int(draws[count] * total), total - 1)
        chosen = 0
        while remaining >= gaps[chosen]:
            remaining -= gaps[chosen]
            chosen += 1
        _copy_row(rows, chosen, centres, count)
        total = 0
        for i in range(len(rows)):
            gap = distance(rows, i, centres, count)
            gaps[i] = min(gaps[i], gap * gap)
            total += gaps[i]
        count += 1
    return count


@kernel(nogil=True)
def _refine_centres(rows: np.ndarray, labels: np.ndarray, centres: np.ndarray) -> np.ndarray:
    """Lloyd's rounds; only rows that change cluster touch the bit counts. Returns the clusters' sizes."""
    sizes = np.zeros(len(centres), np.int32)
    ones = np.zeros(len(centres) * _BITS, np.int32)
    for done in range(_MAX_ROUNDS):
        if done:
            _vote(ones, sizes, centres)
        moved = False
        for i in range(len(rows)):
            label = nearest(rows, i, centres, 0, len(centres))
            if done == 0 or label != labels[i]:
                if done:
                    _count_bits(rows, i, ones, sizes, labels[i], -1)
                _count_bits(rows, i, ones, sizes, label, 1)
                labels[i] = label
                moved = True
        if not moved:
            break
    return sizes


@kernel(nogil=True, inline="always")
def _count_bits(
    rows: np.ndarray, row: int, ones: np.ndarray, sizes: np.ndarray, label: int, sign: int
) -> None:
    sizes[label] += sign
    for lane in range(LANES):
        value = rows[row, lane]
        for bit in range(64):
            ones[np.uint64(label * _BITS + lane * 64 + bit)] += sign * (np.int64(value) >> bit & 1)


@kernel(nogil=True, inline="always")
def _vote(ones: np.ndarray, sizes: np.ndarray, centres: np.ndarray) -> None:
    for label in range(len(centres)):
        if sizes[label]:
            for lane in range(LANES):
                value = 0
                for bit in range(64):
                    majority = 2 * ones[np.uint64(label * _BITS + lane * 64 + bit)] > sizes[label]
                    value |= majority << bit
                centres[label, lane] = value


@kernel(nogil=True)
def _sort_by_label(rows: np.ndarray, labels: np.ndarray, sizes: np.ndarray) -> None:
    places = np.zeros(len(sizes), np.int32)
    for label in range(1, len(sizes)):
        places[label] = places[label - 1] + sizes[label - 1]
    ordered = np.empty(rows.shape, np.uint64)
    for i in range(len(rows)):
        _copy_row(rows, i, ordered, places[labels[i]])
        places[labels[i]] += 1
    for i in range(len(rows)):
        _copy_row(ordered, i, rows, i)


@kernel(nogil=True, inline="always")
def _copy_row(source: np.ndarray, row: int, target: np.ndarray, target_row: int) -> None:
    # Assigning a slice would take seconds longer to compile.
    for lane in range(LANES):
        target[target_row, lane] = source[row, lane]
