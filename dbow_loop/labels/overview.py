"""Many vectors at a glance: a few that stand for the rest, and a 2-D layout by likeness."""

import numpy as np

from dbow_loop.encoders.contract import check_counts, checked_set, softmax, squared_distances, unit

_MAX_SAMPLE = 1000  # the quadratic steps see no more, so the time is linear in the map's size
_SHIFT_DIMENSIONS = 10  # in many more, all points are about equally far apart and density says little
_SHIFTS = 30
_SETTLED = 0.003  # of the bandwidth, in one shift
_NARROWINGS = 12
_MIN_FOR_TSNE = 10
_PERPLEXITY = 30
_STEPS, _EARLY_STEPS, _EXAGGERATION = 250, 60, 8
_BLOCK = 4096


def representatives(vectors: np.ndarray, count: int) -> np.ndarray:
    """Row numbers of up to `count` vectors, one at each mode that mean shift finds, largest cluster first."""
    check_counts(count=count)
    if not np.size(vectors):
        return np.empty(0, np.intp)
    rows = _sample(len(vectors))
    points = _principal(unit(checked_set(vectors)[rows]), _SHIFT_DIMENSIONS)
    bandwidth = np.sqrt(points.var(axis=0).sum()) / 2
    if bandwidth < 1e-6:
        return rows[:1]
    for _ in range(_NARROWINGS):  # until the density has enough modes
        chosen = _modes(points, bandwidth)
        if len(chosen) >= count:
            break
        bandwidth *= 0.75
    return rows[chosen[:count]]


def embedding(vectors: np.ndarray) -> np.ndarray:
    """N × 2 positions from 0 to 1, by t-SNE: vectors of like direction lie close. Repeatable."""
    if not np.size(vectors):
        return np.full((len(vectors), 2), 0.5)
    vectors = unit(checked_set(vectors))
    rows = _sample(len(vectors))
    sample = vectors[rows]
    laid_out = _lay_out(sample)
    positions = np.concatenate(
        [
            _between(vectors[start : start + _BLOCK], sample, laid_out)
            for start in range(0, len(vectors), _BLOCK)
        ]
    )
    positions[rows] = laid_out
    low, high = positions.min(axis=0), positions.max(axis=0)
    return np.clip((positions - (low + high) / 2) / max((high - low).max(), 1e-3) + 0.5, 0, 1)


def _sample(total: int) -> np.ndarray:
    return np.sort(np.random.default_rng(0).permutation(total)[:_MAX_SAMPLE])


def _principal(vectors: np.ndarray, dimensions: int) -> np.ndarray:
    """The first principal components; zero for those that do not exist."""
    left, lengths, _ = np.linalg.svd(vectors - vectors.mean(axis=0, dtype=np.float64), full_matrices=False)
    points = (left * lengths)[:, :dimensions]
    return np.pad(points, ((0, 0), (0, dimensions - points.shape[1])))


def _modes(points: np.ndarray, bandwidth: float) -> np.ndarray:
    """Shift all points uphill at once. Of those that meet, return the one that started nearest."""
    points = (points / bandwidth).astype(np.float32)
    shifted, moving = points.copy(), np.arange(len(points))
    for _ in range(_SHIFTS):
        here = shifted[moving]
        shifted[moving] = softmax(squared_distances(points, here) / -2).T @ points
        moving = moving[np.abs(shifted[moving] - here).max(axis=1) > _SETTLED]
        if not len(moving):
            break
    together = squared_distances(shifted, shifted) < 1
    free = np.ones(len(points), bool)
    chosen = []
    for leader in np.argsort(-together.sum(axis=1), kind="stable"):
        if not free[leader]:
            continue
        members = np.flatnonzero(free & together[leader])
        mode = shifted[members].mean(axis=0, keepdims=True)
        chosen.append(members[squared_distances(points[members], mode).argmin()])
        free[members] = False
    return np.array(chosen)


def _lay_out(vectors: np.ndarray) -> np.ndarray:
    """Exact t-SNE. On a sample this small, scikit-learn's takes far longer."""
    points = _principal(vectors, 50).astype(np.float32)
    spread = points[:, 0].std()
    if len(points) < _MIN_FOR_TSNE or spread < 1e-6:
        return points[:, :2]
    wanted = _affinities(points / spread)
    noise = np.random.default_rng(0).normal(0, 1e-4, (len(points), 2))
    positions = (points[:, :2] * (0.01 / spread) + noise).astype(np.float32)
    velocity, ones = np.zeros_like(positions), np.ones((len(points), 1), np.float32)
    for step in range(_STEPS):
        exaggeration = _EXAGGERATION if step < _EARLY_STEPS else 1
        squares = (positions**2).sum(axis=1, keepdims=True)
        # 1 / (1 + distance²) for all pairs, by one product.
        kernel = 1 / (
            np.hstack([positions, squares + 1, ones]) @ np.hstack([-2 * positions, ones, squares]).T
        )
        pull = (wanted - kernel / np.float32(exaggeration * (kernel.sum() - len(points)))) * kernel
        sums = pull @ np.hstack([positions, ones])
        velocity = 0.8 * velocity + len(points) * (sums[:, :2] - sums[:, 2:] * positions)
        positions += velocity
    return positions.astype(np.float64)


def _affinities(points: np.ndarray) -> np.ndarray:
    """Gaussians, each as wide as gives its point the same number of neighbours; symmetric, with sum 1."""
    squares = squared_distances(points, points) + np.diag(np.full(len(points), 1e9, np.float32))
    neighbours = min(_PERPLEXITY, (len(points) - 1) / 3)
    sharpness = np.zeros(len(points), np.float32)  # its logarithm, found by bisection
    for halving in range(10):
        shares = softmax(-squares * np.exp(sharpness))
        entropies = -(shares * np.log(shares)).sum(axis=0)
        sharpness += np.sign(entropies - np.log(neighbours)) * 8 / 2**halving
    return (shares + shares.T) / (2 * len(points))


def _between(vectors: np.ndarray, sample: np.ndarray, positions: np.ndarray) -> np.ndarray:
    """Place vectors among their nearest in the sample, by far closest to the very nearest."""
    squares = squared_distances(sample, vectors) + 1e-6
    return softmax(-100 * squares / squares.min(axis=0)).T @ positions
