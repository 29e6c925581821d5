"""Files written by the peers give the peers' own words, vectors and scores."""

import json

import numpy as np
import pytest

from dbow_loop import KeyframeDatabase, Vocabulary
from dbow_loop.vocabulary.scoring import Scoring, Weighting

DBOW_FILES = [
    "dbow2.yml.gz",
    "dbow3.yml.gz",
    "dbow3_raw.dbow3",
    "dbow3_compressed.dbow3",
    "orbslam.txt",
    "ragged_dbow2.yml.gz",
]
FBOW_FILES = ["fbow_converted.fbow", "fbow_native.fbow"]
SCORINGS = {{Scoring.L1: "L1_NORM", Scoring.L2: "L2_NORM"}.get(kind, kind.name): kind for kind in Scoring}


@pytest.fixture
def peer(shared_data, name):
    folder = shared_data / "peer_vocabularies"
    images = [np.load(folder / f"desc{i}.npy") for i in range(4)]
    return Vocabulary.load(folder / name), images, json.loads((folder / f"{name}.json").read_text())


def groups(bow):
    return sorted(
        group.tolist() for group in np.split(bow.direct_index.features, bow.direct_index.starts[1:-1])
    )


@pytest.mark.parametrize("name", DBOW_FILES + FBOW_FILES)
def test_words_and_vectors(peer, name):
    vocabulary, images, expected = peer
    for descriptors, image in zip(images, expected["images"], strict=True):
        bow = vocabulary.transform(descriptors)
        assert bow.feature_words.tolist() == image["word_ids"]
        wanted = {word: value for word, value in image["bow"] if value}
        assert dict(zip(bow.words.tolist(), bow.values, strict=True)) == pytest.approx(wanted, rel=1e-6)


@pytest.mark.parametrize("name", [*DBOW_FILES[:-1], *FBOW_FILES[:1]])
def test_direct_index(peer, name):
    vocabulary, images, expected = peer
    for level in (1, 2):
        key = f"feature_vector_level{level}" if name in FBOW_FILES else f"feature_vector_levelsup{3 - level}"
        for descriptors, image in zip(images, expected["images"], strict=True):
            assert groups(vocabulary.transform(descriptors, level)) == sorted(
                group for _, group in image[key]
            )


@pytest.mark.parametrize("name", DBOW_FILES)
@pytest.mark.parametrize("weighting", Weighting)
def test_every_weighting_and_score(peer, weighting):
    loaded, images, expected = peer
    for scoring_name, scoring in SCORINGS.items():
        switched = Vocabulary(loaded.tree, loaded.weights, weighting, scoring)
        for table, vocabulary in {
            "scores": switched,
            "scores_as_trained": loaded.with_types(weighting, scoring),
        }.items():
            bows = [vocabulary.transform(descriptors) for descriptors in images]
            wanted = np.array(expected[table][weighting.name][scoring_name])
            scores = [[vocabulary.score(a, b) for b in bows] for a in bows]
            np.testing.assert_allclose(scores, wanted, rtol=1e-9, atol=2e-7)

            database = KeyframeDatabase(vocabulary, live_idf=False)
            for key, bow in enumerate(bows):
                database.add(key, bow)
            for bow, row in zip(bows, wanted, strict=True):
                order = np.argsort(row if scoring is Scoring.KL else -row)
                assert database.query(bow, 4) == [(key, pytest.approx(row[key], abs=2e-7)) for key in order]


@pytest.mark.parametrize("name", FBOW_FILES)
def test_fbow_scores(peer):
    vocabulary, images, expected = peer
    bows = [vocabulary.transform(descriptors) for descriptors in images]
    scores = np.array([[vocabulary.score(a, b) for b in bows] for a in bows])
    others = ~np.eye(4, dtype=bool)  # FBoW's float32 leaves a vector's score with itself short of 1
    np.testing.assert_allclose(scores[others], np.array(expected["scores"])[others], rtol=1e-6)
