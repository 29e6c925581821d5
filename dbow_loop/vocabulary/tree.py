"""The vocabulary tree as flat arrays, and the descent through it."""

import numpy as np

from dbow_loop.errors import InputError
from dbow_loop.support.intrinsics import prefetch
from dbow_loop.support.kernels import kernel
from dbow_loop.vocabulary.descriptors import LANES, MAX_BRANCHING, nearest

MAX_NODES = 1 << 25  # also the limit on word ids, which FBoW leaves sparse
MAX_DEPTH = 100

_LOOK_AHEAD = 8  # descriptors whose children are on their way from memory
_LANES_PER_CACHE_LINE = 8
_CACHED_NODES = 2000  # the top of the tree stays in the processor's cache


class Tree:
    """Nodes are numbered breadth first from the root, 0, so that siblings lie side by side.

    centres: nodes x 4 uint64. The root's row is unused.
    first_child: nodes + 1 int32. Node i's children are first_child[i]:first_child[i + 1].
    node_words: int32 per node: a leaf's word id, and -1 for an inner node.
    """

    def __init__(self, centres: np.ndarray, first_child: np.ndarray, node_words: np.ndarray) -> None:
        """Check everything that the kernels rely on."""
        if not 1 < len(centres) <= MAX_NODES:
            raise InputError(f"a tree must have from 2 to {MAX_NODES} nodes, not {len(centres)}")
        if len(first_child) != len(centres) + 1 or len(node_words) != len(centres):
            raise InputError("the tree's arrays differ in length")
        if (
            first_child[0] != 1
            or first_child[-1] != len(centres)
            or (first_child[1:] < first_child[:-1]).any()
        ):
            raise InputError("the tree's nodes are not in order")
        child_counts = np.diff(first_child)
        if ((child_counts == 0) != (node_words >= 0)).any():
            raise InputError("the tree is cut short or damaged: its words are not exactly its leaves")
        self.centres = centres
        self.first_child = first_child
        self.node_words = node_words
        self.branching = int(child_counts.max())
        self.word_count = int(node_words.max()) + 1
        if self.branching > MAX_BRANCHING:
            raise InputError(f"a node has {self.branching} children; the limit is {MAX_BRANCHING}")
        if self.word_count > MAX_NODES:
            raise InputError(f"word id {self.word_count - 1} is over the limit of {MAX_NODES - 1}")
        self.level_starts = [0, 1]
        while self.level_starts[-1] < len(centres):
            self.level_starts.append(int(first_child[self.level_starts[-1]]))
            if self.depth > MAX_DEPTH:
                raise InputError(f"the tree has a cycle, or more levels than the limit of {MAX_DEPTH}")

    @property
    def depth(self) -> int:
        return len(self.level_starts) - 2

    def words(self, lanes: np.ndarray) -> np.ndarray:
        """The word of each descriptor."""
        found = np.zeros(len(lanes), np.int32)
        _descend(lanes, self.centres, self.first_child, self.node_words, self.depth, found)
        return found

    def parents(self) -> np.ndarray:
        """Each node's parent; the root's is itself."""
        return np.concatenate([[0], np.arange(len(self.centres)).repeat(np.diff(self.first_child))])

    def ancestors(self, level: int) -> np.ndarray:
        """For each node, its ancestor at `level`, or itself if it lies no deeper."""
        ancestors = np.arange(len(self.centres), dtype=np.int32)
        starts = self.level_starts[level:]
        for start, end, next_end in zip(starts, starts[1:], starts[2:], strict=False):
            ancestors[end:next_end] = ancestors[start:end].repeat(np.diff(self.first_child[start : end + 1]))
        return ancestors


@kernel(nogil=True)
def _descend(
    lanes: np.ndarray,
    centres: np.ndarray,
    first_child: np.ndarray,
    node_words: np.ndarray,
    depth: int,
    nodes: np.ndarray,
) -> None:
    # Level by level over the whole batch, so that the waits for memory overlap.
    size = len(lanes)
    starts, ends = np.zeros(size + _LOOK_AHEAD, np.int32), np.zeros(size + _LOOK_AHEAD, np.int32)
    for level in range(1, depth + 1):
        for i in range(size):
            starts[i], ends[i] = first_child[np.uint64(nodes[i])], first_child[np.uint64(nodes[i] + 1)]
        needed_next = first_child if level < depth else node_words
        for i in range(size):
            start, end = starts[i + _LOOK_AHEAD], ends[i + _LOOK_AHEAD]
            if start > _CACHED_NODES:
                for lane in range(start * LANES, (end + 1) * LANES, _LANES_PER_CACHE_LINE):
                    prefetch(centres, lane)
            if ends[i] > starts[i]:
                nodes[i] = starts[i] + nearest(lanes, i, centres, starts[i], ends[i] - starts[i])
                prefetch(needed_next, nodes[i])
    for i in range(size):
        nodes[i] = node_words[nodes[i]]
