"""Two classifiers as plain arrays. Classes are numbered from 0, and a score above 0 speaks for its class."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import ClassVar, TypeVar

import numpy as np

from dbow_loop.encoders.contract import check_counts, checked_arrays, checked_set, squared_distances
from dbow_loop.errors import InputError
from dbow_loop.support.array_file import Layout

Name = TypeVar("Name")

K = 7
COST = 10.0
SHARPNESS = 2.0
MAX_EXAMPLES = 10_000  # the SVM's kernel matrix then takes 800 MB


@dataclass(frozen=True, eq=False)
class Neighbours:
    """k nearest neighbours, each voting with the inverse of its distance."""

    examples: np.ndarray  # a row each
    classes: np.ndarray  # of the examples
    k: np.ndarray  # a scalar

    LAYOUT: ClassVar[Layout] = {"examples": (np.float32, 2), "classes": (np.int32, 1), "k": (np.int32, 0)}

    @classmethod
    def from_arrays(cls, arrays: Mapping[str, np.ndarray]) -> "Neighbours":
        """Rebuild a classifier from stored arrays, or say that they do not fit."""
        classifier = cls(**checked_arrays(arrays, cls.LAYOUT))
        _checked_examples(classifier.examples, classifier.classes)
        check_counts(k=int(classifier.k))
        return classifier

    @classmethod
    def fit(cls, vectors: np.ndarray, classes: np.ndarray, k: int = K) -> "Neighbours":
        check_counts(k=k)
        examples = _checked_examples(vectors, classes).copy()
        return cls(examples, np.array(classes, np.int32), np.array(min(k, len(examples)), np.int32))

    def scores(self, vectors: np.ndarray) -> np.ndarray:
        """Vectors × classes: the share of the vote or, with no vote, minus the distance to the class."""
        vectors = checked_set(vectors, self.examples.shape[1])
        scores = np.empty((len(vectors), self.classes.max() + 1))
        for row, squares in zip(scores, squared_distances(vectors, self.examples), strict=True):
            order = np.argsort(squares, kind="stable")
            classes, distances = self.classes[order], np.sqrt(squares[order], dtype=np.float64)
            votes = np.bincount(classes[: self.k], 1 / (distances[: self.k] + 1e-30), len(row))
            nearest = np.unique(classes, return_index=True)[1]
            row[:] = np.where(votes > 0, votes / votes.sum(), -distances[nearest])
        return scores


@dataclass(frozen=True, eq=False)
class SupportVectors:
    """One RBF support vector machine for each class against all others. They share their examples."""

    examples: np.ndarray  # those that any machine uses, a row each
    coefficients: np.ndarray  # examples × classes
    intercepts: np.ndarray
    gamma: np.ndarray  # a scalar: the kernel is exp(−gamma · distance²)

    LAYOUT: ClassVar[Layout] = {
        **dict.fromkeys(("examples", "coefficients"), (np.float32, 2)),
        "intercepts": (np.float32, 1),
        "gamma": (np.float32, 0),
    }

    @classmethod
    def from_arrays(cls, arrays: Mapping[str, np.ndarray]) -> "SupportVectors":
        """Rebuild a classifier from stored arrays, or say that they do not fit."""
        machines = cls(**checked_arrays(arrays, cls.LAYOUT))
        shape = (len(machines.examples), len(machines.intercepts))
        if not (machines.examples.size and machines.coefficients.shape == shape and machines.gamma > 0):
            raise InputError("the support vector machines' arrays do not fit together")
        return machines

    @classmethod
    def fit(
        cls, vectors: np.ndarray, classes: np.ndarray, cost: float = COST, sharpness: float = SHARPNESS
    ) -> "SupportVectors":
        """`cost` is the usual C. Gamma is `sharpness` over the examples' mean squared distance."""
        from sklearn.svm import SVC

        if not (0 < cost < np.inf and 0 < sharpness < np.inf):
            raise InputError(f"cost and sharpness must be above 0, not {cost} and {sharpness}")
        examples = _checked_examples(vectors, classes)
        if len(examples) > MAX_EXAMPLES:
            raise InputError(f"the SVM takes up to {MAX_EXAMPLES:,} examples, not {len(examples):,}")
        precise = examples.astype(np.float64)
        gamma = np.array(sharpness / (2 * precise.var(axis=0).sum()), np.float32)
        kernel = _kernel(precise, precise, gamma)  # once, for all the machines
        coefficients = np.zeros((len(examples), np.max(classes) + 1), np.float32)
        intercepts = np.empty(coefficients.shape[1], np.float32)
        for number in range(len(intercepts)):
            machine = SVC(C=cost, kernel="precomputed").fit(kernel, np.equal(classes, number))
            coefficients[machine.support_, number] = machine.dual_coef_[0]
            intercepts[number] = machine.intercept_[0]
        used = coefficients.any(axis=1)
        return cls(examples[used], coefficients[used], intercepts, gamma)

    def scores(self, vectors: np.ndarray) -> np.ndarray:
        """Vectors × classes: each machine's decision value, about 1 within its class and −1 outside."""
        kernel = _kernel(checked_set(vectors, self.examples.shape[1]), self.examples, self.gamma)
        return kernel @ self.coefficients + self.intercepts


def ranked(scores: np.ndarray, names: Sequence[Name], top: int) -> list[tuple[Name, float]]:
    """One vector's `top` best (name, score), best first."""
    check_counts(top=top)
    return [(names[number], float(scores[number])) for number in np.argsort(-scores, kind="stable")[:top]]


def _kernel(vectors: np.ndarray, examples: np.ndarray, gamma: np.ndarray) -> np.ndarray:
    exponents = squared_distances(vectors, examples)
    exponents *= -gamma
    return np.exp(exponents, out=exponents)


def _checked_examples(vectors: np.ndarray, classes: np.ndarray) -> np.ndarray:
    examples, numbers = checked_set(vectors), np.unique(classes)
    if np.shape(classes) != (len(examples),):
        raise InputError(f"there are {len(examples)} examples, but {np.size(classes)} labels")
    if len(numbers) < 2 or not np.array_equal(numbers, np.arange(len(numbers))):
        raise InputError("a classifier needs at least 2 labels, and examples of each")
    if (examples == examples[0]).all():
        raise InputError("all the examples are the same")
    return examples
