"""Which matches could come from two views of one rigid scene."""

from collections.abc import Callable
from typing import Any

import cv2
import numpy as np
from numba import njit

from dbow_loop.database.keyframe import Keyframe
from dbow_loop.features.orb import SCALE

# Lengths are in an image of area 1, where a pixel of 640×480 is 0.0018.
_NEAR, _FAR = 0.025, 0.25  # nearer features are one corner found on several levels
_SLACK, _DISTORTION = 0.005, 0.3
_MIN_NEIGHBOURS = 2
_EPIPOLAR_PIXELS, _PIXELS = 2.5, 554
_PLANE_PIXELS = 4.0
_GRID = 32


def locally_consistent(query: Keyframe, other: Keyframe, pairs: np.ndarray) -> np.ndarray:
    """The pairs whose neighbours lie where their own turn and change of scale predict.

    Chance matches hardly ever pass this, whereas a fitted epipolar geometry always finds a dozen.
    """
    a, b = query.features, other.features
    return pairs[_supported(query.points, a.angles, a.octaves, other.points, b.angles, b.octaves, pairs)]


def epipolar_inliers(query: Keyframe, other: Keyframe, pairs: np.ndarray) -> np.ndarray:
    """The pairs, of at least eight, that fit one fundamental matrix."""
    fitting = _fitting(cv2.findFundamentalMat, query, other, pairs, _EPIPOLAR_PIXELS, default=False)
    if not fitting.any():
        # With no parallax at all there is no epipolar geometry, but there is a homography.
        fitting = _fitting(cv2.findHomography, query, other, pairs, _EPIPOLAR_PIXELS, default=False)
    return pairs[fitting]


def on_one_plane(query: Keyframe, other: Keyframe, pairs: np.ndarray) -> np.ndarray:
    """Which pairs the scene's main plane explains."""
    return _fitting(cv2.findHomography, query, other, pairs, _PLANE_PIXELS, default=True)


def _fitting(
    fit: Callable[..., Any], query: Keyframe, other: Keyframe, pairs: np.ndarray, pixels: float, default: bool
) -> np.ndarray:
    """Which pairs fit the best model; all `default` if there is none."""
    points = query.points[pairs[:, 0]] * _PIXELS, other.points[pairs[:, 1]] * _PIXELS
    try:
        model, fitting = fit(*points, cv2.USAC_FAST, pixels, confidence=0.99, maxIters=100)
    except cv2.error:  # USAC asserts when every sample was degenerate
        model = None
    return np.full(len(pairs), default) if model is None else fitting.ravel() != 0


def spots(keyframe: Keyframe, rows: np.ndarray) -> np.ndarray:
    """A grid over the view, 1 where any of these features lies. One corner is often several features."""
    columns, lines = grid_cells(keyframe.features.pixels[rows], keyframe.info.size, _GRID)
    covered = np.zeros((_GRID, _GRID), np.float32)
    covered[lines, columns] = 1
    return covered


def grid_cells(pixels: np.ndarray, size: tuple[int, int], side: int) -> np.ndarray:
    """The column and the row of each pixel in a square grid over the image: 2 × N."""
    return np.clip((pixels * (side / np.array(size, np.float32))).astype(np.intp), 0, side - 1).T


@njit(cache=True, nogil=True, fastmath=True)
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
        for j in range(len(pairs)):
            dx, dy = x[j] - x[i], y[j] - y[i]
            ex, ey = u[j] - u[i] - (cosine * dx - sine * dy), v[j] - v[i] - (sine * dx + cosine * dy)
            distance = np.sqrt(dx * dx + dy * dy)
            allowed = slack + distortion * distance
            neighbours += (distance >= near) & (distance <= far) & (ex * ex + ey * ey <= allowed * allowed)
        supported[i] = neighbours >= _MIN_NEIGHBOURS
    return supported
