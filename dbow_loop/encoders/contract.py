"""What the encoders share. Each is a frozen set of arrays with `fit(sets)` and `encode(vectors)`."""

from collections.abc import Mapping, Sequence

import numpy as np

from dbow_loop.errors import InputError
from dbow_loop.support.array_file import Layout

_MAX_SAMPLE = 100_000  # more vectors slow the fit and hardly change it
_MAX_VALUE = 1e15  # sums of squares must fit float32


def checked_set(vectors: np.ndarray, width: int | None = None) -> np.ndarray:
    """Return a set as float32, one vector a row, or say what is wrong with it."""
    try:
        with np.errstate(over="ignore"):
            vectors = np.asarray(vectors, np.float32)
    except (TypeError, ValueError):
        raise InputError("a set must hold vectors of numbers, all of one length") from None
    if vectors.ndim != 2 or not vectors.shape[1] or width not in (None, vectors.shape[1]):
        raise InputError(f"a set must have the shape (vectors, {width or 'values'}), not {vectors.shape}")
    if not _is_bounded(vectors):
        raise InputError(f"a set holds NaN, or values beyond ±{_MAX_VALUE:.0e}")
    return vectors


def checked_arrays(arrays: Mapping[str, np.ndarray], layout: Layout) -> dict[str, np.ndarray]:
    """Return the stored arrays that `layout` names, in its types, or say which one is unusable."""
    for name, (_, dimensions) in layout.items():
        if name not in arrays or arrays[name].ndim != dimensions or not _is_bounded(arrays[name]):
            raise InputError(f"the array {name} is missing, of the wrong shape, or holds NaN or huge values")
    return {name: arrays[name].astype(dtype) for name, (dtype, _) in layout.items()}


def check_counts(**counts: int | None) -> None:
    """Refuse an option that is set, but not to a positive whole number."""
    for name, count in counts.items():
        if count is not None and not (isinstance(count, int | np.integer) and count > 0):
            raise InputError(f"{name} must be a whole number of at least 1, not {count!r}")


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


def squared_distances(vectors: np.ndarray, others: np.ndarray) -> np.ndarray:
    """A row for each of `vectors`, a column for each of `others`."""
    distances = (-2 * vectors) @ others.T
    distances += np.einsum("ij,ij->i", vectors, vectors)[:, None]
    distances += np.einsum("ij,ij->i", others, others)
    return np.maximum(distances, 0, out=distances)


def softmax(logits: np.ndarray) -> np.ndarray:
    """Turn each column of logarithms into shares that sum to one, in place."""
    logits -= logits.max(axis=0)
    np.exp(np.maximum(logits, -40, out=logits), out=logits)  # denormals are slow
    logits /= logits.sum(axis=0)
    return logits


def unit(vectors: np.ndarray) -> np.ndarray:
    """Scale along the last axis to length one; zero stays zero."""
    return vectors / np.maximum(np.sqrt(np.einsum("...i,...i", vectors, vectors)), 1e-12)[..., None].astype(
        np.float32
    )


def _is_bounded(array: np.ndarray) -> bool:
    return float(array.min(initial=0)) >= -_MAX_VALUE and float(array.max(initial=0)) <= _MAX_VALUE
