"""Laying two views on each other, to see which of their texture agrees and which does not."""

import math
from functools import lru_cache
from typing import NamedTuple

import cv2
import numpy as np

from dbow_loop.features.dense import GRID, SIDE, decode_thumbnail
from dbow_loop.geometry.two_view import robust_fit
from dbow_loop.keyframe import Keyframe
from dbow_loop.support.kernels import kernel

FEWEST_MATCHES = 5
# Lengths are pixels of the overlay.
_SIDE = SIDE // 2
_CELL = 8  # a block is two cells each way
_CELLS = _SIDE // _CELL
_SEARCH = 2  # for what the warp leaves
_PLANE = 1.0  # from the main plane, for a match that lies on it
_MAX_PARALLAX = 12.0
_NEAR, _FAR = 6.0, 30.0  # within which a match bends the warp fully, and hardly
_MOST_MATCHES = 96
_DETAIL, _SHADING = 0.7, 2.5  # the band of texture that is compared
_NOISE, _TEXTURED = 0.2, 0.4  # grey levels in that band
_CHANCE, _SAME = 0.3, 0.6  # correlations of two blocks
_ZOOMED = 1.5  # ratio of areas


class Overlay(NamedTuple):
    """Shares of the view, of those blocks that both keyframes show and either has texture in."""

    agreeing: float = 0.0
    disagreeing: float = 0.0
    planar: float = 0.0  # share of the matches that lie on one plane
    plain: float = 0.0  # share of the blocks that are empty in most of their pixels


def overlay(query: Keyframe, other: Keyframe, pairs: np.ndarray) -> Overlay:
    """Warp one thumbnail onto the other by FEWEST_MATCHES or more. `agreeing` is NaN if either has none."""
    if query.jpeg is None or other.jpeg is None:
        return Overlay(math.nan)
    pairs = pairs[:: len(pairs) // _MOST_MATCHES + 1]
    fixed, moving = (
        ((each.features.pixels[rows] + 0.5) * (_SIDE / np.array(each.info.size)) - 0.5).astype(np.float32)
        for each, rows in zip((query, other), pairs.T, strict=True)
    )
    warp = _main_plane(fixed, moving)
    if warp is None:
        return Overlay()
    on_plane = np.hypot(*(cv2.perspectiveTransform(fixed[None], warp)[0] - moving).T) < _PLANE
    if moving.std(axis=0).prod() > _ZOOMED * fixed.std(axis=0).prod():  # enlarging, as shrinking would alias
        query, other, fixed, moving, warp = other, query, moving, fixed, np.linalg.pinv(warp)
    field, shared = _warp_field(warp, fixed, moving)
    dense = cv2.resize(field, None, fx=_CELL, fy=_CELL)[_CELL:-_CELL, _CELL:-_CELL]
    warped = cv2.remap(_thumbnail(other.jpeg), dense, None, cv2.INTER_LINEAR, None, cv2.BORDER_REPLICATE)
    if query.patches is not None:  # masked patches are all zeros
        visible = query.patches.any(axis=0).reshape(GRID, GRID).astype(np.uint8)
        shared &= cv2.resize(visible, (_CELLS, _CELLS), interpolation=cv2.INTER_NEAREST) != 0
    own, plain = _own_texture(query.jpeg)
    agreeing, disagreeing = _compare(*own, *_texture(warped), shared)
    return Overlay(agreeing, disagreeing, float(on_plane.mean()), plain)


def _main_plane(fixed: np.ndarray, moving: np.ndarray) -> np.ndarray | None:
    """A homography if most matches hold it, and else an affine map, which extrapolates more tamely."""
    if len(fixed) >= 12:
        plane, fitting = robust_fit(cv2.findHomography, (4 * fixed, 4 * moving), 4 * _PLANE)
        if plane is not None and fitting.mean() >= 0.6:
            return np.diag([1, 1, 4]) @ plane @ np.diag([4, 4, 1])
    affine = cv2.estimateAffine2D(fixed, moving, ransacReprojThreshold=5 * _PLANE, maxIters=50)[0]
    return None if affine is None else np.vstack([affine, (0, 0, 1)])


@lru_cache(maxsize=16)
def _thumbnail(jpeg: bytes) -> np.ndarray:
    return decode_thumbnail(jpeg)


@lru_cache(maxsize=2)
def _own_texture(jpeg: bytes) -> tuple[tuple[np.ndarray, np.ndarray], float]:
    small = cv2.resize(_thumbnail(jpeg), (_SIDE, _SIDE))
    coarse = cv2.resize(small.astype(np.float32), (32, 32), interpolation=cv2.INTER_AREA)
    return _texture(small), float(np.mean(np.abs(coarse - cv2.medianBlur(coarse, 5)) < 1))


def _texture(image: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The band, evened out so that one strong edge does not speak for its whole block; and its strength."""
    grey = image.astype(np.float32)
    band = cv2.GaussianBlur(grey, (5, 5), _DETAIL) - cv2.GaussianBlur(grey, (11, 11), _SHADING)
    strength = cv2.sqrt(cv2.GaussianBlur(band * band, (9, 9), 2))
    return band / (strength + np.float32(0.5)), strength


@kernel(nogil=True, fastmath=True, error_model="numpy")
def _warp_field(warp: np.ndarray, fixed: np.ndarray, moving: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Where each cell's centre, and a ring around them, lies in the other thumbnail; and if it is in it.

    Matches off the plane pull their surroundings with them.
    """
    count = len(fixed)
    side = _CELLS + 2
    at = np.empty((4, count + side * side))
    for i in range(at.shape[1]):
        row, column = divmod(i - count, side)
        x = fixed[i, 0] if i < count else (column - 0.5) * _CELL - 0.5
        y = fixed[i, 1] if i < count else (row - 0.5) * _CELL - 0.5
        depth = warp[2, 0] * x + warp[2, 1] * y + warp[2, 2]
        over = 1 / depth if abs(depth) > 1e-9 else 1e9
        at[0, i], at[1, i] = x, y
        for axis in range(2):
            at[2 + axis, i] = min(
                max((warp[axis, 0] * x + warp[axis, 1] * y + warp[axis, 2]) * over, -999), 999
            )
    pulls = np.empty((3, count))
    for i in range(count):
        pulls[0, i], pulls[1, i] = moving[i, 0] - at[2, i], moving[i, 1] - at[3, i]
        pulls[2, i] = pulls[0, i] ** 2 + pulls[1, i] ** 2 < _MAX_PARALLAX**2
    field, inside = np.empty((side, side, 2), np.float32), np.empty((_CELLS, _CELLS), np.bool_)
    for row in range(side):
        for column in range(side):
            k = count + row * side + column
            total, across, down = _FAR**-4, 0.0, 0.0
            for i in range(count):
                weight = (
                    pulls[2, i] / ((at[0, k] - at[0, i]) ** 2 + (at[1, k] - at[1, i]) ** 2 + _NEAR**2) ** 2
                )
                total, across, down = (
                    total + weight,
                    across + weight * pulls[0, i],
                    down + weight * pulls[1, i],
                )
            u, v = at[2, k] + across / total, at[3, k] + down / total
            field[row, column, 0], field[row, column, 1] = 2 * u + 0.5, 2 * v + 0.5
            if 0 < row <= _CELLS and 0 < column <= _CELLS:
                inside[row - 1, column - 1] = min(u, v) >= 1 and max(u, v) <= _SIDE - 2
    return field, inside


@kernel(nogil=True, fastmath=True, error_model="numpy")
def _block_sums(one: np.ndarray, other: np.ndarray, down: int, across: int, sums: np.ndarray) -> None:
    """Of the products of two images, the second one shifted: a sum for each pair of cells in a row."""
    columns = np.empty(_SIDE, np.float32)
    for cell in range(_CELLS):
        for x in range(_SIDE):
            columns[x] = 0
        inner = columns[_SEARCH:]
        for y in range(max(cell * _CELL, _SEARCH), min((cell + 1) * _CELL, _SIDE - _SEARCH)):
            a, b = one[y, _SEARCH:], other[y + down, _SEARCH + across :]
            for x in range(_SIDE - 2 * _SEARCH):
                inner[x] += a[x] * b[x]
        for block in range(_CELLS - 1):
            total = np.float32(0)
            for x in range(2 * _CELL):
                total += columns[np.uint32(block * _CELL + x)]
            sums[cell, block] = total
    for cell in range(_CELLS - 1):
        for block in range(_CELLS - 1):
            sums[cell, block] += sums[cell + 1, block]


@kernel(nogil=True, fastmath=True, error_model="numpy")
def _compare(
    one: np.ndarray, strength: np.ndarray, other: np.ndarray, other_strength: np.ndarray, shared: np.ndarray
) -> tuple[float, float]:
    sums = np.zeros((6, _CELLS, _CELLS - 1), np.float32)
    best, products = sums[4], sums[5]
    for i, image in enumerate((one, other, strength, other_strength)):
        _block_sums(image, image, np.int64(0), np.int64(0), sums[i])
    for down in range(-_SEARCH, _SEARCH + 1):
        for across in range(-_SEARCH, _SEARCH + 1):
            _block_sums(one, other, down, across, products)
            for y in range(_CELLS - 1):
                for x in range(_CELLS - 1):
                    best[y, x] = max(best[y, x], products[y, x])
    agreeing = textured = 0.0
    for y in range(_CELLS - 1):
        for x in range(_CELLS - 1):
            if shared[y, x] and shared[y, x + 1] and shared[y + 1, x] and shared[y + 1, x + 1]:
                level = np.sqrt(max(sums[2, y, x], sums[3, y, x])) / (2 * _CELL)
                weight = min(max((level - _NOISE) / (_TEXTURED - _NOISE), 0), 1)
                correlation = best[y, x] / np.sqrt(sums[0, y, x] * sums[1, y, x] + 1e-6)
                textured += weight
                agreeing += weight * min(max((correlation - _CHANCE) / (_SAME - _CHANCE), 0), 1)
    return agreeing / (_CELLS - 1) ** 2, (textured - agreeing) / (_CELLS - 1) ** 2
