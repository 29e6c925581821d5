import numpy as np
import pytest
from sklearn.base import clone
from sklearn.exceptions import NotFittedError
from sklearn.model_selection import GridSearchCV, cross_val_score
from sklearn.multiclass import OneVsRestClassifier
from sklearn.neighbors import KNeighborsClassifier
from sklearn.pipeline import Pipeline, make_pipeline
from sklearn.svm import SVC

from dbow_loop.errors import InputError
from dbow_loop.labels import classifiers
from dbow_loop.labels.estimators import FisherVectors, KnnClassifier, SoftWords, SvmClassifier

CLASSIFIERS = [KnnClassifier, SvmClassifier]


def blobs(seed, count=60, labels=("a", "b", "c", "d")):
    """Classes that overlap, so that the details of a classifier show."""
    classes = np.arange(count) % len(labels)
    return np.random.default_rng(seed).normal(np.eye(5)[classes] * 2), np.array(labels)[classes]


def spread_sets(seed=0):
    """Sets of many sizes, whose classes have the same mean and differ in spread alone."""
    random = np.random.default_rng(seed)
    sets = [random.normal(0, [1, 4] if n % 2 else [4, 1], (random.integers(15, 30), 2)) for n in range(24)]
    return sets, ["wide", "tall"] * 12


@pytest.mark.parametrize("seed", range(3))
def test_the_svm_is_scikit_learns_one_against_all(seed):
    (vectors, labels), (unseen, _) = blobs(seed), blobs(seed + 10)
    ours = SvmClassifier(cost=3).fit(vectors, labels)
    theirs = OneVsRestClassifier(SVC(C=3, gamma=float(ours.classifier_.gamma))).fit(vectors, labels)
    np.testing.assert_allclose(ours.decision_function(unseen), theirs.decision_function(unseen), atol=5e-3)


@pytest.mark.parametrize("k", [1, 4, 7])
def test_the_neighbours_vote_as_scikit_learns(k):
    (vectors, labels), (unseen, _) = blobs(k), blobs(k + 10)
    ours = KnnClassifier(k).fit(vectors, labels).decision_function(unseen)
    theirs = KNeighborsClassifier(k, weights="distance").fit(vectors, labels).predict_proba(unseen)
    np.testing.assert_allclose(ours.clip(0), theirs, atol=1e-4)


def test_labels_without_a_vote_are_ranked_by_distance():
    classifier = KnnClassifier(1).fit([[9.0], [0.0], [5.0]], ["far", "here", "near"])
    assert classifier.predict_top([[1.0]], 20) == [[("here", 1), ("near", -4), ("far", -8)]]
    assert classifier.predict_top([[0.0]], 1) == [[("here", 1)]]


@pytest.mark.parametrize("kind", CLASSIFIERS)
def test_two_classes_of_any_type_work_with_scikit_learns_scorers(kind):
    vectors, labels = blobs(0, labels=(7, -3))
    assert cross_val_score(kind(), vectors, labels, cv=2, scoring="roc_auc").min() > 0.8
    assert set(kind().fit(vectors, labels).predict(vectors)) == {7, -3}


@pytest.mark.parametrize(
    ("encoder", "classifier", "grid"),
    [
        (FisherVectors(), SvmClassifier(), {"encoder__gaussians": [1, 3], "classifier__cost": [1, 10]}),
        (FisherVectors(2), KnnClassifier(3), {"encoder__dimensions": [None, 4]}),
        (SoftWords(), KnnClassifier(), {"encoder__words": [6, 10], "classifier__k": [1, 3]}),
        (SoftWords(8), SvmClassifier(), {"encoder__softness": [0.2, 0.5]}),
    ],
)
def test_a_grid_search_tunes_a_pipeline(encoder, classifier, grid):
    sets, labels = spread_sets()
    pipeline = Pipeline([("encoder", encoder), ("classifier", classifier)])
    search = GridSearchCV(pipeline, grid, cv=2, error_score="raise").fit(sets, labels)
    assert search.best_score_ > 0.9
    unseen, truth = spread_sets(1)
    assert search.score(unseen, truth) > 0.9


def test_a_grid_search_finds_the_part_that_tells_the_classes_apart():
    grid = {"fishervectors__parts": [("means",), ("deviations",)]}
    search = GridSearchCV(make_pipeline(FisherVectors(1), SvmClassifier()), grid, cv=2).fit(*spread_sets())
    assert search.best_params_ == {"fishervectors__parts": ("deviations",)}


@pytest.mark.parametrize("encoder", [FisherVectors(3), SoftWords(6)])
def test_a_pipeline_learns_from_sets_of_one_vector(encoder):
    sets = np.random.default_rng(0).normal([[[0, 0]], [[9, 9]]] * 15)
    pipeline = make_pipeline(encoder, KnnClassifier(3)).fit(sets, ["low", "high"] * 15)
    assert pipeline.predict([[[0.5, 0]], [[9, 8.5]]]).tolist() == ["low", "high"]


def test_a_clone_has_the_parameters_but_not_the_fit():
    sets, _ = spread_sets()
    vectors, labels = blobs(0)
    for encoder in (FisherVectors(2, seed=5), SoftWords(4, seed=5)):
        copy = clone(encoder.fit(sets))
        with pytest.raises(NotFittedError):
            copy.transform(sets)
        np.testing.assert_allclose(copy.fit_transform(sets), encoder.transform(sets), atol=1e-5)
    for kind in CLASSIFIERS:
        with pytest.raises(NotFittedError):
            clone(kind().fit(vectors, labels)).predict(vectors)


@pytest.mark.parametrize("kind", CLASSIFIERS)
@pytest.mark.parametrize(
    ("vectors", "labels", "cause"),
    [
        (np.eye(3), [1, 1, 1], "2 labels"),
        (np.eye(3), [1, 2], "3 examples, but 2 labels"),
        (np.ones((3, 2)), [1, 2, 3], "the same"),
        ([[np.nan], [1]], [1, 2], "NaN"),
    ],
)
def test_bad_examples_are_refused(kind, vectors, labels, cause):
    with pytest.raises(InputError, match=cause):
        kind().fit(vectors, labels)


def test_the_svm_refuses_more_examples_than_its_kernel_can_hold():
    with pytest.raises(InputError, match="up to 10,000"):
        SvmClassifier().fit(*blobs(0, classifiers.MAX_EXAMPLES + 1))
