"""OpenCV's ORB, spread over the image.

`ORB.detect` keeps the strongest corners wherever they are, so one bush or poster can take them all.
Here FAST proposes corners on each level, the cells of a grid take turns to choose, and the chosen ones
get the descriptors that OpenCV's ORB would give them.
"""

from typing import Any

import cv2
import numpy as np

from dbow_loop.features.brief import describe
from dbow_loop.features.corners import RING, fast_corners
from dbow_loop.features.keypoints import Features
from dbow_loop.support.intrinsics import copy_32_bytes
from dbow_loop.support.kernels import kernel

LEVELS = 8
SCALE = 1.2
_RADIUS = 15  # of ORB's patch
_BORDER = _RADIUS + 1
_MARGIN = _BORDER - RING  # no ring of FAST reaches into it
_CLEARANCE = np.ones((13, 13), np.uint8)
_FEATURES_PER_CELL = 4
_ZOOMS = np.array([SCALE**octave for octave in range(LEVELS)])
_SHARES = 1 / _ZOOMS / np.cumsum(1 / _ZOOMS)  # of the features that are left for a level and the finer ones
_NOTHING = np.empty((0, 0), np.uint8)
# The weights of the intensity centroid, over a disc. A spare column makes a row whole vectors.
_DOWN, _ACROSS = np.mgrid[-_RADIUS : _RADIUS + 1, -_RADIUS : _RADIUS + 2]
_DISC = _ACROSS**2 + _DOWN**2 <= _RADIUS * (_RADIUS + 1)
_MOMENTS = np.array([_ACROSS * _DISC, _DOWN * _DISC], np.int16).reshape(2, -1)


def extract_orb(grey: np.ndarray, count: int, mask: np.ndarray | None, size: tuple[int, int]) -> Features:
    """Find up to `count` features where `mask` is not 0, with pixels as in an image of `size`."""
    pyramid = [grey]
    while len(pyramid) < LEVELS and min(pyramid[-1].shape) > 3 * _BORDER:
        pyramid.append(cv2.resize(pyramid[-1], None, fx=1 / SCALE, fy=1 / SCALE))
    masks = [_mask_for(level, mask) for level in pyramid]
    # One call for all levels, because each return has to wait for the GIL.
    found, octaves = _all_corners(_of_all_levels(pyramid), _of_all_levels(masks), count)
    descriptors, end = np.empty((len(octaves), 32), np.uint8), len(octaves)
    for level, on_level in zip(pyramid, np.bincount(octaves).tolist(), strict=False):
        if on_level:
            descriptors[end - on_level : end] = describe(level, found[:, end - on_level : end])
            end -= on_level
    zooms = np.outer(np.divide(size, grey.shape[::-1]), _ZOOMS).take(octaves, axis=1)
    pixels = ((found[:2] + 0.5) * zooms - 0.5).T
    return Features(pixels.astype(np.float32, "C"), found[2].copy(), octaves, descriptors)


def _of_all_levels(images: list[np.ndarray]) -> tuple[np.ndarray, ...]:
    """Padded, because numba compiles anew for each length of a tuple."""
    return (*images, *[_NOTHING] * (LEVELS - len(images)))


def _mask_for(level: np.ndarray, mask: np.ndarray | None) -> np.ndarray:
    if mask is None:
        return _NOTHING
    # Beside a masked thing, most of a descriptor would still describe it.
    return cv2.erode(cv2.resize(mask, level.shape[::-1], interpolation=cv2.INTER_NEAREST), _CLEARANCE)


@kernel(nogil=True)
def _all_corners(
    pyramid: tuple[np.ndarray, ...], masks: tuple[np.ndarray, ...], count: int
) -> tuple[np.ndarray, np.ndarray]:
    """Rows of x, y and angle, and the octaves."""
    found, octaves, total = np.empty((3, count), np.float32), np.empty(count, np.uint8), 0
    # Coarse levels first: what they cannot use goes to the finer ones, which have corners to spare.
    for octave in range(LEVELS - 1, -1, -1):
        wanted = round((count - total) * _SHARES[octave])
        if wanted and pyramid[octave].size:
            corners = _corners(pyramid[octave], masks[octave], wanted)
            for i, angle in enumerate(_orientations(pyramid[octave], corners)):
                found[0, total], found[1, total], found[2, total] = corners[i, 0], corners[i, 1], angle
                octaves[total] = octave
                total += 1
    return found[:, :total], octaves[:total]


@kernel(nogil=True)
def _corners(level: np.ndarray, mask: np.ndarray, wanted: int) -> np.ndarray:
    """Up to `wanted` rows of x and y."""
    found, contrasts = fast_corners(level, _fast_threshold(level, mask), _BORDER)
    corners, strengths, count = np.empty((len(found), 2), np.int32), np.empty_like(contrasts), 0
    for i, index in enumerate(found):
        corners[count, 1], corners[count, 0] = divmod(np.uint32(index), np.uint32(level.shape[1]))
        strengths[count] = contrasts[i]
        count += not mask.size or mask[corners[count, 1], corners[count, 0]] != 0
    return _chosen(level.shape, corners[:count], strengths[:count], wanted)


@kernel(nogil=True)
def _fast_threshold(level: np.ndarray, mask: np.ndarray) -> int:
    """Follow the typical contrast: dim or blurred images keep their corners, and busy ones stay quick."""
    total = count = 0
    inner, visible = level[_MARGIN:-_MARGIN, _MARGIN:-_MARGIN], mask[_MARGIN:-_MARGIN, _MARGIN:-_MARGIN]
    for y in range(0, len(inner) - 3, 7):
        for x in range(inner.shape[1] - 3):
            if not mask.size or visible[y, x]:
                contrast: Any = np.int64(inner[y, x]) - np.int64(inner[y + 3, x + 3])
                total += min(abs(contrast), 40)
                count += 1
    return max(3, round(1.6 * total / max(count, 1)))


@kernel(nogil=True)
def _chosen(shape: tuple[int, int], corners: np.ndarray, strengths: np.ndarray, wanted: int) -> np.ndarray:
    """Every cell's strongest corner, then every cell's second, and so on."""
    rows, columns = shape[0] - 2 * _MARGIN, shape[1] - 2 * _MARGIN
    cell = int(np.sqrt(rows * columns * _FEATURES_PER_CELL / wanted)) + 1
    taken = np.zeros((rows // cell + 1, columns // cell + 1), np.int32)
    strongest_first = _order(~strengths)
    turns = np.empty(len(corners), np.uint8)
    for i, corner in enumerate(strongest_first):
        row, column = (corners[corner, 1] - _MARGIN) // cell, (corners[corner, 0] - _MARGIN) // cell
        turns[i] = min(taken[row, column], 255)
        taken[row, column] += 1
    chosen = np.empty((min(wanted, len(corners)), 2), np.int32)
    for i, turn in enumerate(_order(turns)[:wanted]):
        for axis in range(2):
            chosen[i, axis] = corners[strongest_first[turn], axis]
    return chosen


@kernel(nogil=True)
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


@kernel(nogil=True)
def _orientations(level: np.ndarray, corners: np.ndarray) -> np.ndarray:
    """ORB's intensity-centroid angle, which OpenCV computes only for corners that it chose itself."""
    patch = np.empty(_MOMENTS.shape[1], np.uint8)
    angles = np.empty(len(corners), np.float32)
    for i in range(len(corners)):
        corner = (corners[i, 1] - _RADIUS) * level.shape[1] + corners[i, 0] - _RADIUS
        for y in range(2 * _RADIUS + 1):
            copy_32_bytes(level, corner + y * level.shape[1], patch, y * (2 * _RADIUS + 2))
        across = down = np.int32(0)
        for j in range(len(patch)):
            across = np.int32(across + np.int32(patch[j]) * np.int32(_MOMENTS[0, j]))
            down = np.int32(down + np.int32(patch[j]) * np.int32(_MOMENTS[1, j]))
        angles[i] = np.degrees(np.arctan2(down, across)) % 360
    return angles
