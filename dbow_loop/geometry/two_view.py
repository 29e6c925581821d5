"""Which matches could come from two views of one rigid scene."""

from collections.abc import Callable
from typing import Any

import cv2
import numpy as np

from dbow_loop.features.orb import SCALE
from dbow_loop.keyframe import Keyframe
from dbow_loop.support.kernels import kernel

# Lengths are in an image of area 1, where a pixel of 640×480 is 0.0018.
_NEAR, _FAR = 0.025, 0.25  # nearer features are one corner found on several levels
_SLACK, _DISTORTION = 0.005, 0.3  # of a neighbour's predicted place: a length, and a share of its distance
_MIN_NEIGHBOURS = 2
_BATCH = 32  # neighbours that are tried at once
_PIXELS = 554  # in a length of 1
_EPIPOLAR_PIXELS = 2.5
_GRID = 32  # occupied cells along each side of a view


def locally_consistent(query: Keyframe, other: Keyframe, pairs: np.ndarray) -> np.ndarray:
    """The pairs whose neighbours lie where their own turn and change of scale predict.

    Chance matches hardly ever pass this, whereas a fitted epipolar geometry always finds a dozen.
    """
    a, b = query.features, other.features
    supported = _supported(query.points, a.angles, a.octaves, other.points, b.angles, b.octaves, pairs)
    return pairs.compress(supported, axis=0)  # several times faster than an index, as `take` is


def epipolar_inliers(query: Keyframe, other: Keyframe, pairs: np.ndarray) -> np.ndarray:
    """The pairs, of at least eight, that fit one fundamental matrix."""
    own, theirs = _ends(query, other, pairs)
    # With no parallax at all there is no epipolar geometry, but there is a homography.
    for fit in (cv2.findFundamentalMat, cv2.findHomography):
        model, fitting = robust_fit(fit, (own * _PIXELS, theirs * _PIXELS), _EPIPOLAR_PIXELS)
        if model is not None:
            return pairs.compress(fitting.ravel(), axis=0)
    return pairs[:0]


def shift(query: Keyframe, other: Keyframe, pairs: np.ndarray) -> float:
    """How far the pairs have moved on average, in an image of area 1."""
    return float(np.hypot(*shifts(query, other, pairs)).mean())


def shifts(query: Keyframe, other: Keyframe, pairs: np.ndarray) -> np.ndarray:
    """How far each pair has moved across and down, in an image of area 1: 2 × N."""
    return np.subtract(*_ends(query, other, pairs)).T


def _ends(query: Keyframe, other: Keyframe, pairs: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    return query.points.take(pairs[:, 0], axis=0), other.points.take(pairs[:, 1], axis=0)


def robust_fit(
    fit: Callable[..., Any], ends: tuple[np.ndarray, np.ndarray], pixels: float
) -> tuple[Any, Any]:
    """OpenCV's model and inlier mask, or two Nones."""
    try:
        return fit(*ends, cv2.USAC_FAST, pixels, confidence=0.99, maxIters=100)
    except cv2.error:  # USAC asserts when every sample was degenerate
        return None, None


def occupied_cells(keyframe: Keyframe, rows: np.ndarray) -> np.ndarray:
    """A grid over the view, 1 where any of these features lies. One corner is often several features."""
    return _covered(grid_cells(keyframe.features.pixels.take(rows, axis=0), keyframe.info.size, _GRID))


@kernel()
def _covered(cells: np.ndarray) -> np.ndarray:
    covered = np.zeros((_GRID, _GRID), np.float32)
    for i in range(cells.shape[1]):
        covered[cells[1, i], cells[0, i]] = 1
    return covered


@kernel()
def grid_cells(pixels: np.ndarray, size: tuple[int, int], side: int) -> np.ndarray:
    """The column and the row of each pixel in a square grid over the image: 2 × N."""
    cells = np.empty((2, len(pixels)), np.intp)
    for axis in range(2):
        scale = np.float32(side) / np.float32(size[axis])
        for i in range(len(pixels)):
            cells[axis, i] = min(max(int(pixels[i, axis] * scale), 0), side - 1)
    return cells


@kernel(fastmath=True, error_model="numpy")
def _supported(
    points: np.ndarray,
    angles: np.ndarray,
    octaves: np.ndarray,
    other_points: np.ndarray,
    other_angles: np.ndarray,
    other_octaves: np.ndarray,
    pairs: np.ndarray,
) -> np.ndarray:
    ends = np.empty((4, len(pairs)), np.float32)
    for i in range(len(pairs)):
        for axis in range(2):
            ends[axis, i], ends[2 + axis, i] = points[pairs[i, 0], axis], other_points[pairs[i, 1], axis]
    x, y, u, v = ends[0], ends[1], ends[2], ends[3]
    near, far, slack, distortion = (
        np.float32(_NEAR),
        np.float32(_FAR),
        np.float32(_SLACK),
        np.float32(_DISTORTION),
    )
    supported = np.empty(len(pairs), np.bool_)
    for i in range(len(pairs)):
        a, b = pairs[i, 0], pairs[i, 1]
        turn = np.radians(other_angles[b] - angles[a])
        zoom = SCALE ** (float(other_octaves[b]) - float(octaves[a]))
        cosine, sine = np.float32(zoom * np.cos(turn)), np.float32(zoom * np.sin(turn))
        neighbours = 0
        for first in range(0, len(pairs), _BATCH):  # a true match needs few of them
            for j in range(np.uint64(first), np.uint64(min(first + _BATCH, len(pairs)))):
                dx, dy = x[j] - x[i], y[j] - y[i]
                ex, ey = u[j] - u[i] - (cosine * dx - sine * dy), v[j] - v[i] - (sine * dx + cosine * dy)
                distance = np.sqrt(dx * dx + dy * dy)
                allowed = slack + distortion * distance
                neighbours += (
                    (distance >= near) & (distance <= far) & (ex * ex + ey * ey <= allowed * allowed)
                )
            if neighbours >= _MIN_NEIGHBOURS:
                break
        supported[i] = neighbours >= _MIN_NEIGHBOURS
    return supported
