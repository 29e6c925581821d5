"""A small bundle adjustment. It refines what OpenCV's solvers found, and gives a covariance."""

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from dbow_loop.geometry.bundle_kernels import add_prior, along_rays, eliminate_points, take_step
from dbow_loop.geometry.observations import Observations

OUTLIER = 9.0  # squared standard deviations
_SOFTNESS, FINAL_SOFTNESS = 3.0, 9.0  # with outliers among the points, and without
_SETTLED = 0.05  # squared standard deviations of a step
_ITERATIONS = 12
_ORIGIN = np.eye(4)


class Neighbour(NamedTuple):
    """Another view of the anchor's features."""

    observations: Observations  # row for row with the anchor's
    pose: np.ndarray  # in the anchor's frame: the start, and the prior's mean
    information: np.ndarray = np.zeros((6, 6))  # of that prior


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
