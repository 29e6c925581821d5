from dataclasses import replace

import numpy as np
import pytest
from sklearn.mixture import GaussianMixture

from dbow_loop.encoders import contract
from dbow_loop.encoders.fisher import PARTS, FisherEncoder
from dbow_loop.encoders.soft_words import SoftWordsEncoder
from dbow_loop.errors import InputError

WIDTH = 3
SMALL = {FisherEncoder: {"gaussians": 4}, SoftWordsEncoder: {"words": 8}}


def corpus(seed=0, sets=30, size=None):
    """Sets of 1 to 40 vectors, around 4 centres of which each set has its own favourites."""
    random = np.random.default_rng(seed)
    centres = random.normal(5, 3, (4, WIDTH))
    picks = [
        random.choice(4, size or random.integers(1, 41), p=random.dirichlet(np.ones(4))) for _ in range(sets)
    ]
    return [centres[pick] + random.laplace(size=(len(pick), WIDTH)) for pick in picks]


def fitted(kind, **options):
    return kind.fit(corpus(), **SMALL[kind] | options)


@pytest.fixture(scope="module", params=["fisher", "fisher with PCA", "words"])
def encoder(request):
    if request.param == "words":
        return fitted(SoftWordsEncoder)
    return fitted(FisherEncoder, dimensions=5 if "PCA" in request.param else None)


def log_likelihood(points, logits, means, deviations):
    """The mean over `points`, by scikit-learn's own mixture."""
    mixture = GaussianMixture(len(means), covariance_type="diag")
    mixture.weights_ = np.exp(logits[:, 0]) / np.exp(logits).sum()
    mixture.means_, mixture.precisions_cholesky_ = means, 1 / deviations
    return mixture.score(points)


def derivative(points, parameters, which, step=1e-5):
    slopes = np.empty_like(parameters[which])
    for index in np.ndindex(slopes.shape):
        values = []
        for change in (step, -step):
            moved = [array.copy() for array in parameters]
            moved[which][index] += change
            values.append(log_likelihood(points, *moved))
        slopes[index] = (values[0] - values[1]) / (2 * step)
    return slopes


@pytest.mark.parametrize(("seed", "size"), [(0, 1), (1, 2), (2, 25), (3, 300)])
def test_fisher_gradients_are_the_derivative_of_the_log_likelihood(seed, size):
    encoder = FisherEncoder.fit(corpus(seed), 4, parts=PARTS)
    points = encoder.components(corpus(seed, 1, size)[0])
    weights, means, deviations = (
        array.astype(float) for array in (encoder.weights[:, None], encoder.means, encoder.deviations)
    )
    information = weights, weights / deviations**2, 2 * weights / deviations**2  # its closed-form diagonal
    expected = [
        derivative(points.astype(float), [np.log(weights), means, deviations], which) / np.sqrt(diagonal)
        for which, diagonal in enumerate(information)
    ]
    assert all(np.abs(part).max() > 0.05 for part in expected)
    np.testing.assert_allclose(encoder.gradients(points)[0], np.concatenate(expected, None), 1e-3, 1e-3)
    for which in range(len(PARTS)):
        alone = replace(encoder, parts=np.eye(len(PARTS))[which])
        np.testing.assert_allclose(alone.gradients(points)[0], expected[which].ravel(), 1e-3, 1e-3)


def test_the_fisher_vector_is_the_signed_root_of_the_gradients():
    encoder, vectors = fitted(FisherEncoder), corpus()[0]
    gradients, encoded = encoder.gradients(encoder.components(vectors))[0], encoder.encode(vectors)
    assert encoded.shape == (2 * 4 * WIDTH,)
    np.testing.assert_allclose(encoded * np.abs(encoded), gradients / np.abs(gradients).sum(), atol=1e-6)


def test_ica_finds_the_sources_of_a_mixture_and_drops_dead_directions():
    random = np.random.default_rng(0)
    sources = random.laplace(size=(3000, 3))
    vectors = sources @ random.normal(size=(3, 5)) + 100
    components = FisherEncoder.fit([vectors], 2).components(vectors)
    np.testing.assert_allclose(np.cov(components.T), np.eye(3), atol=1e-3)
    assert (np.abs(np.corrcoef(components.T, sources.T)[:3, 3:]).max(axis=0) > 0.99).all()


def test_each_region_is_encoded_as_a_set_of_its_own():
    sets = corpus(size=20)
    encoder = FisherEncoder.fit(sets, 4, regions=np.repeat(np.eye(2), 10, axis=1))
    whole = replace(encoder, regions=np.empty((0, 0), np.float32))
    halves = np.concatenate([whole.encode(half) for half in np.split(sets[0], 2)])
    np.testing.assert_allclose(encoder.encode(sets[0]), halves / np.sqrt(2), atol=1e-3)
    with pytest.raises(InputError, match="sets of 20 vectors, not 19"):
        encoder.encode(sets[0][1:])


def test_pca_keeps_no_more_dimensions_than_the_sets_span():
    sets = corpus(sets=6)
    assert FisherEncoder.fit(sets, 4, dimensions=3).encode(sets[0]).shape == (3,)
    assert FisherEncoder.fit(sets, 4, dimensions=50).encode(sets[0]).shape == (5,)


@pytest.mark.parametrize("whitened", [3, 6, 100])
def test_whitening_levels_the_first_dimensions_only(whitened):
    sets = corpus()
    encoder = fitted(FisherEncoder, dimensions=6, whitened=whitened)
    plain = replace(encoder, pca=np.empty((0, 0)))
    variances = (np.array([plain.encode(vectors) for vectors in sets]) @ encoder.pca.T).var(axis=0)
    np.testing.assert_allclose(variances[:whitened], variances[0], 0.03)
    assert (variances[whitened:] < 0.97 * variances[0]).all()


@pytest.mark.parametrize("softness", [0.2, 1.0])
def test_soft_words_share_each_vote_by_a_gaussian_of_the_distance(softness):
    encoder, vectors = fitted(SoftWordsEncoder, softness=softness), corpus(size=30)[0]
    squares = ((vectors[:, None] - encoder.centre - encoder.words) ** 2).sum(axis=2)
    shares = np.exp((squares.min(axis=1, keepdims=True) - squares) / (2 * encoder.sigma**2))
    votes = (shares / shares.sum(axis=1, keepdims=True)).sum(axis=0)
    np.testing.assert_allclose(encoder.votes(vectors), votes, 1e-3, 1e-5)
    np.testing.assert_allclose(encoder.encode(vectors) ** 2, votes / len(vectors), 1e-3, 1e-5)


@pytest.mark.parametrize("size", [1, 2, 50])
def test_a_set_of_any_size_is_one_unit_vector_whatever_its_order(encoder, size):
    vectors = corpus(size=size)[0]
    encoded = encoder.encode(vectors)
    assert encoded.dtype == np.float32 and encoded.shape == encoder.encode(corpus()[1]).shape
    assert np.linalg.norm(encoded) == pytest.approx(1, abs=1e-5)
    np.testing.assert_allclose(encoder.encode(np.vstack([vectors, vectors[::-1]])), encoded, atol=1e-3)


def test_an_empty_set_is_zero_and_a_far_one_is_finite(encoder):
    empty, far = encoder.encode(np.empty((0, WIDTH))), encoder.encode(np.full((2, WIDTH), 1e6))
    assert empty.shape == far.shape and not empty.any()
    assert np.linalg.norm(far) == pytest.approx(1, abs=1e-5)


@pytest.mark.parametrize("kind", SMALL)
def test_fitting_takes_sets_of_one_vector_or_none_and_repeats(kind):
    sets = [np.empty((0, WIDTH)), *corpus(size=1)]
    first, again = (kind.fit(sets, **SMALL[kind]).encode(sets[1]) for _ in range(2))
    np.testing.assert_allclose(first, again, atol=1e-5)
    assert first.any()


def test_the_sample_is_bounded_and_has_a_share_of_each_set(monkeypatch):
    monkeypatch.setattr(contract, "_MAX_SAMPLE", 100)
    sample = contract.sample_vectors([np.full((500, 2), number) for number in range(20)], 2, 0)
    assert np.bincount(sample[:, 0].astype(int)).tolist() == [5] * 20


@pytest.mark.parametrize(
    ("vectors", "cause"),
    [
        (np.ones(WIDTH), "shape"),
        (np.ones((2, WIDTH + 1)), "shape"),
        ([[1, 2, 3], [1, 2]], "one length"),
        ([["a", "b", "c"]], "numbers"),
        ([[0, np.nan, 0]], "NaN"),
        ([[0, 1e300, 0]], "beyond"),
    ],
)
def test_a_bad_set_is_refused(encoder, vectors, cause):
    with pytest.raises(InputError, match=cause):
        encoder.encode(vectors)


@pytest.mark.parametrize(
    ("kind", "options", "cause"),
    [
        (FisherEncoder, {"gaussians": 0}, "gaussians"),
        (FisherEncoder, {"gaussians": 10_000}, "10000 different vectors"),
        (FisherEncoder, {"dimensions": 0.9}, "dimensions"),
        (FisherEncoder, {"parts": ["variances"]}, "parts"),
        (FisherEncoder, {"regions": -np.ones((2, 2))}, "regions"),
        (SoftWordsEncoder, {"words": 1}, "2 words"),
        (SoftWordsEncoder, {"softness": np.nan}, "softness"),
    ],
)
def test_bad_options_are_refused(kind, options, cause):
    with pytest.raises(InputError, match=cause):
        fitted(kind, **options)


@pytest.mark.parametrize("kind", SMALL)
@pytest.mark.parametrize("sets", [[], [np.ones((50, 2))], [np.eye(20), np.eye(21)]])
def test_a_corpus_without_variety_or_of_mixed_widths_is_refused(kind, sets):
    with pytest.raises(InputError, match=r"different vectors|shape"):
        kind.fit(sets, **SMALL[kind])


def test_stored_arrays_give_the_same_vectors_or_are_refused(encoder):
    arrays, vectors = vars(encoder), corpus()[0]
    assert np.array_equal(type(encoder).from_arrays(arrays).encode(vectors), encoder.encode(vectors))
    for name, array in arrays.items():
        if array.size:
            for damaged in (array * np.nan, array[..., :-1] if array.ndim else array[None]):
                with pytest.raises(InputError):
                    type(encoder).from_arrays(arrays | {name: damaged})
