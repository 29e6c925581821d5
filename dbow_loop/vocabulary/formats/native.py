"""Our own format: the tree's arrays as they lie in memory."""

from pathlib import Path
from typing import BinaryIO

import numpy as np

from dbow_loop.support.array_file import parse_arrays, write_arrays
from dbow_loop.vocabulary.descriptors import as_lanes
from dbow_loop.vocabulary.formats.contents import Contents, numbered_types
from dbow_loop.vocabulary.tree import Tree

MAGIC = b"PK\x03\x04"
_KIND, _VERSION = "vocabulary", 1
_LAYOUT = {
    "centres": (np.uint8, 2),
    "first_child": (np.int32, 1),
    "node_words": (np.int32, 1),
    "weights": (np.float64, 1),
    "weighting": (np.int32, 0),
    "scoring": (np.int32, 0),
}


def read(file: BinaryIO) -> Contents:
    arrays = parse_arrays(file, _KIND, _VERSION, _LAYOUT)
    tree = Tree(as_lanes(arrays["centres"]), arrays["first_child"], arrays["node_words"])
    return Contents(
        tree, arrays["weights"], *numbered_types(int(arrays["weighting"]), int(arrays["scoring"]))
    )


def write(path: str | Path, contents: Contents) -> None:
    arrays = {
        "centres": contents.tree.centres.view(np.uint8),
        "first_child": contents.tree.first_child,
        "node_words": contents.tree.node_words,
        "weights": contents.weights,
        "weighting": np.int32(contents.weighting),
        "scoring": np.int32(contents.scoring),
    }
    write_arrays(path, _KIND, _VERSION, arrays)
