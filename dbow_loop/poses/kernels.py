"""The inner loops of bundle adjustment."""

import math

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
    last = np.uint64(size - 1)  # unsigned, which spares each access the check for a negative index
    reduced, gains, errors = np.zeros((size, size)), np.zeros((count, 3, size)), np.zeros((count, views))
    own, mixed, solve = np.empty((3, 3)), np.empty((3, size)), np.empty((3, 3))
    raw, rows = np.empty((3, 10)), np.empty((3, 10))  # by the point, by the motion, and the residual
    p, block = np.empty(3), np.empty((10, 10))
    for n in range(count):
        own.fill(0.0)
        mixed.fill(0.0)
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
                x, y, z = weight * rows[0, a], weight * rows[1, a], weight * rows[2, a]
                for b in range(10):
                    block[a, b] = x * rows[0, b] + y * rows[1, b] + z * rows[2, b]
            reduced[last, last] += block[9, 9]
            for a in range(3):
                mixed[a, last] += block[a, 9]
                for b in range(3):
                    own[a, b] += block[a, b]
            if v:
                first = np.uint64(6 * (v - 1))
                for a in range(6):
                    row = first + np.uint64(a)
                    reduced[row, last] += block[3 + a, 9]
                    reduced[last, row] += block[3 + a, 9]
                    for b in range(3):
                        mixed[b, row] += block[b, 3 + a]
                    for b in range(6):
                        reduced[row, first + np.uint64(b)] += block[3 + a, 3 + b]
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
            x, y, z = mixed[0, a], mixed[1, a], mixed[2, a]
            for b in range(size):
                reduced[a, b] -= x * gains[n, 0, b] + y * gains[n, 1, b] + z * gains[n, 2, b]
    return reduced, gains, errors


@njit(cache=True, nogil=True, error_model="numpy")
def add_prior(
    reduced: np.ndarray, first: int, mean: np.ndarray, information: np.ndarray, pose: np.ndarray
) -> float:
    """Add a prior on the pose whose motion starts at row `first`, and return the prior's squared error."""
    relative, off = np.zeros((3, 3)), np.zeros(6)  # as `rigid.between(mean, pose)`
    for i in range(3):
        for k in range(3):
            off[i] += mean[k, i] * (pose[k, 3] - mean[k, 3])
            for j in range(3):
                relative[i, j] += mean[k, i] * pose[k, j]
    for i in range(3):
        off[3 + i] = relative[(i + 2) % 3, (i + 1) % 3] - relative[(i + 1) % 3, (i + 2) % 3]
    sine = max(math.sqrt(off[3] ** 2 + off[4] ** 2 + off[5] ** 2), 1e-30)  # twice, as is the cosine
    angle = math.atan2(sine, relative[0, 0] + relative[1, 1] + relative[2, 2] - 1)
    for i in range(3, 6):
        off[i] *= angle / sine
    error = 0.0
    for a in range(6):
        for b in range(6):
            reduced[first + a, first + b] += information[a, b]
            reduced[first + a, -1] += information[a, b] * off[b]
            error += off[a] * information[a, b] * off[b]
    return error


@njit(cache=True, nogil=True, error_model="numpy")
def take_step(reduced: np.ndarray, gains: np.ndarray, poses: np.ndarray, points: np.ndarray) -> float:
    """Move poses and points to the least cost, in place. Returns the cost's fall: not finite if singular."""
    last = len(reduced) - 1
    system, step, fall = reduced.copy(), np.ones(last + 1), 0.0
    for pivot in range(last):  # the matrix is positive definite, so the pivots may come in order
        for a in range(pivot + 1, last):
            factor = system[a, pivot] / system[pivot, pivot]
            for b in range(pivot, last + 1):
                system[a, b] -= factor * system[pivot, b]
    for a in range(last - 1, -1, -1):
        total = 0.0
        for b in range(a + 1, last + 1):
            total += system[a, b] * step[b]
        step[a] = -total / system[a, a]
        fall -= step[a] * reduced[a, last]
    for n in range(len(points)):
        for i in range(3):
            for b in range(last + 1):
                points[n, i] -= gains[n, i, b] * step[b]
    for v in range(1, len(poses)):  # as `pose @ rigid.from_motion(motion)`, by Rodrigues' formula
        at = 6 * (v - 1)
        x, y, z = step[at + 3], step[at + 4], step[at + 5]
        angle = max(math.sqrt(x * x + y * y + z * z), 1e-30)
        x, y, z, sine, cosine = x / angle, y / angle, z / angle, math.sin(angle), math.cos(angle)
        for i in range(3):
            p, q, r = poses[v, i, 0], poses[v, i, 1], poses[v, i, 2]
            poses[v, i, 3] += p * step[at] + q * step[at + 1] + r * step[at + 2]
            along = (p * x + q * y + r * z) * (1 - cosine)
            poses[v, i, 0] = p * cosine + (q * z - r * y) * sine + along * x
            poses[v, i, 1] = q * cosine + (r * x - p * z) * sine + along * y
            poses[v, i, 2] = r * cosine + (p * y - q * x) * sine + along * z
    return fall
