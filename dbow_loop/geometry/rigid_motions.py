"""The first pose of a view from 3-D points. Where the points show two rigid motions, it is the room's."""

from contextlib import suppress
from typing import NamedTuple

import cv2
import numpy as np

from dbow_loop.geometry.correspondences import NO_POSE, NoPoseError
from dbow_loop.geometry.observations import Observations, homogeneous, middle
from dbow_loop.support import rigid

MIN_POINTS = 15
TOO_FEW, DISAGREE = "too few matches have a depth", "too few matches with depth agree"
_MOVED = "a part of the scene has moved"
_FITS, _STRAYS = 4.0, 12.0  # standard deviations within which a match fits, and beyond which it is elsewhere
_SPLIT = 0.2  # share of the matches that must stray for a second motion to be sought in a wide view
_OBJECT = 0.3  # share of the view that a piece of furniture may fill
_WIDER = 2.0  # how much more of the scene the room's motion must span
_WITNESSES = 5  # matches behind an object that refute its motion
_ALIKE = 0.25  # share by which their offsets may differ
_CORNER = 0.03  # radians within which features are one corner


class _Motion(NamedTuple):
    pose: np.ndarray
    fitting: np.ndarray
    strays: np.ndarray
    offsets: np.ndarray  # of each ray from where the pose puts it


def first_pose(points: np.ndarray, view: Observations, tolerance: float = _FITS) -> np.ndarray:
    """The pose of the view that most points agree on. A point is (x / z, y / z, 1 / z)."""
    if len(points) < MIN_POINTS:
        raise NoPoseError(TOO_FEW)
    points = cartesian(points)
    found, _, _, inliers = cv2.solvePnPRansac(
        points,
        view.rays,
        np.eye(3),
        None,
        iterationsCount=200,
        reprojectionError=tolerance * middle(view.noise),
        flags=cv2.SOLVEPNP_AP3P,
    )
    if not found or len(inliers) < MIN_POINTS / 2:
        raise NoPoseError(DISAGREE)
    # RANSAC's own last fit is EPnP, which can go astray on a plane.
    rows = inliers.ravel().astype(np.intp)
    _, turn, shift = cv2.solvePnP(points[rows], view.rays[rows], np.eye(3), None, flags=cv2.SOLVEPNP_SQPNP)
    return rigid.inverse(rigid.from_motion(np.append(shift, turn)))


def room_pose(points: np.ndarray, view: Observations, view_area: float) -> tuple[np.ndarray, np.ndarray]:
    """`first_pose`, but of the motion that spans the scene; and the points that have moved against that.

    `view_area` is that of the anchor's image on the plane z = 1.
    """
    room, other = _motion(points, view, np.ones(len(points), bool)), None
    if room.strays.mean() > _SPLIT or _area(points[room.fitting]) < _OBJECT * view_area:
        room, other = _two_motions(points, view, room)
    if other is None:
        moved, rest = np.zeros(len(points), bool), room.strays
    else:
        if _span(points[other.fitting]) > _span(points[room.fitting]):
            room, other = other, room
        if _span(points[room.fitting]) < _WIDER * _span(points[other.fitting & room.strays]):
            raise NoPoseError(_MOVED)
        moved, rest = room.strays | (other.fitting & ~room.fitting), room.strays & ~other.fitting
    # A plain wall may leave too few matches for a motion of their own, but enough to show that there is one.
    if room.fitting.any() and _area(points[room.fitting]) < _OBJECT * view_area:
        behind = rest & (points[:, 2] < points[room.fitting, 2].min())
        if _move_together(points[behind], room.offsets[behind]):
            raise NoPoseError(_MOVED)
    return room.pose, moved


def cartesian(points: np.ndarray) -> np.ndarray:
    return homogeneous(points[:, :2]) / points[:, 2:]


def _two_motions(points: np.ndarray, view: Observations, first: _Motion) -> tuple[_Motion, _Motion | None]:
    """The motion with most points, and the best among those that stray from it. `first` may blend both."""
    motions = [first]
    with suppress(*NO_POSE):
        for _ in range(2):
            motions.append(_motion(points, view, ~motions[-1].fitting))
    best = max(motions, key=lambda motion: motion.fitting.sum())
    other = max(motions, key=lambda motion: (motion.fitting & best.strays).sum())
    return best, other if (other.fitting & best.strays).sum() >= MIN_POINTS else None


def _motion(points: np.ndarray, view: Observations, among: np.ndarray) -> _Motion:
    pose = first_pose(points[among], view.take(np.flatnonzero(among)))
    seen = (cartesian(points) - pose[:3, 3]) @ pose[:3, :3]
    off = homogeneous(seen[:, :2]) / np.maximum(seen[:, 2:], 1e-6) - view.measured
    errors = np.linalg.norm(np.einsum("nij,nj->ni", view.whitening, off), axis=1)
    return _Motion(pose, errors < _FITS, errors > _STRAYS, off[:, :2])


def _move_together(points: np.ndarray, offsets: np.ndarray) -> bool:
    if len(points) < _WITNESSES:
        return False
    common = np.median(offsets, axis=0)
    alike = points[np.linalg.norm(offsets - common, axis=1) <= _ALIKE * np.linalg.norm(common), :2]
    return len(alike) >= _WITNESSES and np.ptp(alike, axis=0).max() > _CORNER


def _area(rays: np.ndarray) -> float:
    """Of their convex hull, on the plane z = 1."""
    return float(cv2.contourArea(cv2.convexHull(rays[:, :2].astype(np.float32)))) if len(rays) > 2 else 0.0


def _span(points: np.ndarray) -> float:
    """About the square metres that the points spread over."""
    return _area(points) / middle(points[:, 2]) ** 2 if len(points) else 0.0
