"""The YAML of DBoW2 and DBoW3.

OpenCV writes it in a dialect that YAML libraries refuse, and its own reader needs gigabytes for 10^6 words.
The entries have a fixed shape, so patterns turn them into lines of numbers.
"""

import re

from dbow_loop.errors import InputError
from dbow_loop.vocabulary.descriptors import DESCRIPTOR_BYTES
from dbow_loop.vocabulary.formats.contents import (
    Contents,
    check_descriptor_type,
    from_numbered_nodes,
    numbered_types,
)
from dbow_loop.vocabulary.formats.text_table import DESCRIPTOR, ID, WEIGHT, read_table

START = re.compile(rb"(?:\xef\xbb\xbf)?\s*%YAML")
_HEADER = re.compile(rb"scoringType:\s*(\d{1,9})\s+weightingType:\s*(\d{1,9})\s+nodes:")
_DESCRIPTOR = re.compile(rb'descriptor:\s{0,80}"?(dbw3 )?(\d{1,9}) (\d{1,9}) ([^"}]*)')
_NODE = (
    rb"-\s*\{\s*nodeId:\s*(\d+),\s*parentId:\s*(\d+),\s*weight:\s*([^\s,]{1,40}),\s*"
    rb'descriptor:\s{0,80}"?%b([\d ]{1,200})"?\s{0,80}\}'
)
_WORD = re.compile(rb"-\s*\{\s*wordId:\s*(\d+),\s*nodeId:\s*(\d+)\s*\}")
_NEXT_SECTION = re.compile(rb"\n[a-zA-Z.]")  # a saved DBoW database goes on after its vocabulary


def read(data: bytes) -> Contents:
    header = _HEADER.search(data)
    if not header:
        raise InputError("it is YAML, but not a vocabulary of DBoW2 or DBoW3")
    # DBoW3 puts the type and the length first, in later versions after the word dbw3. DBoW2 has neither.
    first, prefix = _DESCRIPTOR.search(data, header.end(), header.end() + 10_000), b""
    if first and (first[1] or int(first[3]) == len(first[4].split()) != DESCRIPTOR_BYTES - 2):
        check_descriptor_type(int(first[2]), int(first[3]))
        prefix = rb"(?:dbw3 )?0 32 "
    words_start = data.find(b"words:", header.end())
    if words_start < 0:
        raise InputError("it is cut short before its list of words")
    next_section = _NEXT_SECTION.search(data, words_start)
    words_end = next_section.start() if next_section else len(data)

    view = memoryview(data)
    node_lines = re.sub(_NODE % prefix, _numbers, view[header.end() : words_start])
    nodes = read_table(node_lines, 0, ID + ID + WEIGHT + DESCRIPTOR, "node (of 32-byte binary descriptors)")
    words = read_table(
        _WORD.sub(_numbers, view[words_start + len(b"words:") : words_end]), 0, ID + ID, "word"
    )
    types = numbered_types(weighting=int(header[2]), scoring=int(header[1]))
    return from_numbered_nodes(
        nodes.ids[:, 0], nodes.ids[:, 1], nodes.descriptors, nodes.weights, words.ids, types
    )


def _numbers(entry: re.Match[bytes]) -> bytes:
    return b" ".join(entry.groups())
