"""DBoW3's binary files, raw or compressed."""

import re
import struct

import numpy as np

from dbow_loop.errors import InputError
from dbow_loop.vocabulary.descriptors import DESCRIPTOR_BYTES
from dbow_loop.vocabulary.formats import quicklz
from dbow_loop.vocabulary.formats.contents import (
    Contents,
    check_descriptor_type,
    from_numbered_nodes,
    numbered_types,
    records,
)

START = re.compile(re.escape(struct.pack("<Q", 88877711233)))
_HEADER = np.dtype([("magic", "<u8"), ("compressed", "u1"), ("nodes_with_root", "<u4")])
_SHAPE = np.dtype([(name, "<i4") for name in ("branching", "depth", "scoring", "weighting")])
_NODE = np.dtype(
    [
        ("id", "<u4"),
        ("parent", "<u4"),
        ("weight", "<f8"),
        ("width", "<i4"),
        ("rows", "<i4"),
        ("cv_type", "<i4"),
        ("descriptor", "u1", DESCRIPTOR_BYTES),
    ]
)
_NUMBER = np.dtype("<u4")


def read(data: bytes) -> Contents:
    header = records(data, 0, 1, _HEADER)[0]
    count = int(header["nodes_with_root"]) - 1
    if count < 1:
        raise InputError("it has no words")
    at = _HEADER.itemsize
    if header["compressed"]:
        data, at = quicklz.unpack(data, at + _NUMBER.itemsize, _number(data, at)), 0

    shape = records(data, at, 1, _SHAPE)[0]
    at += _SHAPE.itemsize
    first = records(data, at, 1, _NODE)[0]
    check_descriptor_type(first["cv_type"], first["width"])
    nodes = records(data, at, count, _NODE)
    at += nodes.nbytes
    word_nodes = records(data, at + _NUMBER.itemsize, 2 * _number(data, at), _NUMBER).reshape(-1, 2)
    types = numbered_types(shape["weighting"], shape["scoring"])
    return from_numbered_nodes(
        nodes["id"], nodes["parent"], nodes["descriptor"], nodes["weight"], word_nodes, types
    )


def _number(data: bytes, offset: int) -> int:
    return int(records(data, offset, 1, _NUMBER)[0])
