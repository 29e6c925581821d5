import gzip
import os
import struct
import tempfile
from functools import cache
from pathlib import Path

import numpy as np
import pytest
import vocabulary_samples as samples
from hypothesis import given, settings
from hypothesis import strategies as st
from vocabulary_samples import PEER_WRITERS, Node, random_descriptors, random_nodes

from dbow_loop import KeyframeDatabase, Vocabulary
from dbow_loop.errors import InputError
from dbow_loop.support.array_file import write_arrays
from dbow_loop.vocabulary.formats import quicklz, reading
from dbow_loop.vocabulary.scoring import Scoring, Weighting
from dbow_loop.vocabulary.training import train_vocabulary

seeded = settings(derandomize=True, database=None, deadline=None, max_examples=25)
DESCRIPTORS = random_descriptors(99, 60, varied_bytes=2)


def load(data):
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder) / "no_telling_name"
        path.write_bytes(data)
        return Vocabulary.load(path)


def saved(vocabulary, name):
    with tempfile.TemporaryDirectory() as folder:
        vocabulary.save(Path(folder) / name)
        return (Path(folder) / name).read_bytes()


def ours(nodes):
    return saved(load(samples.orbslam_binary(nodes)), "words.npz")


def our_text(nodes):
    return saved(load(samples.orbslam_binary(nodes)), "words.txt")


WRITERS = [*PEER_WRITERS, ours, our_text]


@cache
def sample_file(write):
    return write(random_nodes(1))


def refusal(data):
    with pytest.raises(InputError) as caught:
        load(data)
    assert "\n" not in str(caught.value)
    assert str(caught.value).count("no_telling_name") == 1
    return str(caught.value)


@pytest.mark.parametrize("write", WRITERS)
@seeded
@given(seed=st.integers(0, 10**6), size=st.integers(1, 200))
def test_any_tree_reads_back(write, seed, size):
    nodes = random_nodes(seed, size)
    vocabulary = load(write(nodes))
    assert vocabulary.words(DESCRIPTORS).tolist() == [
        nodes[samples.descend(nodes, d)[-1] - 1].word for d in DESCRIPTORS
    ]
    assert vocabulary.weights.tolist() == [node.weight for node in nodes if node.word >= 0]
    assert vocabulary.fingerprint == load(samples.orbslam_text(nodes)).fingerprint


@pytest.mark.parametrize("write", WRITERS)
@settings(seeded, max_examples=150)
@given(data=st.data())
def test_a_damaged_file_is_refused_or_safe_to_use(write, data):
    file = bytearray(sample_file(write))
    places = st.integers(0, 160) | st.integers(0, len(file) - 1)
    patches = st.binary(max_size=4) | st.sampled_from([b"\xff" * 4, b"\0" * 4, b"1", b"9", b"-", b"\n"])
    for at, patch, shift in data.draw(
        st.lists(st.tuples(places, patches, st.booleans()), min_size=1, max_size=3)
    ):
        file[at : at + len(patch) + shift] = patch
    try:
        vocabulary = load(bytes(file))
    except InputError as error:
        assert "\n" not in str(error)
        return
    bow = vocabulary.transform(DESCRIPTORS)
    assert 0 <= bow.feature_words.min() <= bow.feature_words.max() < len(vocabulary)
    database = KeyframeDatabase(vocabulary)
    database.add(0, bow)
    assert all(np.isfinite(score) for _, score in database.query(bow, 1))


@pytest.mark.parametrize("write", [w for w in WRITERS if w not in (samples.orbslam_text, our_text)])
def test_a_cut_file_is_refused(write):
    file = sample_file(write)
    for length in [*range(130), *range(130, len(file), 97), len(file) - 1]:
        refusal(file[:length])


def test_cut_text_is_refused():
    file = samples.orbslam_text(random_nodes(1))
    assert "node 40 is cut short" in refusal(file[:-20])
    assert "cut short" in refusal(b"".join(file.splitlines(keepends=True)[:12]))


@pytest.mark.parametrize("write", PEER_WRITERS)
def test_a_cycle_is_refused(write):
    blank = np.zeros(32, np.uint8)
    assert "cycle" in refusal(write([Node(0, blank, 0, 1), Node(3, blank, -1, 0), Node(2, blank, -1, 0)]))


@pytest.mark.parametrize("write", PEER_WRITERS)
@pytest.mark.parametrize("weight", [-1.0, float("nan"), float("inf"), 0.0])
def test_bad_weights_are_refused(write, weight):
    assert "weight" in refusal(write([Node(0, np.zeros(32, np.uint8), 0, weight)]))


@pytest.mark.parametrize(
    ("first_child", "node_words", "weights", "cause"),
    [
        ([1, 1, 3, 3], [0, -1, 1], 2, "cycle"),
        ([1, 9, 3, 3], [-1, 0, 1], 2, "not in order"),
        ([1, 3, 3, 4], [-1, 0, -1], 1, "not in order"),
        ([1, 3, 3, 3], [-1, 0, -1], 1, "leaves"),
        ([1, 3, 3, 3], [-1, 0, 5], 2, "2 weights for 6 words"),
        ([1, 3, 3, 3], [-1, 0, 2**31 - 1], 2, "limit"),
        ([1, 3, 3], [-1, 0, 1], 2, "length"),
    ],
)
def test_a_wrong_tree_in_our_format_is_refused(tmp_path, first_child, node_words, weights, cause):
    arrays = {"centres": np.zeros((3, 32), np.uint8), "weights": np.ones(weights)}
    numbers = {"first_child": first_child, "node_words": node_words, "weighting": 0, "scoring": 0}
    write_arrays(tmp_path / "v", "vocabulary", 1, arrays | {name: np.int32(v) for name, v in numbers.items()})
    assert cause in refusal((tmp_path / "v").read_bytes())


@pytest.mark.parametrize(
    "data", [b"", b"\x89PNG\r\n\x1a\n" * 99, b"%YAML:1.0\nfx: 500\n", gzip.compress(b"hello")]
)
def test_a_foreign_file_is_named_as_such(data):
    assert "not a vocabulary" in refusal(data)


def test_what_is_not_a_file_is_refused(tmp_path):
    os.mkfifo(tmp_path / "pipe")
    for name, cause in {"missing": "no such file", ".": "not a file", "pipe": "not a file"}.items():
        with pytest.raises(InputError, match=cause):
            Vocabulary.load(tmp_path / name)


def test_other_descriptors_are_refused():
    nodes = random_nodes(1)
    floats = bytearray(samples.fbow(nodes))
    floats[112:120] = struct.pack("<2i", 5, 256)
    wide = samples.dbow3_binary(nodes).replace(struct.pack("<3i", 32, 1, 0), struct.pack("<3i", 61, 1, 0))
    brief = samples.dbow2_yaml(nodes, "01" * 128)
    for file in (
        bytes(floats),
        wide,
        brief,
        *(samples.dbow2_yaml(nodes, form) for form in ("dbw3 5 32 {} ", "5 32 {} ")),
    ):
        assert "binary" in refusal(file)


def test_oversized_files_are_refused(tmp_path, monkeypatch):
    with (tmp_path / "sparse").open("wb") as file:
        file.truncate(2 << 30)
    with pytest.raises(InputError, match="limit"):
        Vocabulary.load(tmp_path / "sparse")
    blank = np.zeros(32, np.uint8)
    assert "limit" in refusal(samples.fbow([Node(0, blank, 2**30, 1)]))
    assert "limit" in refusal(struct.pack("<Q?2I", 88877711233, True, 9, 2**31))
    chain = [Node(parent, blank, -1, 0) for parent in range(200)]
    assert "limit" in refusal(samples.orbslam_text([*chain, Node(200, blank, 0, 1)]))
    monkeypatch.setattr(reading, "MAX_FILE_BYTES", 10**6)
    assert "limit" in refusal(gzip.compress(b"10 6  0 0" + b"\n" * 10**7))


@pytest.mark.parametrize("write", [samples.orbslam_text, samples.dbow2_yaml])
def test_text_as_editors_save_it(write):
    file = sample_file(write)
    for variant in (
        b"\xef\xbb\xbf" + file,
        file.replace(b"\n", b"\r\n"),
        b"\n" + file.replace(b"\n", b" \n\n"),
    ):
        assert saved(load(variant), "v") == saved(load(file), "v")


def test_a_saved_dbow_database_gives_its_vocabulary():
    file = sample_file(samples.dbow2_yaml)
    assert load(file + b"\ndatabase:\n   nEntries: 0\n").fingerprint == load(file).fingerprint


def test_fbow_word_ids_may_be_sparse_and_collide():
    descriptors = random_descriptors(0, 3)
    nodes = [Node(0, descriptor, word, 1) for descriptor, word in zip(descriptors, [7, 3, 7], strict=True)]
    bow = load(samples.fbow(nodes)).transform(descriptors)
    assert (bow.words.tolist(), bow.counts.tolist()) == ([3, 7], [1, 2])


@seeded
@given(
    pieces=st.lists(st.tuples(st.binary(min_size=1, max_size=9), st.integers(1, 60)), min_size=1, max_size=15)
)
def test_quicklz_unpacks_what_was_packed(pieces):
    plain = b"".join(piece * repeats for piece, repeats in pieces)
    stored = bytes([0b1000100, 8, 5]) + b"plain"
    assert quicklz.unpack(samples.quicklz_packet(plain) + stored, 0, 2) == plain + b"plain"


@pytest.mark.parametrize("name", ["words.npz", "words.txt"])
def test_saving_keeps_everything(name):
    trained = train_vocabulary([random_descriptors(i, 50) for i in range(5)], 3, 5)
    vocabulary = trained.with_types(Weighting.IDF, Scoring.KL)
    loaded = load(saved(vocabulary, name))
    assert (loaded.fingerprint, loaded.weighting, loaded.scoring) == (
        trained.fingerprint,
        Weighting.IDF,
        Scoring.KL,
    )
    assert loaded.weights.tolist() == trained.weights.tolist()


def test_our_text_suits_orbslams_loader():
    text = sample_file(our_text).decode()
    assert not text.endswith("\n")
    assert all(int(line.split()[0]) < number for number, line in enumerate(text.split("\n")[1:], 1))
    with pytest.raises(InputError, match="branching up to 20"):
        saved(train_vocabulary([random_descriptors(0, 99)], 21, 1), "words.txt")


def test_dbow3_from_before_the_word_dbw3(tmp_path):
    nodes = random_nodes(1)
    (tmp_path / "early.yml").write_bytes(samples.dbow2_yaml(nodes, "0 32 {} "))
    (tmp_path / "dbow2.yml").write_bytes(samples.dbow2_yaml(nodes))
    early, dbow2 = (Vocabulary.load(tmp_path / name) for name in ("early.yml", "dbow2.yml"))
    assert early.fingerprint == dbow2.fingerprint
