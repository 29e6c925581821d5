"""ORB-SLAM's ORBvoc.txt, and the ORBvoc.bin of its forks. Word ids count the leaves in file order."""

import re
import struct
from pathlib import Path

import numpy as np

from dbow_loop.errors import InputError
from dbow_loop.support.array_file import replacing
from dbow_loop.vocabulary.descriptors import DESCRIPTOR_BYTES
from dbow_loop.vocabulary.formats.contents import Contents, from_nodes, numbered_types, records
from dbow_loop.vocabulary.formats.text_table import DESCRIPTOR, ID, WEIGHT, read_table
from dbow_loop.vocabulary.tree import Tree

# k, L, scoring, weighting
TEXT_START = re.compile(rb"(?:\xef\xbb\xbf)?\s*\d+[ \t]+\d+[ \t]+(\d{1,9})[ \t]+(\d{1,9})[ \t\r]*\n")
# There is no magic number, but the node count is followed by the record size, 41, and by a small k and L.
BINARY_START = re.compile(rb"....\x29\0\0\0.\0\0\0.\0\0\0.\0\0\0.\0\0\0", re.DOTALL)
_BINARY_HEADER = struct.Struct("<I12x2i")
_RECORD = np.dtype(
    [("parent", "<u4"), ("descriptor", "u1", DESCRIPTOR_BYTES), ("weight", "<f4"), ("leaf", "u1")]
)
_LOADER_MAX_BRANCHING, _LOADER_MAX_DEPTH = 20, 10
_LINES_PER_WRITE = 10_000


def read_text(data: bytes) -> Contents:
    header = TEXT_START.match(data)
    assert header  # that is how the format was told
    types = numbered_types(weighting=int(header[2]), scoring=int(header[1]))
    ids, descriptors, weights = read_table(data, header.end(), ID + ID + DESCRIPTOR + WEIGHT, "node")
    return from_nodes(ids[:, 0], descriptors, _count_leaves(ids[:, 1]), weights, types)


def read_binary(data: bytes) -> Contents:
    count_with_root, scoring, weighting = _BINARY_HEADER.unpack_from(data)
    nodes = records(data, _BINARY_HEADER.size, max(count_with_root - 1, 0), _RECORD)
    words = _count_leaves(nodes["leaf"])
    return from_nodes(
        nodes["parent"], nodes["descriptor"], words, nodes["weight"], numbered_types(weighting, scoring)
    )


def names_text(path: str | Path) -> bool:
    return Path(path).suffix.lower() == ".txt"


def check_loader_limits(branching: int, depth: int) -> None:
    if branching > _LOADER_MAX_BRANCHING or depth > _LOADER_MAX_DEPTH:
        raise InputError(
            f"ORB-SLAM reads trees of branching up to {_LOADER_MAX_BRANCHING} and depth up to "
            f"{_LOADER_MAX_DEPTH}, but this one has {branching} and {depth}"
        )


def write_text(path: str | Path, contents: Contents) -> None:
    tree = contents.tree
    check_loader_limits(tree.branching, tree.depth)
    order = _file_order(tree)
    line_of_node = np.argsort(order)
    decimal = [str(byte) for byte in range(256)]
    with replacing(path) as file:
        # Its loader divides by k - 1, and turns a final newline into a node of uninitialised values.
        file.write(
            f"{max(tree.branching, 2)} {tree.depth}  {contents.scoring:d} {contents.weighting:d}".encode()
        )
        parents = line_of_node[tree.parents()]
        for start in range(1, len(order), _LINES_PER_WRITE):
            nodes = order[start : start + _LINES_PER_WRITE]
            words = tree.node_words[nodes]
            weights = np.where(words >= 0, contents.weights[words], 0)
            columns = parents[nodes], words >= 0, tree.centres[nodes].view(np.uint8), weights
            lines = (
                f"\n{parent} {leaf:d} {' '.join([decimal[byte] for byte in descriptor])}  {weight!r}"
                for parent, leaf, descriptor, weight in zip(
                    *(column.tolist() for column in columns), strict=True
                )
            )
            file.write("".join(lines).encode())


def _count_leaves(leaf_flags: np.ndarray) -> np.ndarray:
    leaves = leaf_flags > 0
    return np.where(leaves, leaves.cumsum() - 1, -1)


def _file_order(tree: Tree) -> np.ndarray:
    """Parents before children, siblings in order and, as far as that allows, leaves by word id."""
    # A node is due with the first word that needs it: its own, a descendant's or a later sibling's.
    due = np.where(tree.node_words >= 0, tree.node_words, tree.word_count)
    parents = tree.parents()
    for start, end in reversed(list(zip(tree.level_starts[1:], tree.level_starts[2:], strict=False))):
        family = parents[start:end] * (tree.word_count + 1)  # keeps the running minimum within a family
        due[start:end] = np.minimum.accumulate((family + due[start:end])[::-1])[::-1] - family
        np.minimum.at(due, parents[start:end], due[start:end])
    return np.argsort(due, kind="stable")
