"""Rotation and direction of travel, from two calibrated views without any scale."""

from collections.abc import Iterator

import cv2
import numpy as np

from dbow_loop import rigid
from dbow_loop.database.keyframe import Keyframe
from dbow_loop.poses.bundle import OUTLIER, Bundle, Neighbour, adjust, triangulate
from dbow_loop.poses.metric import NoPoseError
from dbow_loop.poses.pairing import counterparts
from dbow_loop.poses.sightings import Sightings
from dbow_loop.result import Pose, PoseKind
from dbow_loop.verification.geometry import spots

_MIN_SPOTS = 20
_MIN_SHARE = 0.6  # of the matches
_PARALLAX, _MIN_PARALLAX_SHARE = 4.0, 0.25  # standard deviations that no rotation explains, and how often
_MAX_NOISE = np.radians([3.0, 0.7])  # of the direction and of the rotation
_APART = np.radians([10.0, 2.0])  # beyond which two answers are different ones
_MARGIN, _MARGIN_PER_MATCH = 5 * OUTLIER, 0.3  # by which any different answer must fit worse
_GAUGE = 1e8  # holds the translation's length
_FOCAL = 500.0  # OpenCV's USAC has limits in pixels


def direction_pose(anchor: Keyframe, other: Keyframe) -> Pose:
    """`other` in the frame of `anchor`, with a translation of length 1.

    A plane allows two answers and a pure rotation none, so every solver's answers compete.
    """
    own, theirs = Sightings.of(anchor), Sightings.of(other).take(counterparts(anchor, other))
    rows = np.flatnonzero(own.seen & theirs.seen)
    if spots(anchor, rows).sum() < _MIN_SPOTS:
        raise NoPoseError("too few matches")
    own, theirs = _without_depth(own.take(rows)), _without_depth(theirs.take(rows))
    answers = sorted((_refined(own, theirs, start) for start in _starts(own, theirs)), key=lambda a: a[0])
    if not answers:
        raise NoPoseError("too few matches agree")
    cost, best, fitting = answers[0]
    pose = _unit(best.poses[0])
    if spots(anchor, rows[fitting]).sum() < _MIN_SPOTS or fitting.mean() < _MIN_SHARE:
        raise NoPoseError("too few matches agree")
    if np.mean(_parallax(own, theirs, fitting) > _PARALLAX) < _MIN_PARALLAX_SHARE:
        raise NoPoseError("too little parallax")
    for rival_cost, rival, _ in answers[1:]:
        apart = (rigid.lengths(rigid.between(pose, _unit(rival.poses[0]))) > _APART).any()
        if apart and rival_cost < cost + max(_MARGIN, _MARGIN_PER_MATCH * len(rows)):
            raise NoPoseError("the scene allows two poses")
    if not (np.diag(best.covariance).reshape(2, 3).sum(axis=1) < _MAX_NOISE**2).all():
        raise NoPoseError("the matches leave the pose too uncertain")
    return Pose(PoseKind.DIRECTION, pose)


def _without_depth(sightings: Sightings) -> Sightings:
    return sightings._replace(whitening=sightings.whitening * [1, 1, 0])


def _unit(pose: np.ndarray) -> np.ndarray:
    return rigid.compose(pose[:3, :3], pose[:3, 3] / np.linalg.norm(pose[:3, 3]))


def _starts(own: Sightings, theirs: Sightings) -> Iterator[np.ndarray]:
    source, target = _FOCAL * theirs.rays, _FOCAL * own.rays
    matrix, threshold = np.diag([_FOCAL, _FOCAL, 1]), 2 * _FOCAL * float(np.median(own.noise))
    essential, inliers = cv2.findEssentialMat(source, target, matrix, cv2.RANSAC, 0.999, threshold, 100)
    if essential is not None:
        _, rotation, direction, _ = cv2.recoverPose(essential[:3], source, target, matrix, mask=inliers)
        yield rigid.compose(rotation, direction)
    homography, _ = cv2.findHomography(source, target, cv2.RANSAC, 2 * threshold, maxIters=100)
    if homography is not None:
        middle = np.append(np.median(theirs.rays, axis=0), 1)
        _, *answers = cv2.decomposeHomographyMat(homography, matrix)
        for rotation, shift, normal in zip(*answers, strict=True):
            if middle @ normal.ravel() > 0 and shift.any():  # the plane is in front of the camera
                yield _unit(rigid.compose(rotation, shift))


def _refined(own: Sightings, theirs: Sightings, start: np.ndarray) -> tuple[float, Bundle, np.ndarray]:
    """An answer's cost, the answer, and which matches fit it."""
    along = np.append(start[:3, 3] @ start[:3, :3], np.zeros(3))
    view = Neighbour(theirs, start, _GAUGE * np.outer(along, along))
    bundle = adjust(own, [view], triangulate(own, [view])[0])
    noise = triangulate(own, [view._replace(pose=bundle.poses[0])])[1]
    errors = bundle.errors.sum(axis=1) + (np.minimum(bundle.points[:, 2], 0) / noise) ** 2  # none is behind
    return float(np.minimum(errors, OUTLIER).sum()), bundle, errors < OUTLIER


def _parallax(own: Sightings, theirs: Sightings, rows: np.ndarray) -> np.ndarray:
    """What the best pure rotation leaves of each match, in standard deviations."""
    a, b = (np.insert(sightings.rays[rows], 2, 1, axis=1) for sightings in (own, theirs))
    a, b = (rays / np.linalg.norm(rays, axis=1, keepdims=True) for rays in (a, b))
    noise = np.hypot(own.noise[rows] * a[:, 2], theirs.noise[rows] * b[:, 2])
    left = np.zeros(len(a))
    for _ in range(4):  # reweighted, so that a few wrong matches do not pass for everyone's parallax
        u, _, v = np.linalg.svd((a / (noise**2 * (1 + left**2))[:, None]).T @ b)
        left = np.linalg.norm(a - b @ (u @ v).T, axis=1) / noise
    return left
