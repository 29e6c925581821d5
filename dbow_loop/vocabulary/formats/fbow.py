"""FBoW's files: a block per inner node, holding its children."""

import re
import struct

import numpy as np

from dbow_loop.errors import InputError
from dbow_loop.vocabulary.descriptors import DESCRIPTOR_BYTES
from dbow_loop.vocabulary.formats.contents import (
    CUT_SHORT,
    Contents,
    check_descriptor_type,
    from_nodes,
    records,
)
from dbow_loop.vocabulary.scoring import Scoring, Weighting

START = re.compile(re.escape(struct.pack("<Q", 55824124)))
_HEADER = struct.Struct("<64xI4x4Q8x2iI4x")
_CHILD = np.dtype([("target", "<u4"), ("weight", "<f4")])
_LEAF_BIT = 1 << 31


def read(data: bytes) -> Contents:
    if len(data) < _HEADER.size:
        raise InputError(CUT_SHORT)
    count, stride, block_size, descriptors_at, children_at, cv_type, width, k = _HEADER.unpack_from(data)
    check_descriptor_type(cv_type, width)
    descriptors_end, children_end = descriptors_at + k * stride, children_at + k * _CHILD.itemsize
    if not (count and k and stride >= DESCRIPTOR_BYTES and max(descriptors_end, children_end) <= block_size):
        raise InputError("its header is damaged")
    blocks = records(data, _HEADER.size, count * block_size, np.dtype("u1")).reshape(count, block_size)

    child_counts = blocks[:, :2].copy().view("<u2")
    if child_counts.max() > k:
        raise InputError(f"a node has more than its {k} children")
    used = np.arange(k) < child_counts
    descriptors = blocks[:, descriptors_at:descriptors_end].reshape(count, k, stride)[used, :DESCRIPTOR_BYTES]
    children = blocks[:, children_at:children_end].copy().view(_CHILD)[used]

    targets = children["target"].astype(np.int64)
    inner = np.flatnonzero(targets < _LEAF_BIT)
    if not np.array_equal(np.sort(targets[inner]), np.arange(1, count)):
        raise InputError("its nodes form a cycle, or some cannot be reached from the root")
    node_of_block = np.zeros(count, np.int64)
    node_of_block[targets[inner]] = inner + 1
    parents = node_of_block.repeat(child_counts[:, 0])
    words = np.maximum(targets - _LEAF_BIT, -1)
    return from_nodes(parents, descriptors, words, children["weight"], (Weighting.TF_IDF, Scoring.L2))
