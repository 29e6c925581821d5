from functools import cache

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from vocabulary_samples import random_descriptors, reference_score, reference_vector

from dbow_loop import KeyframeDatabase, Vocabulary
from dbow_loop.errors import InputError
from dbow_loop.retrieval.inverted_index import COUNT_BITS, MAX_COUNT, InvertedIndex
from dbow_loop.vocabulary.scoring import Scoring, Weighting
from dbow_loop.vocabulary.training import train_vocabulary

seeded = settings(derandomize=True, database=None, deadline=None, max_examples=10)
WORDS = 25
images = st.lists(st.integers(0, WORDS - 1), max_size=30)
# Each step adds the image under the key, or erases the key if it is there.
histories = st.lists(st.tuples(st.integers(-5, 15), images), min_size=5, max_size=40)


@cache
def vocabulary():
    tree = train_vocabulary([random_descriptors(0, WORDS)], WORDS, 1).tree
    return Vocabulary(tree, np.linspace(0, 12, WORDS))


def bow(words):
    return vocabulary().from_words(words)


def replay(database, history):
    stored = {}
    for key, words in history:
        if key in database:
            database.erase(key)
            del stored[key]
        else:
            database.add(key, bow(words))
            stored[key] = words
    assert len(database) == len(stored)
    return stored


@pytest.mark.parametrize("live", [True, False])
@pytest.mark.parametrize("weighting", Weighting)
@pytest.mark.parametrize("scoring", Scoring)
@seeded
@given(history=histories, query=images, strength=st.sampled_from([0.01, 5.0, 1e6]))
def test_scores_equal_a_recomputation_from_scratch(live, weighting, scoring, history, query, strength):
    database = KeyframeDatabase(vocabulary(), live, strength, weighting, scoring)
    stored = replay(database, history)

    weights = trained = vocabulary().weights
    if weighting in (Weighting.TF, Weighting.BINARY):
        weights = np.sign(trained)
    elif live:
        holders = np.array([sum(word in words for words in stored.values()) for word in range(WORDS)])
        weights = np.sign(trained) * np.log(
            (strength + len(stored)) / (strength * np.exp(-trained) + holders)
        )
    np.testing.assert_allclose(database.idf(np.arange(1, WORDS)), weights[1:], atol=1e-7)

    asked = reference_vector(query, weights, weighting, scoring)
    vectors = {key: reference_vector(words, weights, weighting, scoring) for key, words in stored.items()}
    expected = {
        key: reference_score(asked, v, scoring) for key, v in vectors.items() if asked.keys() & v.keys()
    }
    found = database.query(bow(query), 100)
    assert dict(found) == pytest.approx(expected, rel=1e-4, abs=1e-5)
    scores = [score for _, score in found]
    assert scores == sorted(scores, reverse=scoring is not Scoring.KL)


@pytest.mark.parametrize("scoring", Scoring)
@seeded
@given(history=histories, query=images)
def test_history_leaves_no_trace(scoring, history, query):
    used, fresh, bulk = (KeyframeDatabase(vocabulary(), scoring=scoring) for _ in range(3))
    stored = sorted(replay(used, history).items())
    replay(fresh, stored)
    replay(bulk, stored[:2])
    bulk.add_all((key, bow(words)) for key, words in stored[2::2])
    bulk.add_all_words((key, np.array(words, np.int32)) for key, words in stored[3::2])
    assert used.query(bow(query), 100) == fresh.query(bow(query), 100) == bulk.query(bow(query), 100)


def test_add_all_keeps_what_came_before_an_error():
    bulk, fresh = KeyframeDatabase(vocabulary()), KeyframeDatabase(vocabulary())
    with pytest.raises(InputError):
        bulk.add_all([(0, bow([1, 2])), (1, bow([2, 3])), (1, bow([4]))])
    replay(fresh, [(0, [1, 2]), (1, [2, 3])])
    assert bulk.query(bow([1, 2]), 5) == fresh.query(bow([1, 2]), 5)


@seeded
@given(seed=st.integers(0, 10**6))
def test_the_index_holds_exactly_what_was_added(seed):
    random = np.random.default_rng(seed)
    index, stored, every_word = InvertedIndex(8), {}, np.arange(8, dtype=np.int32)
    for slot in random.integers(0, 1000, 2500).tolist():
        if slot in stored:
            index.erase(slot, stored.pop(slot)[0])
        else:
            words = every_word[random.random(8) < 0.5**every_word]
            stored[slot] = words, random.integers(1, MAX_COUNT + 1, len(words), np.int32)
            index.add(slot, *stored[slot])
    found = [
        (w, p >> COUNT_BITS, p & MAX_COUNT)
        for w, a, b in index.runs(every_word)
        for p in index.pool[a:b].tolist()
    ]
    expected = [(w, slot, count) for slot, entry in stored.items() for w, count in zip(*entry, strict=True)]
    assert sorted(found) == sorted(expected)


def test_erased_keyframes_give_their_memory_to_later_ones():
    index, words = InvertedIndex(1000), np.arange(1000, dtype=np.int32)
    sizes = set()
    for _ in range(3):
        for slot in range(400):
            index.add(slot, words, np.ones_like(words))
        for slot in range(400):
            index.erase(slot, words)
        sizes.add(len(index.pool))
    assert len(sizes) == 1


def test_count_ties_and_exclusion():
    database = KeyframeDatabase(vocabulary())
    replay(database, [(9, [1, 2]), (4, [1, 2]), (7, [1, 2]), (1, [1, 3]), (0, [5]), (2, [])])

    def keys(*arguments):
        return [key for key, _ in database.query(bow([1, 2]), *arguments)]

    assert (keys(10), keys(2), keys(0)) == ([4, 7, 9, 1], [4, 7], [])
    assert keys(2, range(3, 8)) == [9, 1]


def test_a_word_in_every_keyframe_fades():
    database = KeyframeDatabase(vocabulary())
    replay(database, [(key, [24]) for key in range(1000)] + [(-1, [24, 10, 11])])
    assert database.query(bow([24, 10]), 1)[0][0] == -1
    assert database.idf([24])[0] < 0.1 < database.idf([10])[0]


def test_a_huge_count_stays_with_its_keyframe():
    database = KeyframeDatabase(vocabulary())
    replay(database, [(0, [1] * 3 * MAX_COUNT + [2]), (1, [3])])
    assert database.query(bow([1] * 3 * MAX_COUNT + [2]), 5) == [(0, pytest.approx(1))]


def test_the_caller_may_reuse_its_arrays():
    database, reused = KeyframeDatabase(vocabulary()), bow([1, 2])
    database.add(0, reused)
    reused.words[:] = 7, 8
    database.erase(0)
    assert database.query(bow([1, 2]), 5) == []


def test_bad_calls_are_refused_and_change_nothing():
    database, good = KeyframeDatabase(vocabulary()), bow([1, 2])
    database.add(0, good)
    before = database.query(bow([1, 3]), 5)
    bad_bows = [None, good._replace(counts=np.array([0, 1])), good._replace(counts=np.array([1]))]
    bad_bows += [good._replace(words=np.array(words)) for words in ([1, 1], [2, 1], [-1, 1], [1, WORDS])]
    calls = [(database.add, key, good) for key in (0, "a", 1.5, 2**63)] + [
        (database.add, 1, b) for b in bad_bows
    ]
    calls += [(database.query, b, 5) for b in bad_bows]
    calls += [(database.erase, 1), (database.query, good, -1), (database.idf, [WORDS])]
    for method, *arguments in [*calls, (KeyframeDatabase, vocabulary(), True, 0)]:
        with pytest.raises(InputError):
            method(*arguments)
    assert (len(database), database.query(bow([1, 3]), 5)) == (1, before)


def test_a_limit_on_postings_leaves_out_the_commonest_words():
    vocabulary = Vocabulary.default()
    database = KeyframeDatabase(vocabulary)
    for key in range(10):
        database.add(key, vocabulary.from_words(np.array([1, 2 + key // 2, 20 + key])))
    query = vocabulary.from_words(np.array([1, 2, 20]))
    assert database.query(query, 10, max_postings=13) == database.query(query, 10)
    assert [key for key, _ in database.query(query, 10, max_postings=12)] == [0, 1]
    assert [key for key, _ in database.query(query, 10, max_postings=1)] == [0]
