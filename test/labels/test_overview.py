import numpy as np
import pytest

from dbow_loop.errors import InputError
from dbow_loop.labels import overview
from dbow_loop.labels.overview import embedding, representatives


def clusters(sizes, seed=0):
    """Shuffled int8 vectors, as a map's are, and each one's cluster."""
    random = np.random.default_rng(seed)
    numbers = random.permutation(np.repeat(np.arange(len(sizes)), sizes))
    return random.normal(random.normal(0, 25, (len(sizes), 32))[numbers], 5).astype(np.int8), numbers


@pytest.mark.parametrize("seed", range(5))
def test_each_cluster_has_a_representative_the_largest_first(seed):
    vectors, numbers = clusters([40, 20, 10, 5], seed)
    assert numbers[representatives(vectors, 4)].tolist() == [0, 1, 2, 3]
    assert numbers[representatives(vectors, 2)].tolist() == [0, 1]
    assert len(set(representatives(vectors, 8))) == 8


def test_a_representative_is_at_the_middle_of_its_cluster():
    angles = np.r_[np.linspace(-0.1, 0.1, 11), np.linspace(1.9, 2.1, 5)]
    assert representatives(np.c_[np.cos(angles), np.sin(angles)], 2).tolist() == [5, 13]


@pytest.mark.parametrize("sample", [1000, 30])
def test_like_vectors_lie_together_also_beyond_the_sample(monkeypatch, sample):
    monkeypatch.setattr(overview, "_MAX_SAMPLE", sample)
    vectors, numbers = clusters([30, 20, 10])
    positions = embedding(vectors)
    assert positions.shape == (60, 2) and positions.min() >= 0 and positions.max() <= 1
    distances = np.linalg.norm(positions[:, None] - positions, axis=2) + 9 * np.eye(60)
    assert (numbers[distances.argmin(axis=1)] == numbers).all()
    assert sorted(numbers[representatives(vectors, 3)]) == [0, 1, 2]


@pytest.mark.parametrize(
    "vectors", [np.empty((0, 4)), np.ones((1, 4)), np.eye(2), np.eye(11), np.ones((20, 4)), np.zeros((20, 4))]
)
def test_few_or_equal_vectors(vectors):
    positions, chosen = embedding(vectors), representatives(vectors, 3)
    assert positions.shape == (len(vectors), 2) and ((positions >= 0) & (positions <= 1)).all()
    assert len(set(chosen)) == len(chosen) == min(3, len(np.unique(vectors, axis=0)))


def test_bad_input_is_refused():
    with pytest.raises(InputError, match="count"):
        representatives(np.eye(3), 0)
    with pytest.raises(InputError, match="NaN"):
        embedding(np.full((3, 2), np.nan))
