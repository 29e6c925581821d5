"""A small bundle adjustment. It refines what OpenCV's solvers found, and gives a covariance."""

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from dbow_loop.geometry.bundle_kernels import add_prior, along_rays, eliminate_points, linearise, take_step
from dbow_loop.geometry.observations import Observations, middle

OUTLIER = 9.0  # squared standard deviations
_SOFTNESS, FINAL_SOFTNESS = 3.0, 9.0  # with outliers among the points, and without
_SETTLED = 0.05  # squared standard deviations of a step
_FAR_OFF = 10.0  # times the softness: a wrong match
_ITERATIONS = 12
_GAUGE = 1e8
_ORIGIN = np.eye(4)


class Neighbour(NamedTuple):
    """Another view of the anchor's features."""

    observations: Observations  # row for row with the anchor's
    pose: np.ndarray  # in the anchor's frame: the start, and the prior's mean
    information: np.ndarray = np.zeros((6, 6))  # of that prior

    @classmethod
    def of_direction(cls, observations: Observations, pose: np.ndarray) -> "Neighbour":
        """With a prior that holds the translation's length and nothing else."""
        along = np.append(pose[:3, 3] @ pose[:3, :3], np.zeros(3))
        return cls(observations, pose, _GAUGE * np.outer(along, along))


class Bundle(NamedTuple):
    poses: list[np.ndarray]  # of the neighbours
    information: np.ndarray  # of those poses, if the noise is as assumed
    points: np.ndarray  # as measurements of the anchor
    errors: np.ndarray  # N × (1 + neighbours), in squared standard deviations
    prior_chi2: float  # the worst prior's error, likewise
    variance: float  # of the measurements, over the assumed one

    @property
    def covariance(self) -> np.ndarray:
        """Of the first neighbour's pose."""
        return np.linalg.inv(self.information)[:6, :6]

    @property
    def fitting(self) -> np.ndarray:
        return self.errors.sum(axis=1) < OUTLIER + 2 * (self.errors.shape[1] - 2)


def adjust(
    anchor: Observations, neighbours: Sequence[Neighbour], points: np.ndarray, softness: float = _SOFTNESS
) -> Bundle:
    """Refine the poses and the points together. Raises LinAlgError if they are not determined."""
    measured, whitening = _stacked(anchor, neighbours)
    poses, points = _poses(neighbours), points.copy()
    means = poses.copy()
    for iteration in range(_ITERATIONS):
        # The first step is nearly plain least squares, because all of the start's error is in one view.
        soft = softness * (1 if iteration else 10)
        reduced, gains, errors = eliminate_points(poses, points, measured, whitening, soft)
        prior_chi2 = max(
            add_prior(reduced, 6 * v, means[v + 1], neighbour.information, poses[v + 1])
            for v, neighbour in enumerate(neighbours)
        )
        fall = take_step(reduced, gains, poses, points)
        if not math.isfinite(fall):
            raise np.linalg.LinAlgError
        if iteration > 1 and fall < _SETTLED:
            break
    freedom = max(1, np.count_nonzero(whitening.diagonal(axis1=2, axis2=3)) - points.size - 6)
    return Bundle(list(poses[1:]), reduced[:-1, :-1], points, errors, prior_chi2, errors.sum() / freedom)


def ray_variance(anchor: Observations, view: Neighbour, points: np.ndarray) -> float:
    """The rays' variance over the assumed one, from what the epipolar geometry leaves."""
    measured, whitening = _stacked(anchor, [view])
    whitening[..., 2] = 0
    reduced = eliminate_points(_poses([view]), points, measured, whitening, np.inf)[0]
    return float(reduced[-1, -1]) / (len(points) - 5)


def covariances_without(
    bundle: Bundle, anchor: Observations, neighbours: Sequence[Neighbour], groups: np.ndarray
) -> np.ndarray:
    """The bundle's covariance without each group of its points in turn. `groups` numbers each point's."""
    measured, whitening = _stacked(anchor, neighbours)
    poses, shares = np.array([_ORIGIN, *bundle.poses]), []
    for group in np.bincount(groups).nonzero()[0]:
        rows = (groups == group).nonzero()[0]
        own = bundle.points[rows], measured.take(rows, axis=1), whitening.take(rows, axis=1)
        shares.append(eliminate_points(poses, *own, FINAL_SOFTNESS)[0][:-1, :-1])
    return np.linalg.inv(bundle.information - np.array(shares))[:, :6, :6]


def _poses(neighbours: Sequence[Neighbour]) -> np.ndarray:
    return np.array([_ORIGIN, *(neighbour.pose for neighbour in neighbours)])


def _stacked(anchor: Observations, neighbours: Sequence[Neighbour]) -> Observations:
    views = [anchor, *(neighbour.observations for neighbour in neighbours)]
    return Observations(*(np.array(column) for column in zip(*views, strict=True)))


def triangulate(anchor: Observations, neighbours: Sequence[Neighbour]) -> tuple[np.ndarray, np.ndarray]:
    """Points along the anchor's rays, and the standard deviation of their 1 / z."""
    return along_rays(_poses(neighbours), *_stacked(anchor, neighbours))


def bias_equations(bundle: Bundle, anchor: Observations, view: Neighbour, biases: np.ndarray) -> np.ndarray:
    """Normal equations for errors that all measurements share, with the pose and the points left free.

    `biases` is how each of K unknowns shifts the measurements: 2 views × N × 3 × K. With u = (unknowns, −1),
    the cost is uᵀ · result · u.
    """
    measured, whitening = _stacked(anchor, [view])
    poses, (count, unknowns) = np.array([_ORIGIN, bundle.poses[0]]), biases.shape[1::2]
    softness = _SOFTNESS * max(1, middle(bundle.errors.sum(axis=1)))
    rows, errors, jacobian = (
        np.zeros((10, 3, count)),
        np.zeros((count, 2)),
        np.zeros((count, 2, 3, 10 + unknowns)),
    )
    for v in range(2):
        linearise(poses, bundle.points, measured, whitening, softness, v, rows, errors)
        jacobian[:, v, :, :9], jacobian[:, v, :, -1] = rows[:9].T, rows[9].T
        jacobian[:, v, :, 9:-1] = whitening[v] @ biases[v] / np.sqrt(1 + errors[:, v, None, None] / softness)
    jacobian[:, 0, :, 3:9] = 0  # the anchor does not move
    flat = jacobian[errors.sum(axis=1) < _FAR_OFF * softness].reshape(-1, 6, 10 + unknowns)
    system = _eliminated(flat.transpose(0, 2, 1) @ flat, 1e-3 * np.eye(3)).sum(axis=0)
    return _eliminated(system, view.information + 1e-3 * np.eye(6)) * _SOFTNESS / softness


def _eliminated(systems: np.ndarray, prior: np.ndarray) -> np.ndarray:
    """The Schur complement of the first unknowns, whose prior information is given."""
    n = len(prior)
    return (
        systems[..., n:, n:]
        - systems[..., n:, :n] @ np.linalg.inv(systems[..., :n, :n] + prior) @ systems[..., :n, n:]
    )
