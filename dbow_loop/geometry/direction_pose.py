"""Rotation and direction of travel, from two calibrated views without any scale."""

from collections.abc import Iterator
from contextlib import suppress

import cv2
import numpy as np

from dbow_loop.geometry.bundle import OUTLIER, Bundle, Neighbour, adjust, triangulate
from dbow_loop.geometry.correspondences import NoPoseError, shared_observations
from dbow_loop.geometry.observations import Observations, homogeneous, middle
from dbow_loop.geometry.two_view import occupied_cells, robust_fit
from dbow_loop.keyframe import Keyframe
from dbow_loop.result import Pose, PoseKind
from dbow_loop.support import rigid

_MIN_OCCUPIED_CELLS = 20
_MAX_COST = 1.75  # per match, where an outlier costs OUTLIER and a good one about 0.5
_GOOD_COST = 1.2
_PARALLAX, _MIN_PARALLAX_SHARE = 4.0, 0.25  # standard deviations that no rotation explains, and how often
_MAX_NOISE = np.radians([3.0, 0.7])  # of the direction and of the rotation
_APART = np.radians([10.0, 2.0])  # beyond which two answers are different ones
_MARGIN, _MARGIN_PER_MATCH = 5 * OUTLIER, 0.3  # by which any different answer must fit worse
_PROPOSERS = 160  # matches that propose answers; all of them judge
_CLEAN_SAMPLES = 6  # samples of five matches are drawn until about this many hold no outlier
_MAX_SAMPLES = 16  # with as many outliers as _MAX_COST allows, a third of the samples are clean
_ESSENTIALS = 3


def direction_pose(anchor: Keyframe, other: Keyframe) -> Pose:
    """`other` in the frame of `anchor`, with a translation of length 1.

    A plane allows two answers and a pure rotation none, so every solver's answers compete.
    """
    rows, own, theirs = shared_observations(anchor, other)
    if occupied_cells(anchor, rows).sum() < _MIN_OCCUPIED_CELLS:
        raise NoPoseError("too few matches")
    own, theirs = own.without_depth(), theirs.without_depth()
    some, answers = np.arange(0, len(rows), len(rows) // _PROPOSERS + 1), []
    for start in _starts(own.take(some), theirs.take(some)):
        with suppress(np.linalg.LinAlgError):  # it led behind the camera, so it is no rival
            answers.append(_refined(own, theirs, start))
    answers.sort(key=lambda answer: answer[0])
    if not answers:
        raise NoPoseError("too few matches agree")
    cost, best, fitting = answers[0]
    pose = _unit(best.poses[0])
    if occupied_cells(anchor, rows[fitting]).sum() < _MIN_OCCUPIED_CELLS or cost > _MAX_COST * len(rows):
        raise NoPoseError("too few matches agree")
    if np.mean(_parallax(own, theirs, fitting) > _PARALLAX) < _MIN_PARALLAX_SHARE:
        raise NoPoseError("too little parallax")
    for rival_cost, rival, _ in answers[1:]:
        apart = (rigid.lengths(rigid.between(pose, _unit(rival.poses[0]))) > _APART).any()
        if apart and rival_cost < cost + max(_MARGIN, _MARGIN_PER_MATCH * len(rows)):
            raise NoPoseError("the scene allows two poses")
    misfit = max(1, 2 * cost / len(rows))
    if not (rigid.deviations(misfit * best.covariance) < _MAX_NOISE).all():
        raise NoPoseError("the matches leave the pose too uncertain")
    return Pose(PoseKind.DIRECTION, pose)


def fit_near(own: Observations, theirs: Observations, guess: np.ndarray) -> Neighbour | None:
    """The view at the answer that a guess leads to, if that fits so well that no other is worth seeking."""
    if guess[:3, 3].any():
        with suppress(np.linalg.LinAlgError):
            cost, bundle, _ = _refined(own, theirs, _unit(guess))
            if cost < _GOOD_COST * len(own.measured):
                return Neighbour.of_direction(theirs, _unit(bundle.poses[0]))
    return None


def _unit(pose: np.ndarray) -> np.ndarray:
    return rigid.compose(pose[:3, :3], pose[:3, 3] / np.linalg.norm(pose[:3, 3]))


def _starts(own: Observations, theirs: Observations) -> Iterator[np.ndarray]:
    """The best few essential matrices that differ in their epipole, and both readings of the main plane."""
    source, target = theirs.rays, own.rays
    essentials, errors = _essentials(own, theirs)
    epipoles = np.linalg.svd(essentials)[0][:, :, 2]
    costs = np.minimum(errors, OUTLIER).sum(axis=1)
    for _ in range(_ESSENTIALS):
        if np.isfinite(costs).any():
            best = np.argmin(costs)
            rows = np.flatnonzero(errors[best] < OUTLIER)
            yield _facing(essentials[best], source[rows], target[rows])
            costs[np.abs(epipoles @ epipoles[best]) > np.cos(2 * _APART[0])] = np.inf
    pixel = middle(own.noise)
    homography, _ = robust_fit(cv2.findHomography, (source / pixel, target / pixel), 4)
    if homography is not None:
        centre = np.array([*map(middle, source.T), 1])
        _, *answers = cv2.decomposeHomographyMat(homography, np.diag([1 / pixel, 1 / pixel, 1]))
        for rotation, shift, normal in zip(*answers, strict=True):
            if centre @ normal.ravel() > 0 and shift.any():  # the plane is in front of the camera
                yield _unit(rigid.compose(rotation, shift))


def _facing(essential: np.ndarray, source: np.ndarray, target: np.ndarray) -> np.ndarray:
    """Of its four poses, the one with most points before both cameras, as `cv2.recoverPose` but quicker."""
    *rotations, direction = cv2.decomposeEssentialMat(essential)
    a, b = homogeneous(target).T, np.array(rotations) @ homogeneous(source).T
    along_a, along_b, cosine = direction.T @ a, (direction.T @ b)[:, 0], (a * b).sum(axis=1)
    # The signs of the depths at which the rays come closest. The opposite direction turns both.
    sides = np.sign(along_a * (b * b).sum(axis=1) - along_b * cosine)
    sides += np.sign(along_a * cosine - along_b * (a * a).sum(axis=0))
    backwards, which = divmod(int(np.argmax([(sides == side).sum(axis=1) for side in (2, -2)])), 2)
    return rigid.compose(rotations[which], -direction if backwards else direction)


def _essentials(own: Observations, theirs: Observations) -> tuple[np.ndarray, np.ndarray]:
    """All five-point solutions of some samples, with each match's squared Sampson error under each.

    RANSAC would stop at the first that fits most matches, which in a shallow scene is often a wrong one.
    """
    samples = np.random.default_rng(0).random((_MAX_SAMPLES, len(own.rays))).argpartition(5)[:, :5]
    essentials, errors = _solved(own, theirs, samples[:_CLEAN_SAMPLES])
    clean_share = (errors < OUTLIER).mean(axis=1).max(initial=0.1) ** 5
    if len(rest := samples[_CLEAN_SAMPLES : int(_CLEAN_SAMPLES / clean_share)]):
        more, their_errors = _solved(own, theirs, rest)
        essentials, errors = np.vstack([essentials, more]), np.vstack([errors, their_errors])
    return essentials, errors


def _solved(own: Observations, theirs: Observations, samples: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    source, target = theirs.rays, own.rays
    found = [cv2.findEssentialMat(source[rows], target[rows], np.eye(3))[0] for rows in samples]
    essentials = np.vstack([np.empty((0, 3)), *(each for each in found if each is not None)]).reshape(
        -1, 3, 3
    )
    essentials = essentials[np.isfinite(essentials).all(axis=(1, 2))]
    a, b = (homogeneous(rays).T for rays in (target, source))
    in_own, in_theirs = essentials @ b, essentials.transpose(0, 2, 1) @ a
    variances = ((in_own[:, :2] * own.noise) ** 2 + (in_theirs[:, :2] * theirs.noise) ** 2).sum(axis=1)
    return essentials, (in_own * a).sum(axis=1) ** 2 / np.maximum(variances, 1e-30)


def _refined(own: Observations, theirs: Observations, start: np.ndarray) -> tuple[float, Bundle, np.ndarray]:
    """An answer's cost, the answer, and which matches fit it."""
    view = Neighbour.of_direction(theirs, start)
    bundle = adjust(own, [view], triangulate(own, [view])[0])
    noise = triangulate(own, [view._replace(pose=bundle.poses[0])])[1]
    errors = bundle.errors.sum(axis=1) + (np.minimum(bundle.points[:, 2], 0) / noise) ** 2  # none is behind
    return float(np.minimum(errors, OUTLIER).sum()), bundle, errors < OUTLIER


def _parallax(own: Observations, theirs: Observations, rows: np.ndarray) -> np.ndarray:
    """What the best pure rotation leaves of each match, in standard deviations."""
    a, b = (homogeneous(observations.rays[rows]) for observations in (own, theirs))
    a, b = (rays / np.linalg.norm(rays, axis=1, keepdims=True) for rays in (a, b))
    noise = np.hypot(own.noise[rows] * a[:, 2], theirs.noise[rows] * b[:, 2])
    left = np.zeros(len(a))
    for _ in range(4):  # reweighted, so that a few wrong matches do not pass for everyone's parallax
        u, _, v = np.linalg.svd((a / (noise**2 * (1 + left**2))[:, None]).T @ b)
        left = np.linalg.norm(a - b @ (u @ v).T, axis=1) / noise
    return left
