"""A pose in metres, from one keyframe's 3-D points and the other's view of them."""

from collections.abc import Sequence

import cv2
import numpy as np

from dbow_loop.geometry.bundle import (
    FINAL_SOFTNESS,
    Neighbour,
    adjust,
    covariances_without,
    ray_variance,
    triangulate,
)
from dbow_loop.geometry.correspondences import NoPoseError, shared_observations
from dbow_loop.geometry.observations import Observations, middle
from dbow_loop.geometry.rigid_motions import (
    DISAGREE,
    MIN_POINTS,
    TOO_FEW,
    cartesian,
    check_spans_scene,
    field_of_view,
    room_pose,
)
from dbow_loop.geometry.two_view import grid_cells, occupied_cells
from dbow_loop.keyframe import Keyframe
from dbow_loop.result import Pose, PoseKind
from dbow_loop.support import rigid

_MIN_SHARE = 0.4  # of the matches that have a depth; a pose that explains fewer is a chance
_PLENTY = 100  # matches with a depth that need no others
_DEPTH_SURENESS = 4.0  # a point's 1 / z over its standard deviation
_MAX_PRIOR_CHI2 = 30.0  # squared standard deviations of the odometry's noise
_FLAT = 0.15  # thickness over width
_AMBIGUOUS = 25.0  # squared standard deviations by which a mirrored pose must fit worse
_PATCHES = 4  # of the view, each way
_MAX_TURN_NOISE = np.radians(1.5)
_MAX_SHIFT_NOISE = 0.04  # of the scene's depth
_MIN_VARIANCE = 0.1  # of the assumed one, so that a repeated image claims no perfect pose
_SCALE_NOISE, _ODOMETRY_SCALE_NOISE = 0.005, 0.01  # what all points share, and so never averages out
_CONTRADICT = "the images contradict the odometry or mounting"


def metric_pose(anchor: Keyframe, other: Keyframe, neighbours: Sequence[Neighbour] = ()) -> Pose:
    """`other` in the frame of `anchor`, whose points are its own or triangulated with `neighbours`."""
    shared, own, theirs = shared_observations(anchor, other)
    if len(shared) < MIN_POINTS:
        raise NoPoseError(TOO_FEW)
    neighbours = _rows_of(neighbours, shared)
    points, sure = _points(own, neighbours)
    start, moved = room_pose(points[sure], theirs.take(np.flatnonzero(sure)), field_of_view(anchor))
    # A match without a depth cannot show that it has moved, and a few that have would drag the pose far.
    if moved.any() or (own.has_depth & sure).sum() >= _PLENTY:
        rows = np.flatnonzero(sure)[~moved]
        shared, points, sure = shared[rows], points[rows], sure[rows]
        own, theirs, neighbours = own.take(rows), theirs.take(rows), _rows_of(neighbours, rows)
    view = Neighbour(theirs, start)

    # Matches without a depth still hold the rotation.
    points = np.where(sure[:, None], points, triangulate(own, [view])[0])
    bundle = adjust(own, [view, *neighbours], points)
    rows = np.flatnonzero(bundle.fitting)
    features, points = shared[rows], bundle.points[rows]
    solid = sure[rows] & (points[:, 2] > 0)
    if occupied_cells(anchor, features[solid]).sum() < MIN_POINTS or solid.sum() < _MIN_SHARE * sure.sum():
        raise NoPoseError(DISAGREE)
    if not moved.any():  # else the room has been told from the furniture already
        check_spans_scene(points[solid], bundle.poses[0], field_of_view(anchor), field_of_view(other))
    own, views = own.take(rows), _rows_of([view._replace(pose=bundle.poses[0]), *neighbours], rows)
    if views[0].observations.has_depth.sum() < MIN_POINTS:
        _check_not_mirrored(cartesian(points[solid]), views[0].observations.take(np.flatnonzero(solid)))

    # Blur and light change the rays' noise, so it is measured before they are weighed against the depths.
    factor = np.sqrt(max(ray_variance(own, views[0], points), _MIN_VARIANCE))
    own, views = own.noisier(factor), [v._replace(observations=v.observations.noisier(factor)) for v in views]
    bundle = adjust(own, views, points, FINAL_SOFTNESS)
    if bundle.prior_chi2 > _MAX_PRIOR_CHI2:
        raise NoPoseError(_CONTRADICT)
    # One corner is often several features, which share a part of their error.
    variance = max(bundle.variance, 1.0) * np.sqrt(len(rows) / occupied_cells(anchor, features).sum())
    # Repeated texture gives whole patches of wrong matches, so the pose must not hang on any one patch.
    limits = np.array([_MAX_SHIFT_NOISE / middle(points[solid, 2]), _MAX_TURN_NOISE])
    cells = (1, _PATCHES) @ grid_cells(anchor.features.pixels[features], anchor.info.size, _PATCHES)
    if not (rigid.deviations(variance * covariances_without(bundle, own, views, cells)) < limits).all():
        raise NoPoseError("the matches leave the pose too uncertain")
    covariance = variance * bundle.covariance
    pose = bundle.poses[0]
    stretch = (_ODOMETRY_SCALE_NOISE if neighbours else _SCALE_NOISE) * pose[:3, 3] @ pose[:3, :3]
    covariance[:3, :3] += np.outer(stretch, stretch)
    return Pose(PoseKind.METRIC, pose, (covariance + covariance.T) / 2)


def _points(own: Observations, neighbours: Sequence[Neighbour]) -> tuple[np.ndarray, np.ndarray]:
    """The anchor's points, and which of them have a depth that can be trusted."""
    points, noise = triangulate(own, neighbours)
    usable = own.seen
    if neighbours:
        rows = np.flatnonzero(np.any([n.observations.seen for n in neighbours], axis=0))
        if len(rows) < MIN_POINTS:
            raise NoPoseError(TOO_FEW)
        bundle = adjust(own.take(rows), _rows_of(neighbours, rows), points[rows])
        if bundle.prior_chi2 > _MAX_PRIOR_CHI2 or bundle.fitting.mean() < _MIN_SHARE:
            raise NoPoseError(_CONTRADICT)
        points[rows], usable[rows] = bundle.points, bundle.fitting
    return points, usable & (points[:, 2] > _DEPTH_SURENESS * noise)


def _rows_of(neighbours: Sequence[Neighbour], rows: np.ndarray) -> list[Neighbour]:
    return [neighbour._replace(observations=neighbour.observations.take(rows)) for neighbour in neighbours]


def _check_not_mirrored(points: np.ndarray, view: Observations) -> None:
    """A flat patch that is seen from afar looks the same when it is tilted the other way."""
    centred = points - points.mean(axis=0)
    _, extents, axes = np.linalg.svd(centred, full_matrices=False)
    if extents[2] > _FLAT * extents[1]:
        return
    flat = centred @ axes.T * [1, 1, 0]
    count, turns, _, errors = cv2.solvePnPGeneric(flat, view.rays, np.eye(3), None, flags=cv2.SOLVEPNP_IPPE)
    if count == 2:
        one, two = (rigid.from_motion(np.append(np.zeros(3), turn)) for turn in turns)
        costs = len(flat) * np.ravel(errors) ** 2 / np.mean(view.noise**2)
        if rigid.lengths(rigid.between(one, two))[1] > 3 * _MAX_TURN_NOISE and np.ptp(costs) < _AMBIGUOUS:
            raise NoPoseError("the scene is flat and allows two poses")
