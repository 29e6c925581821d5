"""What two neighbouring keyframes show of their camera: how it moved, and how well its lens model fits."""

from typing import NamedTuple

import numpy as np

from dbow_loop.geometry.bundle import Neighbour, adjust, bias_equations, triangulate
from dbow_loop.geometry.correspondences import NoPoseError, shared_observations
from dbow_loop.geometry.direction_pose import direction_pose, fit_near
from dbow_loop.geometry.observations import homogeneous
from dbow_loop.geometry.rigid_motions import first_pose
from dbow_loop.keyframe import Keyframe
from dbow_loop.support import rigid

_MIN_MATCHES = 40
_MAX_MATCHES = 200  # more cost time and tell no more
_LOOSE = 12.0  # standard deviations of a ray; a wrong lens model must still find its matches


class EgoMotion(NamedTuple):
    motion: np.ndarray  # of the later keyframe in the earlier: translation, then rotation vector
    noise: np.ndarray  # of those two parts
    metric: bool  # else the translation has length 1
    lens: np.ndarray  # normal equations for the errors that `_lens_errors` lists


def ego_motion(before: Keyframe, after: Keyframe, guess: np.ndarray | None = None) -> EgoMotion:
    """From the images and their depth; a guess only saves time. Raises one of NO_POSE."""
    rows, own, theirs = shared_observations(before, after)
    if len(rows) < _MIN_MATCHES:
        raise NoPoseError("too few matches")
    some = np.arange(0, len(rows), len(rows) // _MAX_MATCHES + 1)
    own, theirs = own.take(some), theirs.take(some)
    solid = np.flatnonzero(own.has_depth)
    if metric := len(solid) >= _MIN_MATCHES / 2:
        view = Neighbour(theirs, first_pose(own.measured[solid], theirs.take(solid), _LOOSE))
    else:
        own, theirs = own.without_depth(), theirs.without_depth()
        near = None if guess is None else fit_near(own, theirs, guess)
        view = near or Neighbour.of_direction(theirs, direction_pose(before, after).transform)
    bundle = adjust(own, [view], triangulate(own, [view])[0])
    pose, points = bundle.poses[0], bundle.points
    seen = (homogeneous(points[:, :2]) - points[:, 2:] * pose[:3, 3]) @ pose[:3, :3]
    # At the fitted rays, not the measured ones, whose noise would pass for a bias.
    rays = np.array([points[:, :2], seen[:, :2] / np.maximum(seen[:, 2:], 0.1)])
    edge = float(np.abs(own.rays).max())
    lens = bias_equations(bundle, own, view, _lens_errors(np.clip(rays, -2 * edge, 2 * edge), edge))
    return EgoMotion(rigid.to_motion(pose), rigid.deviations(bundle.covariance), metric, lens)


def _lens_errors(rays: np.ndarray, edge: float) -> np.ndarray:
    """How errors of focal length, centre (two) and radial distortion shift the measurements.

    An error of 0.01 in any of them moves a ray at the view's edge by a hundredth of its length.
    """
    shifts = np.zeros((*rays.shape[:-1], 3, 4))
    shifts[..., :2, 0] = rays
    shifts[..., :2, 1:3] = edge * np.eye(2)
    shifts[..., :2, 3] = rays * (rays**2).sum(axis=-1, keepdims=True) / edge**2
    return shifts
