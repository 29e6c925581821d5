"""A small bundle adjustment. It refines what OpenCV's solvers found, and gives a covariance."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from dbow_loop import rigid
from dbow_loop.poses.kernels import eliminate_points
from dbow_loop.poses.sightings import Sightings

OUTLIER = 9.0  # squared standard deviations
_SOFTNESS, FINAL_SOFTNESS = 3.0, 9.0  # with outliers among the points, and without
_SETTLED = 0.05  # squared standard deviations of a step
_ITERATIONS = 12


class Neighbour(NamedTuple):
    """Another view of the anchor's features."""

    sightings: Sightings  # row for row with the anchor's
    pose: np.ndarray  # in the anchor's frame: the start, and the prior's mean
    information: np.ndarray = np.zeros((6, 6))  # of that prior


class Bundle(NamedTuple):
    poses: list[np.ndarray]  # of the neighbours
    information: np.ndarray  # of those poses, if the noise is as assumed
    points: np.ndarray  # as measurements of the anchor
    errors: np.ndarray  # N × (1 + neighbours), in squared standard deviations
    strain: float  # the worst prior's error, likewise
    variance: float  # of the measurements, over the assumed one

    @property
    def covariance(self) -> np.ndarray:
        """Of the first neighbour's pose."""
        return np.linalg.inv(self.information)[:6, :6]

    @property
    def fitting(self) -> np.ndarray:
        return self.errors.sum(axis=1) < OUTLIER + 2 * (self.errors.shape[1] - 2)


def adjust(
    anchor: Sightings, neighbours: Sequence[Neighbour], points: np.ndarray, softness: float = _SOFTNESS
) -> Bundle:
    """Refine the poses and the points together. Raises LinAlgError if they are not determined."""
    measured, whitening = _stacked(anchor, neighbours)
    poses = np.stack([np.eye(4), *(neighbour.pose for neighbour in neighbours)])
    priors = [(v, n) for v, n in enumerate(neighbours) if n.information.any()]
    for iteration in range(_ITERATIONS):
        # The first step is nearly plain least squares, because all of the start's error is in one view.
        soft = softness * (1 if iteration else 10)
        reduced, gains, errors = eliminate_points(poses, points, measured, whitening, soft)
        information, gradient, strain = reduced[:-1, :-1], reduced[:-1, -1], 0.0
        for v, prior in priors:
            block, off = slice(6 * v, 6 * v + 6), rigid.between(prior.pose, poses[v + 1])
            information[block, block] += prior.information
            gradient[block] += prior.information @ off
            strain = max(strain, off @ prior.information @ off)
        step = -np.linalg.solve(information, gradient)
        if not np.isfinite(step).all():
            raise np.linalg.LinAlgError
        points = points - gains @ np.append(step, 1)
        for v, motion in enumerate(step.reshape(-1, 6), 1):
            poses[v] = poses[v] @ rigid.from_motion(motion)
        if iteration > 1 and -step @ gradient < _SETTLED:
            break
    freedom = max(1, np.count_nonzero(whitening.diagonal(axis1=2, axis2=3)) - points.size - 6)
    return Bundle(list(poses[1:]), information, points, errors, strain, errors.sum() / freedom)


def ray_variance(anchor: Sightings, view: Neighbour, points: np.ndarray) -> float:
    """The rays' variance over the assumed one, from what the epipolar geometry leaves."""
    measured, whitening = _stacked(anchor, [view])
    reduced = eliminate_points(
        np.stack([np.eye(4), view.pose]), points, measured, whitening * [1, 1, 0], np.inf
    )[0]
    return float(reduced[-1, -1]) / (len(points) - 5)


def without(bundle: Bundle, anchor: Sightings, neighbours: Sequence[Neighbour], rows: np.ndarray) -> Bundle:
    """The bundle with the information that is left when some points are taken away."""
    measured, whitening = (column.take(rows, axis=1) for column in _stacked(anchor, neighbours))
    poses = np.stack([np.eye(4), *bundle.poses])
    reduced = eliminate_points(poses, bundle.points[rows], measured, whitening, FINAL_SOFTNESS)[0]
    return bundle._replace(information=bundle.information - reduced[:-1, :-1])


def _stacked(anchor: Sightings, neighbours: Sequence[Neighbour]) -> Sightings:
    views = [anchor, *(neighbour.sightings for neighbour in neighbours)]
    return Sightings(*(np.stack(column) for column in zip(*views, strict=True)))


def triangulate(anchor: Sightings, neighbours: Sequence[Neighbour]) -> tuple[np.ndarray, np.ndarray]:
    """Points along the anchor's rays, and the standard deviation of their 1 / z."""
    weight = anchor.whitening[:, 2, 2] ** 2 + 1e-9
    total = weight * anchor.measured[:, 2]
    for sightings, pose, _ in neighbours:
        rays, origin = anchor.rays @ pose[:2, :3] + pose[2, :3], -pose[:3, 3] @ pose[:3, :3]
        # Seen at `rays + origin / z`, which is linear in 1 / z once multiplied out.
        slope = origin[:2] - sightings.rays * origin[2]
        gap = sightings.rays * rays[:, 2:] - rays[:, :2]
        sureness = sightings.whitening[:, 0, 0] ** 2 / 2
        weight = weight + sureness * (slope**2).sum(axis=1)
        total = total + sureness * (slope * gap).sum(axis=1)
    return np.column_stack([anchor.rays, total / weight]), weight**-0.5
