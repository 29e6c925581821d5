"""The first pose of a view from 3-D points. Where the points show two rigid motions, it is the room's."""

from contextlib import suppress
from typing import NamedTuple

import cv2
import numpy as np

from dbow_loop.geometry.correspondences import NO_POSE, NoPoseError
from dbow_loop.geometry.observations import Observations, homogeneous, middle
from dbow_loop.keyframe import Keyframe
from dbow_loop.support import rigid

MIN_POINTS = 15
TOO_FEW, DISAGREE = "too few matches have a depth", "too few matches with depth agree"
_MOVED = "a part of the scene has moved"
_FITS, _STRAYS = 4.0, 12.0  # standard deviations within which a match fits, and beyond which it is elsewhere
_SPLIT = 0.2  # share of the matches that must stray for a second motion to be sought in a wide view
_OBJECT = 0.3  # share of the view that a piece of furniture may fill
_FURNITURE = 4.0  # square metres
_SMALL, _PANEL = 0.15, 0.5  # shares of the shared view that may be one object, and one flat object
_FLAT = 0.05  # its thickness over its width
_GRID = np.mgrid[0.05:1:0.1, 0.05:1:0.1].reshape(2, -1).T  # over a view
_WIDER = 2.0  # how much more of the scene the room's motion must span
_WITNESSES = 5  # matches behind an object that refute its motion
_ALIKE = 0.25  # share by which their offsets may differ
_CORNER = 0.03  # radians within which features are one corner


class FurnitureError(NoPoseError):
    """The pose might follow an object that has moved. This is final, since any other solver might too."""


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


def room_pose(points: np.ndarray, view: Observations, field: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """`first_pose`, but of the motion that spans the scene; and the points that have moved against that.

    `field` is the anchor's `field_of_view`.
    """
    room, other = _motion(points, view, np.ones(len(points), bool)), None
    if room.strays.mean() > _SPLIT or _area(points[room.fitting]) < _OBJECT * np.prod(field[1] - field[0]):
        room, other = _two_motions(points, view, room)
    moved = np.zeros(len(points), bool)
    if other is not None:
        if _span(points[other.fitting]) > _span(points[room.fitting]):
            room, other = other, room
        if _span(points[room.fitting]) < _WIDER * _span(points[other.fitting & room.strays]):
            raise FurnitureError(_MOVED)
        moved = room.strays | (other.fitting & ~room.fitting)
    # Nothing is behind the room. A plain wall may have too few matches to win, but enough to show that.
    behind = room.strays & (points[:, 2] < points[room.fitting, 2].min(initial=np.inf))
    if room.fitting.any() and _move_together(points[behind], room.offsets[behind]):
        raise FurnitureError(_MOVED)
    return room.pose, moved


def check_spans_scene(
    points: np.ndarray, pose: np.ndarray, field: np.ndarray, other_field: np.ndarray
) -> None:
    """A plain room leaves all matches on the furniture, and then nothing shows whether that has moved."""
    if _span(points) > _FURNITURE:
        return
    grid = homogeneous(field[0] + _GRID * (field[1] - field[0])) / middle(points[:, 2])
    seen = (grid - pose[:3, 3]) @ pose[:3, :3]
    overlap = np.all(
        (seen[:, :2] > other_field[0] * seen[:, 2:]) & (seen[:, :2] < other_field[1] * seen[:, 2:]), axis=1
    )
    extents = np.linalg.eigvalsh(np.cov(cartesian(points).T))
    needed = _PANEL if extents[0] < _FLAT**2 * extents[1] else _SMALL
    if _area(points) < needed * np.mean(overlap) * np.prod(field[1] - field[0]):
        raise FurnitureError("the matches may all lie on one object")


def field_of_view(keyframe: Keyframe) -> np.ndarray:
    """The rays through the first and the last corner of its image, but for the lens's distortion."""
    assert keyframe.sensors.calibration is not None
    intrinsics = keyframe.sensors.calibration.intrinsics
    return (np.array([(0, 0), keyframe.info.size]) - intrinsics[2:]) / intrinsics[:2]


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
