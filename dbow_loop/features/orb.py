"""OpenCV's ORB, spread over the image.

`ORB.detect` keeps the strongest corners wherever they are, so one bush or poster can take them all.
Here OpenCV's FAST proposes corners on each level, the cells of a grid take turns to choose, and
OpenCV's ORB describes the chosen ones.
"""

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


def extract_orb(grey: np.ndarray, count: int, mask: np.ndarray | None, size: tuple[int, int]) -> Features:
    """Find up to `count` features where `mask` is not 0, with pixels as in an image of `size`."""
    pyramid = [grey]
    while len(pyramid) < LEVELS and min(pyramid[-1].shape) > 3 * _BORDER:
        pyramid.append(cv2.resize(pyramid[-1], None, fx=1 / SCALE, fy=1 / SCALE))
    orb = cv2.ORB.create(nlevels=1, edgeThreshold=0)
    shares = SCALE ** -np.arange(len(pyramid))
    parts = [
        (
            np.empty((0, 2), np.float32),
            np.empty(0, np.float32),
            np.empty(0, np.uint8),
            np.empty((0, 32), np.uint8),
        )
    ]
    # Coarse levels first: what they cannot use goes to the finer ones, which have corners to spare.
    for octave, level in reversed(list(enumerate(pyramid))):
        wanted = round(count * shares[octave] / shares[: octave + 1].sum())
        corners = _spread_corners(level, wanted, mask)
        if not len(corners):
            continue
        count -= len(corners)
        angles = _orientations(level, corners)
        keypoints = [
            cv2.KeyPoint(x, y, 31, a) for (x, y), a in zip(corners.tolist(), angles.tolist(), strict=True)
        ]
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
    strengths = np.array([corner.response for corner in found], np.float32)
    cell = int(np.sqrt(inner.size * _FEATURES_PER_CELL / wanted)) + 1
    order = np.argsort(-strengths, kind="stable")
    cells = (corners[order] // cell) @ np.array([1, inner.shape[1] // cell + 1])
    return corners[order[np.argsort(_turns(cells), kind="stable")[:wanted]]] + margin


def _fast_threshold(level: np.ndarray, mask: np.ndarray | None) -> int:
    """Follow the typical contrast: dim or blurred images keep their corners, and busy ones stay quick."""
    contrasts = np.minimum(cv2.absdiff(level[:-3:7, :-3], level[3::7, 3:]), 40)
    return max(3, round(1.6 * cv2.mean(contrasts, None if mask is None else mask[:-3:7, :-3])[0]))


@njit(cache=True, nogil=True)
def _turns(cells: np.ndarray) -> np.ndarray:
    """How many earlier corners lie in each corner's cell."""
    taken = np.zeros(cells.max() + 1, np.int16)
    turns = np.empty(len(cells), np.int16)
    for i, cell in enumerate(cells):
        turns[i] = taken[cell]
        taken[cell] = min(taken[cell] + 1, 30000)
    return turns


@njit(cache=True, nogil=True)
def _orientations(level: np.ndarray, corners: np.ndarray) -> np.ndarray:
    """ORB's intensity-centroid angle, which OpenCV computes only for corners that it chose itself."""
    side = 2 * _RADIUS + 2  # one spare column, of weight 0, makes a row whole vectors
    across, down = np.zeros((side, side), np.int16), np.zeros((side, side), np.int16)
    for y in range(-_RADIUS, _RADIUS + 1):
        for x in range(-_RADIUS, _RADIUS + 1):
            if x * x + y * y <= _RADIUS * (_RADIUS + 1):
                across[y + _RADIUS, x + _RADIUS], down[y + _RADIUS, x + _RADIUS] = x, y
    angles = np.empty(len(corners), np.float32)
    for i in range(len(corners)):
        left, top = np.uint64(corners[i, 0] - _RADIUS), np.uint64(corners[i, 1] - _RADIUS)
        moment_x = moment_y = np.int32(0)
        for y in range(side - 1):
            for x in range(side):
                value = np.int32(level[top + np.uint64(y), left + np.uint64(x)])
                moment_x = np.int32(moment_x + value * across[y, x])
                moment_y = np.int32(moment_y + value * down[y, x])
        angles[i] = np.degrees(np.arctan2(moment_y, moment_x)) % 360
    return angles
