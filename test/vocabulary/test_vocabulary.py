import numpy as np
import pytest
import vocabulary_samples as samples
from hypothesis import given, settings
from hypothesis import strategies as st
from vocabulary_samples import random_descriptors, random_nodes

from dbow_loop import Vocabulary
from dbow_loop.errors import InputError
from dbow_loop.vocabulary.bow_vector import group
from dbow_loop.vocabulary.formats import orbslam
from dbow_loop.vocabulary.scoring import Scoring, Weighting
from dbow_loop.vocabulary.training import train_vocabulary

seeded = settings(derandomize=True, database=None, deadline=None, max_examples=40)
seeds = st.integers(0, 10**6)
IMAGES = [random_descriptors(seed, 300) for seed in range(6)]


def vocabulary_of(nodes):
    return Vocabulary(*orbslam.read_binary(samples.orbslam_binary(nodes)))


def as_lists(bow):
    return [array.tolist() for array in (*bow[:-1], *bow.direct_index)]


@seeded
@given(seed=seeds, level=st.integers(0, 8), count=st.integers(0, 60))
def test_the_direct_index_groups_features_by_their_node(seed, level, count):
    nodes, descriptors = random_nodes(seed), random_descriptors(seed + 1, count, varied_bytes=2)
    expected = {}
    for feature, descriptor in enumerate(descriptors):
        path = samples.descend(nodes, descriptor)
        if nodes[path[-1] - 1].weight:
            expected.setdefault(path[: level + 1][-1], []).append(feature)
    vocabulary = vocabulary_of(nodes)
    bow = vocabulary.transform(descriptors, level)
    found, starts, features = bow.direct_index
    assert sorted(features[starts[i] : starts[i + 1]].tolist() for i in range(len(found))) == sorted(
        expected.values()
    )
    assert as_lists(vocabulary.from_words(bow.feature_words, level)) == as_lists(bow)


@seeded
@given(entries=st.lists(st.tuples(st.integers(0, 2**31 - 1) | st.integers(0, 5), st.booleans())))
def test_grouping_is_a_stable_sort(entries):
    keys, starts, positions = group(
        np.array([e[0] for e in entries], np.int32), np.array([e[1] for e in entries], bool)
    )
    expected = sorted((key, position) for position, (key, kept) in enumerate(entries) if kept)
    assert list(zip(keys.repeat(np.diff(starts)).tolist(), positions.tolist(), strict=True)) == expected
    assert (np.diff(keys) > 0).all()


@pytest.mark.parametrize("weighting", Weighting)
@pytest.mark.parametrize("scoring", Scoring)
def test_vectors_and_scores_follow_their_definitions(weighting, scoring):
    vocabulary = vocabulary_of(random_nodes(3, 90)).with_types(weighting, scoring)
    bows = [vocabulary.transform(random_descriptors(seed, 25, varied_bytes=2)) for seed in (1, 2)]
    vectors = [
        samples.reference_vector(b.feature_words.tolist(), vocabulary.weights, weighting, scoring)
        for b in bows
    ]
    assert dict(zip(bows[0].words.tolist(), bows[0].values, strict=True)) == pytest.approx(vectors[0])
    assert vocabulary.score(*bows) == pytest.approx(samples.reference_score(*vectors, scoring))


@pytest.mark.parametrize(("branching", "depth", "level"), [(10, 3, 1), (2, 9, 3), (3, 4, 2), (2, 2, 2)])
def test_the_default_level_is_the_first_with_eight_nodes(branching, depth, level):
    assert train_vocabulary(IMAGES, branching, depth).default_level == level


@pytest.mark.parametrize(
    "descriptors",
    [None, [[0] * 32], np.zeros((5, 32), np.float32), np.zeros((5, 64), np.uint8), np.zeros(32, np.uint8)],
)
def test_other_descriptors_are_refused(descriptors):
    with pytest.raises(InputError, match="N x 32"):
        vocabulary_of(random_nodes(0)).transform(descriptors)


@pytest.mark.parametrize(
    ("words", "level"), [([-1], 1), ([10**6], 1), ([0.5], 1), ([[0]], 1), ([0], -1), ([0], 1.5)]
)
def test_other_words_and_levels_are_refused(words, level):
    with pytest.raises(InputError):
        vocabulary_of(random_nodes(0)).from_words(words, level)


def test_descriptors_may_lie_anyhow_in_memory():
    vocabulary, image = train_vocabulary(IMAGES, 4, 3), IMAGES[0]
    unaligned = np.frombuffer(b"\0" + image.tobytes(), np.uint8, offset=1).reshape(-1, 32)
    for same in unaligned, np.asfortranarray(image), image.repeat(2, axis=0)[::2]:
        assert vocabulary.words(same).tolist() == vocabulary.words(image).tolist()


def test_training_finds_planted_clusters_with_their_majority_centres():
    planted = random_descriptors(0, 4)
    noise = np.packbits(np.random.default_rng(0).random((400, 256)) < 0.01, axis=1)
    vocabulary = train_vocabulary([planted.repeat(100, axis=0) ^ noise], 4, 1)
    assert {row.tobytes() for row in vocabulary.tree.centres[1:]} == {row.tobytes() for row in planted}


def test_training_depends_on_the_seed_alone():
    first, again, other = (train_vocabulary(IMAGES, 5, 3, seed).fingerprint for seed in (1, 1, 2))
    assert first == again != other


@seeded
@given(seed=seeds, count=st.integers(1, 150), branching=st.integers(2, 40), depth=st.integers(1, 6))
def test_every_trained_word_is_used_and_weighted_by_its_rarity(seed, count, branching, depth):
    images = [random_descriptors(seed + i, count * i // 2, varied_bytes=1) for i in range(3)]
    steps = []
    vocabulary = train_vocabulary(images, branching, depth, seed, progress=lambda: steps.append(1))
    assert vocabulary.tree.branching <= branching and vocabulary.tree.depth <= depth == len(steps)
    images_with_word = sum(np.isin(np.arange(len(vocabulary)), vocabulary.words(image)) for image in images)
    np.testing.assert_allclose(np.exp(-vocabulary.weights), images_with_word / 4)


@pytest.mark.parametrize(
    "arguments",
    [([],), ([IMAGES[0][:0]],), (IMAGES, 1), (IMAGES, 10, 0), (IMAGES, 10, 10**6), (IMAGES, 10, 2, -1)],
)
def test_training_refuses_what_cannot_give_a_tree(arguments):
    with pytest.raises(InputError):
        train_vocabulary(*arguments)
