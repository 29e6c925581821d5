"""Random trees, the peers' file layouts, and the definitions that the kernels are held to."""

import gzip
import io
import math
import struct
import sys
import tarfile
from collections import Counter
from typing import NamedTuple

import numpy as np

from dbow_loop.vocabulary.scoring import Scoring, Weighting


class Node(NamedTuple):
    """Node i of a list has the id i + 1, and the root 0."""

    parent: int
    descriptor: np.ndarray
    word: int  # -1 for an inner node
    weight: float


def random_descriptors(seed, count, varied_bytes=32):
    """Few varied bytes make many ties."""
    descriptors = np.zeros((count, 32), np.uint8)
    random = np.random.default_rng(seed)
    descriptors[:, 32 - varied_bytes :] = random.integers(0, 256, (count, varied_bytes))
    return descriptors


def random_nodes(seed, count=40):
    """A ragged tree in no regular order, with ties and words of weight 0."""
    random = np.random.default_rng(seed)
    parents = [int(random.integers(node // 12, node // 3 + 1)) for node in range(count)]
    leaves = [node for node in range(count) if node + 1 not in parents]
    weights = {node: float(random.integers(0, 8)) * 0.75 for node in leaves} | {leaves[0]: 1.5}
    return [
        Node(parents[node], descriptor, leaves.index(node) if node in leaves else -1, weights.get(node, 0.0))
        for node, descriptor in enumerate(random_descriptors(seed, count, varied_bytes=2))
    ]


def children_of(nodes):
    children = {}
    for number, node in enumerate(nodes, 1):
        children.setdefault(node.parent, []).append(number)
    return children


def descend(nodes, descriptor):
    """The ids of the nodes that a descriptor passes, from the root to its leaf."""
    children, path = children_of(nodes), [0]
    while path[-1] in children:
        distances = [
            np.unpackbits(nodes[child - 1].descriptor ^ descriptor).sum() for child in children[path[-1]]
        ]
        path.append(children[path[-1]][np.argmin(distances)])
    return path


def reference_vector(feature_words, weights, weighting, scoring):
    counts = Counter(word for word in feature_words if weights[word] > 0)
    repeats = weighting in (Weighting.TF_IDF, Weighting.TF)
    vector = {word: weights[word] * (count if repeats else 1) for word, count in counts.items()}
    if scoring == Scoring.DOT_PRODUCT:
        norm = len(vector) if repeats else 1
    else:
        norm = math.hypot(*vector.values()) if scoring == Scoring.L2 else sum(vector.values())
    return {word: value / norm for word, value in vector.items()}


def reference_score(a, b, scoring):
    if scoring == Scoring.KL:
        return sum(x * math.log(x / b.get(word, sys.float_info.epsilon)) for word, x in a.items())
    pairs = [(a.get(word, 0), b.get(word, 0)) for word in a.keys() | b.keys()]
    return {
        Scoring.L1: 1 - sum(abs(x - y) for x, y in pairs) / 2,
        Scoring.L2: 1 - math.sqrt(sum((x - y) ** 2 for x, y in pairs) / 2),
        Scoring.CHI_SQUARE: sum(2 * x * y / (x + y) for x, y in pairs),
        Scoring.BHATTACHARYYA: sum(math.sqrt(x * y) for x, y in pairs),
        Scoring.DOT_PRODUCT: sum(x * y for x, y in pairs),
    }[scoring]


def _decimal(descriptor):
    return " ".join(map(str, descriptor.tolist()))


def orbslam_text(nodes):
    lines = (f"{n.parent} {n.word >= 0:d} {_decimal(n.descriptor)}  {n.weight}\n" for n in nodes)
    return ("10 6  0 0\n" + "".join(lines)).encode()


def orbslam_archive(nodes):
    file = io.BytesIO()
    with tarfile.open(fileobj=file, mode="w") as archive:
        for name, data in {"._ORBvoc.txt": b"\0\5\26\7", "ORBvoc.txt": orbslam_text(nodes)}.items():
            member = tarfile.TarInfo(name)
            member.size = len(data)
            archive.addfile(member, io.BytesIO(data))
    return gzip.compress(file.getvalue(), mtime=0)


def orbslam_binary(nodes):
    records = (struct.pack("<I32sf?", n.parent, n.descriptor.tobytes(), n.weight, n.word >= 0) for n in nodes)
    return struct.pack("<2I4i", len(nodes) + 1, 41, 10, 6, 0, 0) + b"".join(records)


def _by_family(nodes):
    """DBoW does not write nodes in the order of their ids."""
    return sorted(enumerate(nodes, 1), key=lambda numbered: -numbered[1].parent)


def dbow2_yaml(nodes, descriptor_form='"{} "'):
    lines = [
        "%YAML:1.0\n---\nvocabulary:\n   k: 10\n   L: 6\n   scoringType: 0\n   weightingType: 0\n   nodes:"
    ]
    for number, node in _by_family(nodes):
        lines.append(f"      - {{ nodeId:{number}, parentId:{node.parent}, weight:{node.weight:e},")
        lines.append(f"          descriptor:{descriptor_form.format(_decimal(node.descriptor))} }}")
    lines.append("   words:")
    lines += [
        f"      - {{ wordId:{n.word}, nodeId:{number} }}" for number, n in enumerate(nodes, 1) if n.word >= 0
    ]
    return "\n".join(lines).encode()


def dbow3_yaml(nodes):
    return gzip.compress(dbow2_yaml(nodes, "dbw3 0 32 {} "), mtime=0)


def dbow3_binary(nodes, pack=None):
    words = [struct.pack("<2I", n.word, number) for number, n in enumerate(nodes, 1) if n.word >= 0]
    records = [
        struct.pack("<2Id3i32s", number, n.parent, n.weight, 32, 1, 0, n.descriptor.tobytes())
        for number, n in _by_family(nodes)
    ]
    payload = b"".join([struct.pack("<4i", 10, 6, 0, 0), *records, struct.pack("<I", len(words)), *words])
    if pack:
        packets = [pack(payload[start : start + 10_000]) for start in range(0, len(payload), 10_000)]
        payload = struct.pack("<I", len(packets)) + b"".join(packets)
    return struct.pack("<Q?I", 88877711233, bool(pack), len(nodes) + 1) + payload


def quicklz_packet(plain):
    """A greedy packer, which refers only to what the unpacker has hashed."""

    def slot(position):
        three = int.from_bytes(plain[position : position + 3], "little")
        return (three ^ three >> 12) & 4095

    table, items, at, hashed = {}, [], 0, 0
    while at < len(plain):
        source, length = table.get(slot(at)), 0
        while source is not None and length < min(255, len(plain) - 11 - at):
            if plain[source + length] != plain[at + length]:
                break
            length += 1
        if length < 3:
            items.append(plain[at : at + 1])
            table |= {slot(position): position for position in range(hashed, at - 1)}
            at, hashed = at + 1, max(hashed, at - 1)
        else:
            code = slot(at) << 4
            items.append(
                struct.pack("<H", code | length - 2) if length < 18 else struct.pack("<HB", code, length)
            )
            table |= {slot(position): position for position in range(hashed, at + 1)}
            at = hashed = at + length
    body = b""
    for start in range(0, len(items), 31):
        batch = items[start : start + 31]
        control = sum((len(item) > 1) << bit for bit, item in enumerate(batch)) | 1 << 31
        body += struct.pack("<I", control) + b"".join(batch)
    return struct.pack("<B2I", 0b1000111, len(body) + 9, len(plain)) + body


def dbow3_compressed(nodes):
    return dbow3_binary(nodes, quicklz_packet)


def fbow(nodes):
    children = children_of(nodes)
    block_of = {parent: block for block, parent in enumerate(sorted(children))}
    k = max(map(len, children.values()))
    blocks = []
    for parent in block_of:
        family = [(number, nodes[number - 1]) for number in children[parent]]
        descriptors = b"".join(n.descriptor.tobytes() for _, n in family)
        links = b"".join(
            struct.pack("<If", block_of.get(number, n.word | 1 << 31), n.weight) for number, n in family
        )
        blocks.append(struct.pack(f"<2HI{32 * k}s{8 * k}s", len(family), 1, parent, descriptors, links))
    size = len(blocks[0])
    header = 55824124, b"orb", 8, len(blocks), 32, size, 8, 8 + 32 * k, size * len(blocks), 0, 32, k
    return struct.pack("<Q52s2I4x5Q2iI4x", *header) + b"".join(blocks)


PEER_WRITERS = [
    orbslam_text,
    orbslam_archive,
    orbslam_binary,
    dbow2_yaml,
    dbow3_yaml,
    dbow3_binary,
    dbow3_compressed,
    fbow,
]
