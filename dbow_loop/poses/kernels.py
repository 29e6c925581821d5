"""The inner loop of bundle adjustment."""

import numpy as np
from numba import njit

BEHIND = 1e4  # the squared error of a point that is behind a camera


@njit(cache=True, nogil=True, error_model="numpy")
def eliminate_points(
    poses: np.ndarray, points: np.ndarray, measured: np.ndarray, whitening: np.ndarray, softness: float
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Linearise, and solve each point in terms of the motions of all views but the first.

    A point is (x / z, y / z, 1 / z) in the first view, and so is a measurement in its own. With
    m = (motions, 1), the cost is mᵀ · reduced · m and a point's best step is −gains · m. Also returns each
    point's squared error in each view. Errors above `softness` weigh less and less (Cauchy).
    """
    views, count = measured.shape[:2]
    size = 6 * (views - 1) + 1
    reduced, gains, errors = np.zeros((size, size)), np.zeros((count, 3, size)), np.zeros((count, views))
    own, mixed, solve = np.empty((3, 3)), np.empty((3, size)), np.empty((3, 3))
    raw, rows = np.empty((3, 10)), np.empty((3, 10))  # by the point, by the motion, and the residual
    p = np.empty(3)
    for n in range(count):
        own[:], mixed[:] = 0.0, 0.0
        inverse = points[n, 2]
        for v in range(views):
            if whitening[v, n, 0, 0] == 0:
                continue
            pose = poses[v]
            for i in range(3):  # the point in this view, times `inverse`, and its derivatives
                raw[i, 0], raw[i, 1] = pose[0, i], pose[1, i]
                raw[i, 2] = -(pose[0, i] * pose[0, 3] + pose[1, i] * pose[1, 3] + pose[2, i] * pose[2, 3])
                p[i] = raw[i, 0] * points[n, 0] + raw[i, 1] * points[n, 1] + pose[2, i] + raw[i, 2] * inverse
                for j in range(3):
                    raw[i, 3 + j] = -inverse if i == j else 0.0
            if not p[2] > 1e-3:
                errors[n, v] = BEHIND
                continue
            for i in range(3):
                j, k = (i + 1) % 3, (i + 2) % 3
                raw[i, 6 + i], raw[i, 6 + j], raw[i, 6 + k] = 0.0, -p[k], p[j]
            for i in range(3):  # projected; the last row is overwritten last
                value = (p[i] if i < 2 else inverse) / p[2]
                for j in range(9):
                    direct = raw[i, j] if i < 2 else (1.0 if j == 2 else 0.0)
                    raw[i, j] = (direct - value * raw[2, j]) / p[2]
                raw[i, 9] = value - measured[v, n, i]
            scale = whitening[v, n]
            for i in range(3):
                for j in range(10):
                    rows[i, j] = scale[i, 0] * raw[0, j] + scale[i, 1] * raw[1, j] + scale[i, 2] * raw[2, j]
                errors[n, v] += rows[i, 9] ** 2
            weight = 1 / (1 + errors[n, v] / softness)
            for a in range(10):
                for b in range(10):
                    if v == 0 and (3 <= a < 9 or 3 <= b < 9):
                        continue
                    term = weight * (
                        rows[0, a] * rows[0, b] + rows[1, a] * rows[1, b] + rows[2, a] * rows[2, b]
                    )
                    column = size - 1 if b == 9 else 6 * v + b - 9
                    if a < 3 and b < 3:
                        own[a, b] += term
                    elif a < 3:
                        mixed[a, column] += term
                    elif b >= 3:
                        reduced[size - 1 if a == 9 else 6 * v + a - 9, column] += term
        for i in range(3):
            own[i, i] += 1e-3  # a point without parallax or depth still has an answer
        for i in range(3):
            for j in range(3):
                a, b, c, d = (i + 1) % 3, (i + 2) % 3, (j + 1) % 3, (j + 2) % 3
                solve[i, j] = own[a, c] * own[b, d] - own[a, d] * own[b, c]
        determinant = own[0, 0] * solve[0, 0] + own[0, 1] * solve[0, 1] + own[0, 2] * solve[0, 2]
        for i in range(3):
            for b in range(size):
                total = solve[i, 0] * mixed[0, b] + solve[i, 1] * mixed[1, b] + solve[i, 2] * mixed[2, b]
                gains[n, i, b] = total / determinant
            for a in range(size):
                for b in range(size):
                    reduced[a, b] -= mixed[i, a] * gains[n, i, b]
    return reduced, gains, errors
