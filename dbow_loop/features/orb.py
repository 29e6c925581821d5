"""OpenCV's ORB, spread over the image.

`ORB.detect` keeps the strongest corners wherever they are, so one bush or poster can take them all.
Here OpenCV's FAST proposes corners on each level, the cells of a grid take turns to choose, and
OpenCV's ORB describes the chosen ones.
"""

from operator import attrgetter
from typing import Any

import cv2
import numpy as np
from numba import njit

from dbow_loop.features.keypoints import Features

LEVELS = 8
SCALE = 1.2
_RADIUS = 15  # of ORB's patch
_BORDER = _RADIUS + 1
_CLEARANCE = np.ones((13, 13), np.uint8)
_FEATURES_PER_CELL = 4
_NO_FEATURES = (
    np.empty((0, 2), np.float32),
    np.empty(0, np.float32),
    np.empty(0, np.uint8),
    np.empty((0, 32), np.uint8),
)
# The weights of the intensity centroid, over a disc. A spare column makes a row whole vectors.
_DOWN, _ACROSS = np.mgrid[-_RADIUS : _RADIUS + 1, -_RADIUS : _RADIUS + 2]
_DISC = _ACROSS**2 + _DOWN**2 <= _RADIUS * (_RADIUS + 1)
_MOMENTS = np.array([_ACROSS * _DISC, _DOWN * _DISC], np.int16).reshape(2, -1)


def extract_orb(grey: np.ndarray, count: int, mask: np.ndarray | None, size: tuple[int, int]) -> Features:
    """Find up to `count` features where `mask` is not 0, with pixels as in an image of `size`."""
    pyramid = [grey]
    while len(pyramid) < LEVELS and min(pyramid[-1].shape) > 3 * _BORDER:
        pyramid.append(cv2.resize(pyramid[-1], None, fx=1 / SCALE, fy=1 / SCALE))
    orb = cv2.ORB.create(nlevels=1, edgeThreshold=0)
    shares = SCALE ** -np.arange(len(pyramid))
    parts: list[tuple[np.ndarray, ...]] = [_NO_FEATURES]
    # Coarse levels first: what they cannot use goes to the finer ones, which have corners to spare.
    for octave, level in reversed(list(enumerate(pyramid))):
        wanted = round(count * shares[octave] / shares[: octave + 1].sum())
        corners = _spread_corners(level, wanted, mask)
        if not len(corners):
            continue
        count -= len(corners)
        angles = _orientations(level, corners)
        positions: Any = corners.astype(np.float32)
        keypoints: Any = cv2.KeyPoint.convert(positions)  # far quicker than one by one
        for keypoint, angle in zip(keypoints, angles.tolist(), strict=True):
            keypoint.angle = angle
        pixels = (corners + 0.5) * (SCALE**octave * np.divide(size, grey.shape[::-1])) - 0.5
        octaves = np.full(len(corners), octave, np.uint8)
        parts.append((pixels.astype(np.float32), angles, octaves, orb.compute(level, keypoints)[1]))
    return Features(*(np.concatenate(column) for column in zip(*parts, strict=True)))


def _spread_corners(level: np.ndarray, wanted: int, mask: np.ndarray | None) -> np.ndarray:
    margin = _BORDER - 3  # FAST leaves three pixels itself
    inner = level[margin:-margin, margin:-margin]
    if mask is not None:
        # Beside a masked thing, most of a descriptor would still describe it.
        mask = cv2.erode(cv2.resize(mask, level.shape[::-1], interpolation=cv2.INTER_NEAREST), _CLEARANCE)
        mask = mask[margin:-margin, margin:-margin]
    found = cv2.FastFeatureDetector.create(_fast_threshold(inner, mask)).detect(inner, mask)
    if not found or not wanted:
        return np.empty((0, 2), np.int32)
    corners = np.asarray(cv2.KeyPoint.convert(found), np.int32)
    strengths = np.fromiter(map(attrgetter("response"), found), np.float32, len(found))
    strongest_first = np.argsort(~strengths.astype(np.uint8), kind="stable")
    cell = int(np.sqrt(inner.size * _FEATURES_PER_CELL / wanted)) + 1
    chosen = np.argsort(_turns(corners, strongest_first, cell, inner.shape), kind="stable")[:wanted]
    return corners[strongest_first[chosen]] + margin


def _fast_threshold(level: np.ndarray, mask: np.ndarray | None) -> int:
    """Follow the typical contrast: dim or blurred images keep their corners, and busy ones stay quick."""
    contrasts = np.minimum(cv2.absdiff(level[:-3:7, :-3], level[3::7, 3:]), 40)
    return max(3, round(1.6 * cv2.mean(contrasts, None if mask is None else mask[:-3:7, :-3])[0]))


@njit(cache=True, nogil=True)
def _turns(corners: np.ndarray, order: np.ndarray, cell: int, shape: tuple[int, int]) -> np.ndarray:
    """For the corners in that order, how many earlier ones lie in the same cell."""
    taken = np.zeros((shape[0] // cell + 1, shape[1] // cell + 1), np.uint8)
    turns = np.empty(len(order), np.uint8)
    for i, corner in enumerate(order):
        row, column = corners[corner, 1] // cell, corners[corner, 0] // cell
        turns[i] = taken[row, column]
        taken[row, column] = min(turns[i] + 1, 255)
    return turns


@njit(cache=True, nogil=True)
def _orientations(level: np.ndarray, corners: np.ndarray) -> np.ndarray:
    """ORB's intensity-centroid angle, which OpenCV computes only for corners that it chose itself."""
    patch = np.empty(_MOMENTS.shape[1], np.uint8)
    angles = np.empty(len(corners), np.float32)
    for i in range(len(corners)):
        for y in range(2 * _RADIUS + 1):
            source = level[corners[i, 1] - _RADIUS + y, corners[i, 0] - _RADIUS :]
            target = patch[y * (2 * _RADIUS + 2) :]
            for x in range(2 * _RADIUS + 2):
                target[x] = source[x]
        across = down = np.int32(0)
        for j in range(len(patch)):
            across = np.int32(across + np.int32(patch[j]) * np.int32(_MOMENTS[0, j]))
            down = np.int32(down + np.int32(patch[j]) * np.int32(_MOMENTS[1, j]))
        angles[i] = np.degrees(np.arctan2(down, across)) % 360
    return angles
