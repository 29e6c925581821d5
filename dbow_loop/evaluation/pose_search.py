"""Kernels that find close poses. Places are N × 3, turns N × 4 quaternions, angles in radians."""

import numpy as np

from dbow_loop.support.kernels import kernel


@kernel(nogil=True)
def _apart(places: np.ndarray, turns: np.ndarray, distance: float, angle: float, a: int, b: int) -> float:
    """At most 1 for poses that are close. It obeys the triangle inequality."""
    squares = cosine = 0.0
    for axis in range(3):
        squares += (places[a, axis] - places[b, axis]) ** 2
    for axis in range(4):
        cosine += turns[a, axis] * turns[b, axis]
    return max(np.sqrt(squares) / distance, 2 * np.arccos(min(abs(cosine), 1.0)) / angle)


@kernel(nogil=True)
def _path(places: np.ndarray, turns: np.ndarray, distance: float, angle: float) -> np.ndarray:
    path = np.zeros(len(places))
    for frame in range(1, len(places)):
        path[frame] = path[frame - 1] + _apart(places, turns, distance, angle, frame - 1, frame)
    return path


@kernel(nogil=True)
def _skip(path: np.ndarray, frame: int, way: int, apart: float) -> int:
    """Step on from `frame`. None is on the other side of 1 until the path has covered the difference."""
    stride = way
    while (
        0 <= frame + 2 * stride < len(path)
        and abs(path[frame + 2 * stride] - path[frame]) < abs(apart - 1) - 1e-3
    ):
        stride *= 2
    return frame + stride


@kernel(nogil=True)
def described_frames(places: np.ndarray, turns: np.ndarray, distance: float, angle: float) -> np.ndarray:
    """For each frame, the first frame since which the camera has stayed close to it."""
    path, first = _path(places, turns, distance, angle), np.zeros(len(places), np.int64)
    for query in range(len(places)):
        frame = query
        while frame >= 0:
            apart = _apart(places, turns, distance, angle, query, frame)
            if apart > 1:
                break
            frame = _skip(path, frame, -1, apart)
        first[query] = frame + 1
    return first


@kernel(nogil=True)
def earlier_partners(
    places: np.ndarray, turns: np.ndarray, distance: float, angle: float, old: np.ndarray
) -> np.ndarray:
    """For each frame, the closest frame of the first visit among its first `old` frames, or -1."""
    path, partners = _path(places, turns, distance, angle), np.full(len(places), -1, np.int64)
    for query in range(len(places)):
        frame, best = 0, 1 + 1e-12
        while frame < old[query]:
            apart = _apart(places, turns, distance, angle, query, frame)
            if apart < best:
                partners[query], best = frame, apart
                frame += 1
            elif partners[query] >= 0:
                break
            else:
                frame = _skip(path, frame, 1, apart)
    return partners
