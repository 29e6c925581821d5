"""A pose in metres, from one keyframe's 3-D points and the other's view of them."""

from collections.abc import Sequence

import cv2
import numpy as np

from dbow_loop import rigid
from dbow_loop.database.keyframe import Keyframe
from dbow_loop.poses.bundle import Bundle, Neighbour, adjust, triangulate
from dbow_loop.poses.kernels import nearest_around
from dbow_loop.poses.pairing import MAX_HAMMING, counterparts
from dbow_loop.poses.sightings import Sightings
from dbow_loop.result import Pose, PoseKind
from dbow_loop.verification.geometry import spots
from dbow_loop.verification.matching import lanes

_MIN_SEEDS = 8  # matches that agree before any is sought by projection
_MIN_SPOTS = 15  # distinct corners in the end
_MIN_SHARE = 0.4  # of the matches that have a depth; a pose that explains fewer is a chance
_DEPTH_SURENESS = 4.0  # a point's 1 / z over its standard deviation
_RANSAC_NOISE, _SEARCH_NOISE = 4.0, 4.0  # standard deviations of a ray
_MAX_STRAIN = 30.0  # squared standard deviations of the odometry's noise
_FLAT = 0.15  # thickness over width
_AMBIGUOUS = 25.0  # squared standard deviations by which a mirrored pose must fit worse
_MAX_TURN_NOISE = np.radians(2.5)
_MAX_SHIFT_NOISE = 0.06  # of the scene's depth
_INFLATION = 1.0
_MIN_VARIANCE = 0.1
_SCALE_NOISE, _ODOMETRY_SCALE_NOISE = 0.005, 0.01  # what all points share, and so never averages out


class NoPoseError(Exception):
    """The inputs allow no pose of this kind. The text says why, in a few words and without numbers."""


def metric_pose(anchor: Keyframe, other: Keyframe, neighbours: Sequence[Neighbour] = ()) -> Pose:
    """`other` in the frame of `anchor`, whose points are its own or triangulated with `neighbours`."""
    own, theirs = Sightings.of(anchor), Sightings.of(other)
    points, sure = _points(own, neighbours)
    rows = counterparts(anchor, other)
    matched = sure & theirs.take(rows).seen
    start, seeds = _ransac(points, theirs.take(rows), matched)
    first = _adjusted(own, Neighbour(theirs.take(rows), start), neighbours, points, seeds)

    # With a pose in hand, features need only be the most alike near where they are expected.
    turned = (np.insert(points[:, :2], 2, 1, axis=1) - points[:, 2:] * first.poses[0][:3, 3]) @ first.poses[
        0
    ][:3, :3]
    expected = turned[:, :2] / np.where(sure & (turned[:, 2] > 0), turned[:, 2], np.nan)[:, None]
    radii = _SEARCH_NOISE * theirs.noise
    near = nearest_around(
        expected, lanes(anchor.features), theirs.rays, radii, lanes(other.features), MAX_HAMMING
    )
    near[np.isin(near, rows)] = -1
    view = Neighbour(theirs.take(np.where(rows >= 0, rows, near)), first.poses[0])
    points = np.where(sure[:, None], points, triangulate(own, [view])[0])
    kept = np.flatnonzero(own.seen & view.sightings.seen)
    bundle = _adjusted(own, view, neighbours, points, kept)
    points[kept], kept = bundle.points, kept[bundle.fitting]
    corners = spots(anchor, kept[sure[kept]]).sum()
    if corners < _MIN_SPOTS or matched[kept].sum() < _MIN_SHARE * matched.sum():
        raise NoPoseError("too few matches with depth agree")
    view = view._replace(pose=bundle.poses[0])
    bundle = _adjusted(own, view, neighbours, points, kept)
    if bundle.strain > _MAX_STRAIN:
        raise NoPoseError("the images contradict the odometry or the mounting")
    if view.sightings.has_depth[kept].sum() < _MIN_SEEDS:
        _check_not_mirrored(points[kept[sure[kept]]], view.sightings.take(kept[sure[kept]]))

    pose = bundle.poses[0]
    views = (own, view.sightings, *(neighbour.sightings for neighbour in neighbours))
    freedom = (
        sum(2 * each.seen[kept].sum() + each.has_depth[kept].sum() for each in views) - 3 * len(kept) - 6
    )
    variance = max(bundle.errors.sum() / freedom, _MIN_VARIANCE)
    # One corner is often several features, which share its error.
    covariance = bundle.covariance * variance * _INFLATION * len(kept) / spots(anchor, kept).sum()
    shift, turn = (np.sqrt(np.trace(covariance[part, part])) for part in (slice(3), slice(3, 6)))
    if not (turn < _MAX_TURN_NOISE and shift * np.median(points[kept[sure[kept]], 2]) < _MAX_SHIFT_NOISE):
        raise NoPoseError("the matches leave the pose too uncertain")
    stretch = (_ODOMETRY_SCALE_NOISE if neighbours else _SCALE_NOISE) * pose[:3, 3] @ pose[:3, :3]
    covariance[:3, :3] += np.outer(stretch, stretch)
    return Pose(PoseKind.METRIC, pose, (covariance + covariance.T) / 2)


def _points(own: Sightings, neighbours: Sequence[Neighbour]) -> tuple[np.ndarray, np.ndarray]:
    """The anchor's points, and which of them have a depth that can be trusted."""
    points, noise = triangulate(own, neighbours)
    usable = own.seen
    if neighbours:
        rows = np.flatnonzero(usable & np.any([n.sightings.seen for n in neighbours], axis=0))
        bundle = adjust(own.take(rows), _rows_of(neighbours, rows), points[rows])
        if bundle.strain > _MAX_STRAIN or bundle.fitting.mean() < _MIN_SHARE:
            raise NoPoseError("the images contradict the odometry or the mounting")
        points[rows], usable[rows] = bundle.points, bundle.fitting
    return points, usable & (points[:, 2] > _DEPTH_SURENESS * noise)


def _rows_of(neighbours: Sequence[Neighbour], rows: np.ndarray) -> list[Neighbour]:
    return [neighbour._replace(sightings=neighbour.sightings.take(rows)) for neighbour in neighbours]


def _adjusted(
    own: Sightings, view: Neighbour, neighbours: Sequence[Neighbour], points: np.ndarray, rows: np.ndarray
) -> Bundle:
    return adjust(own.take(rows), _rows_of([view, *neighbours], rows), points[rows])


def _cartesian(points: np.ndarray) -> np.ndarray:
    return np.insert(points[:, :2], 2, 1, axis=1) / points[:, 2:]


def _ransac(points: np.ndarray, view: Sightings, usable: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """A first pose of the view, and the rows that agree with it."""
    rows = np.flatnonzero(usable)
    if len(rows) < _MIN_SEEDS:
        raise NoPoseError("too few matches have a depth")
    found, turn, shift, inliers = cv2.solvePnPRansac(
        _cartesian(points[rows]),
        view.rays[rows],
        np.eye(3),
        None,
        iterationsCount=200,
        reprojectionError=_RANSAC_NOISE * float(np.median(view.noise[rows])),
        flags=cv2.SOLVEPNP_AP3P,
    )
    if not found or len(inliers) < _MIN_SEEDS:
        raise NoPoseError("too few matches with depth agree")
    rows = rows[inliers.ravel()]
    # RANSAC's last fit is EPnP, which can go astray on a plane.
    _, turn, shift = cv2.solvePnP(
        _cartesian(points[rows]), view.rays[rows], np.eye(3), None, flags=cv2.SOLVEPNP_SQPNP
    )
    return rigid.inverse(rigid.from_motion(np.append(shift, turn))), rows


def _check_not_mirrored(points: np.ndarray, view: Sightings) -> None:
    """A flat patch that is seen from afar looks the same when it is tilted the other way."""
    centred = _cartesian(points) - _cartesian(points).mean(axis=0)
    _, extents, axes = np.linalg.svd(centred, full_matrices=False)
    if extents[2] > _FLAT * extents[1]:
        return
    flat = centred @ axes.T * [1, 1, 0]
    count, turns, _, errors = cv2.solvePnPGeneric(flat, view.rays, np.eye(3), None, flags=cv2.SOLVEPNP_IPPE)
    if count == 2:
        one, two = (rigid.from_motion(np.append(np.zeros(3), turn)) for turn in turns)
        costs = 2 * len(flat) * np.ravel(errors) ** 2 / (2 * np.mean(view.noise**2))
        apart = rigid.lengths(rigid.between(one, two))[1] > 2 * _MAX_TURN_NOISE
        if apart and np.ptp(costs) < _AMBIGUOUS:
            raise NoPoseError("the scene is flat and allows two poses")
