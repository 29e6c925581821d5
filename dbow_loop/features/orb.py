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
_MARGIN = _BORDER - 3  # FAST leaves three pixels itself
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
    shares = [SCALE**-octave for octave in range(len(pyramid))]
    parts: list[tuple[np.ndarray, ...]] = [_NO_FEATURES]
    # Coarse levels first: what they cannot use goes to the finer ones, which have corners to spare.
    for octave, level in reversed(list(enumerate(pyramid))):
        wanted = round(count * shares[octave] / sum(shares[: octave + 1]))
        if not (wanted and (found := _corners(level, mask))):
            continue
        strengths = np.fromiter(map(attrgetter("response"), found), np.float32, len(found))
        corners, angles = _chosen(level, np.asarray(cv2.KeyPoint.convert(found)), strengths, wanted)
        count -= len(corners)
        keypoints = found[: len(corners)]  # far quicker to change than to make
        for keypoint, corner, angle in zip(keypoints, corners.tolist(), angles.tolist(), strict=True):
            keypoint.pt, keypoint.angle = corner, angle
        pixels = (corners + 0.5) * (SCALE**octave * np.divide(size, grey.shape[::-1])) - 0.5
        octaves = np.full(len(corners), octave, np.uint8)
        parts.append((pixels.astype(np.float32), angles, octaves, orb.compute(level, keypoints)[1]))
    return Features(*(np.concatenate(column) for column in zip(*parts, strict=True)))


def _corners(level: np.ndarray, mask: np.ndarray | None) -> Any:
    """FAST's keypoints, counted from the margin."""
    inner = level[_MARGIN:-_MARGIN, _MARGIN:-_MARGIN]
    if mask is not None:
        # Beside a masked thing, most of a descriptor would still describe it.
        mask = cv2.erode(cv2.resize(mask, level.shape[::-1], interpolation=cv2.INTER_NEAREST), _CLEARANCE)
        mask = mask[_MARGIN:-_MARGIN, _MARGIN:-_MARGIN]
    threshold = _fast_threshold(inner, inner if mask is None else mask, mask is not None)
    return cv2.FastFeatureDetector.create(threshold).detect(inner, mask)


@njit(cache=True)
def _fast_threshold(level: np.ndarray, mask: np.ndarray, masked: bool) -> int:
    """Follow the typical contrast: dim or blurred images keep their corners, and busy ones stay quick."""
    total = count = 0
    for y in range(0, len(level) - 3, 7):
        for x in range(level.shape[1] - 3):
            if not masked or mask[y, x]:
                contrast: Any = np.int64(level[y, x]) - np.int64(level[y + 3, x + 3])
                total += min(abs(contrast), 40)
                count += 1
    return max(3, round(1.6 * total / max(count, 1)))


@njit(cache=True, nogil=True)
def _chosen(
    level: np.ndarray, found: np.ndarray, strengths: np.ndarray, wanted: int
) -> tuple[np.ndarray, np.ndarray]:
    """Every cell's strongest corner, then every cell's second, and so on; and their angles."""
    rows, columns = level.shape[0] - 2 * _MARGIN, level.shape[1] - 2 * _MARGIN
    cell = int(np.sqrt(rows * columns * _FEATURES_PER_CELL / wanted)) + 1
    taken = np.zeros((rows // cell + 1, columns // cell + 1), np.int32)
    strongest_first = _order((255 - strengths).astype(np.uint8))
    turns = np.empty(len(found), np.uint8)
    for i, corner in enumerate(strongest_first):
        row, column = int(found[corner, 1]) // cell, int(found[corner, 0]) // cell
        turns[i] = min(taken[row, column], 255)
        taken[row, column] += 1
    corners = np.empty((min(wanted, len(found)), 2), np.int32)
    for i, turn in enumerate(_order(turns)[:wanted]):
        for axis in range(2):
            corners[i, axis] = int(found[strongest_first[turn], axis]) + _MARGIN
    return corners, _orientations(level, corners)


@njit(cache=True, nogil=True)
def _order(keys: np.ndarray) -> np.ndarray:
    """A stable argsort of bytes."""
    places, order = np.zeros(257, np.int32), np.empty(len(keys), np.int32)
    for key in keys:
        places[key + 1] += 1
    for key in range(256):
        places[key + 1] += places[key]
    for i, key in enumerate(keys):
        order[places[key]] = i
        places[key] += 1
    return order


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
