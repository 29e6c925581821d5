"""scikit-learn estimators for `Pipeline` and `GridSearchCV`. They only wrap; the node never imports them."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from sklearn.base import BaseEstimator, ClassifierMixin, TransformerMixin
from sklearn.utils.multiclass import check_classification_targets
from sklearn.utils.validation import check_is_fitted

from dbow_loop.encoders.fisher import FisherEncoder
from dbow_loop.encoders.soft_words import SOFTNESS, WORDS, SoftWordsEncoder
from dbow_loop.features.patches import Patches, checked_thumbnail
from dbow_loop.labels.classifiers import COST, SHARPNESS, K, Neighbours, SupportVectors, ranked


class DenseGradients(TransformerMixin, BaseEstimator):
    """Images of any size to sets of patch descriptors."""

    def fit(self, X: Sequence[np.ndarray], y: object = None) -> "DenseGradients":
        return self

    def transform(self, X: Sequence[np.ndarray]) -> Patches:
        return Patches([checked_thumbnail(image) for image in X])

    def __sklearn_is_fitted__(self) -> bool:
        return True


class _Encoder(TransformerMixin, BaseEstimator):
    """Sets of vectors to one vector each. The parameters are those of the encoder's own `fit`."""

    _ENCODER: Any

    def fit(self, X: Sequence[np.ndarray], y: object = None) -> "_Encoder":
        self.encoder_ = self._ENCODER.fit(X, **self.get_params())
        return self

    def transform(self, X: Sequence[np.ndarray]) -> np.ndarray:
        check_is_fitted(self)
        return np.array([self.encoder_.encode(vectors) for vectors in X])


class SoftWords(_Encoder):
    """The soft bag of words."""

    _ENCODER = SoftWordsEncoder

    def __init__(self, words: int = WORDS, softness: float = SOFTNESS, seed: int = 0) -> None:
        self.words = words
        self.softness = softness
        self.seed = seed


class FisherVectors(_Encoder):
    """ICA, a Gaussian mixture, its Fisher vector and, with `dimensions`, PCA."""

    _ENCODER = FisherEncoder

    def __init__(
        self,
        gaussians: int = 32,
        components: int | None = None,
        parts: Sequence[str] = ("means", "deviations"),
        regions: np.ndarray | None = None,
        dimensions: int | None = None,
        whitened: int | None = None,
        seed: int = 0,
    ) -> None:
        self.gaussians = gaussians
        self.components = components
        self.parts = parts
        self.regions = regions
        self.dimensions = dimensions
        self.whitened = whitened
        self.seed = seed


class _Classifier(ClassifierMixin, BaseEstimator):
    """Vectors to labels of any type. The parameters are those of the classifier's own `fit`."""

    _CLASSIFIER: Any

    def fit(self, X: np.ndarray, y: Sequence[Any]) -> "_Classifier":
        check_classification_targets(y)
        labels, classes = np.unique(y, return_inverse=True)
        self.classifier_ = self._CLASSIFIER.fit(X, classes, **self.get_params())
        self.classes_ = labels
        return self

    def decision_function(self, X: np.ndarray) -> np.ndarray:
        """A column for each of `classes_`. For two, as scikit-learn expects, the second one's lead."""
        scores = self._scores(X)
        return (scores[:, 1] - scores[:, 0]) / 2 if len(self.classes_) == 2 else scores

    def predict(self, X: np.ndarray) -> np.ndarray:
        best = self._scores(X).argmax(axis=1)
        return self.classes_[best]

    def predict_top(self, X: np.ndarray, top: int) -> list[list[tuple[Any, float]]]:
        """For each vector, the `top` best (label, score), best first."""
        return [ranked(scores, self.classes_.tolist(), top) for scores in self._scores(X)]

    def _scores(self, X: np.ndarray) -> np.ndarray:
        check_is_fitted(self)
        return self.classifier_.scores(X)


class KnnClassifier(_Classifier):
    """k nearest neighbours."""

    _CLASSIFIER = Neighbours

    def __init__(self, k: int = K) -> None:
        self.k = k


class SvmClassifier(_Classifier):
    """One-against-all support vector machines with an RBF kernel."""

    _CLASSIFIER = SupportVectors

    def __init__(self, cost: float = COST, sharpness: float = SHARPNESS) -> None:
        self.cost = cost
        self.sharpness = sharpness
