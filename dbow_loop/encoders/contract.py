"""What the encoders share. Each is a frozen set of arrays with `fit(sets)` and `encode(vectors)`."""

from collections.abc import Sequence

import numpy as np

from dbow_loop.errors import InputError

_MAX_SAMPLE = 100_000  # more vectors slow the fit and hardly change it


def checked_set(vectors: np.ndarray, width: int | None = None) -> np.ndarray:
    """Return a set as float32, one vector a row, or say what is wrong with it."""
    vectors = np.asarray(vectors, np.float32)
    if vectors.ndim != 2 or width not in (None, vectors.shape[1]):
        raise InputError(f"a set must have the shape (vectors, {width or 'values'}), not {vectors.shape}")
    if not np.isfinite(vectors).all():
        raise InputError("a set holds NaN or infinite values")
    return vectors


def sample_vectors(sets: Sequence[np.ndarray], at_least: int, seed: int) -> np.ndarray:
    """A bounded random sample of the corpus's vectors, as float64, taking a like share from each set."""
    random = np.random.default_rng(seed)
    share = -(-_MAX_SAMPLE // max(len(sets), 1))
    samples: list[np.ndarray] = []
    for vectors in sets:
        vectors = checked_set(vectors, samples[0].shape[1] if samples else None)
        samples.append(vectors[random.permutation(len(vectors))[:share]])
    sample = np.concatenate(samples or [np.empty((0, 1))]).astype(np.float64)
    distinct, needed = len(np.unique(sample, axis=0)), max(at_least, 2)
    if distinct < needed:
        raise InputError(f"fitting needs at least {needed} different vectors, and there are {distinct}")
    return sample


def unit(vectors: np.ndarray) -> np.ndarray:
    """Scale along the last axis to length one; zero stays zero."""
    return vectors / np.maximum(np.sqrt(np.einsum("...i,...i", vectors, vectors)), 1e-12)[..., None].astype(
        np.float32
    )
