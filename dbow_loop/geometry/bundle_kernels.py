"""The inner loops of bundle adjustment."""

import math

import numpy as np

from dbow_loop.support.kernels import kernel

BEHIND = 1e4  # the squared error of a point that is behind a camera


@kernel(nogil=True, error_model="numpy")
def eliminate_points(
    poses: np.ndarray, points: np.ndarray, measured: np.ndarray, whitening: np.ndarray, softness: float
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Linearise, and solve each point in terms of the motions of all views but the first.

    A point is (x / z, y / z, 1 / z) in the first view, and so is a measurement in its own. With
    m = (motions, 1), the cost is mᵀ · reduced · m and a point's best step is −m · gains. Also returns each
    point's squared error in each view. Errors above `softness` weigh less and less (Cauchy).
    """
    views, count = measured.shape[:2]
    size = 6 * (views - 1) + 1
    # The points are the last axis of these, so that every loop over them vectorises.
    own, mixed, gains = np.zeros((3, 3, count)), np.zeros((size, 3, count)), np.zeros((size, 3, count))
    rows, solve = np.zeros((10, 3, count)), np.zeros((3, 3, count))
    reduced, errors = np.zeros((size, size)), np.zeros((count, views))
    for v in range(views):
        linearise(poses, points, measured, whitening, softness, v, rows, errors)
        for a in range(3):
            _add_products(own[a], rows, rows[a])
        for a in range(3 if v else 9, 10):  # the first view does not move
            row = size - 1 if a == 9 else 6 * v + a - 9
            _add_products(mixed[row], rows, rows[a])
            for b in range(a, 10):
                reduced[row, size - 1 if b == 9 else row + b - a] += _dot(rows[a], rows[b])
    _invert(own, solve)
    for a in range(size):
        _add_products(gains[a], solve, mixed[a])
        for b in range(a + 1):
            reduced[a, b] = reduced[b, a] = reduced[b, a] - _dot(gains[a], mixed[b])
    return reduced, gains, errors


@kernel(nogil=True, error_model="numpy")
def linearise(
    poses: np.ndarray,
    points: np.ndarray,
    measured: np.ndarray,
    whitening: np.ndarray,
    softness: float,
    v: int,
    rows: np.ndarray,
    errors: np.ndarray,
) -> None:
    """Fill in view v's errors, and its weighted residuals: by the point (3), by the motion (6), and as is."""
    ax, ay, az, tx = poses[v, 0, 0], poses[v, 0, 1], poses[v, 0, 2], poses[v, 0, 3]
    bx, by, bz, ty = poses[v, 1, 0], poses[v, 1, 1], poses[v, 1, 2], poses[v, 1, 3]
    cx, cy, cz, tz = poses[v, 2, 0], poses[v, 2, 1], poses[v, 2, 2], poses[v, 2, 3]
    # In this view, (ax, ay, az), (bx, …) and (cx, …) are the first view's axes, and (ox, …) is its origin.
    ox, oy, oz = -ax * tx - bx * ty - cx * tz, -ay * tx - by * ty - cy * tz, -az * tx - bz * ty - cz * tz
    for n in range(len(points)):
        a, b, inverse = points[n, 0], points[n, 1], points[n, 2]
        x = a * ax + b * bx + cx + inverse * ox  # the point in this view, times `inverse`
        y = a * ay + b * by + cy + inverse * oy
        z = a * az + b * bz + cz + inverse * oz
        seen = whitening[v, n, 0, 0] != 0
        if not (seen and z > 1e-3):
            errors[n, v] = BEHIND if seen else 0.0
            for j in range(10):
                rows[j, 0, n] = rows[j, 1, n] = rows[j, 2, n] = 0.0
            continue
        over, error = 1 / z, 0.0
        p, q, r = x * over, y * over, inverse * over
        dp, dq, dr = p - measured[v, n, 0], q - measured[v, n, 1], r - measured[v, n, 2]
        for i in range(3):
            residual = whitening[v, n, i, 0] * dp + whitening[v, n, i, 1] * dq + whitening[v, n, i, 2] * dr
            rows[9, i, n] = residual
            error += residual * residual
        errors[n, v], root = error, 1 / math.sqrt(1 + error / softness)
        scale = root * over
        for i in range(3):
            gx, gy, direct = whitening[v, n, i, 0], whitening[v, n, i, 1], whitening[v, n, i, 2]
            gx, gy, direct = scale * gx, scale * gy, scale * direct
            gz = -gx * p - gy * q - direct * r  # (gx, gy, gz) is the residual's gradient in (x, y, z)
            rows[0, i, n], rows[1, i, n] = gx * ax + gy * ay + gz * az, gx * bx + gy * by + gz * bz
            rows[2, i, n] = gx * ox + gy * oy + gz * oz + direct
            rows[3, i, n], rows[4, i, n], rows[5, i, n] = -inverse * gx, -inverse * gy, -inverse * gz
            rows[6, i, n], rows[7, i, n], rows[8, i, n] = gy * z - gz * y, gz * x - gx * z, gx * y - gy * x
            rows[9, i, n] *= root


@kernel(nogil=True)
def _add_products(sums: np.ndarray, matrices: np.ndarray, vectors: np.ndarray) -> None:
    """For each point, add its vector times the first three rows of its matrix."""
    for i in range(3):
        for n in range(sums.shape[1]):
            total = matrices[i, 0, n] * vectors[0, n] + matrices[i, 1, n] * vectors[1, n]
            sums[i, n] += total + matrices[i, 2, n] * vectors[2, n]


@kernel(nogil=True, fastmath={"reassoc", "contract"})
def _dot(one: np.ndarray, other: np.ndarray) -> float:
    total = 0.0
    for n in range(one.shape[1]):
        total += one[0, n] * other[0, n] + one[1, n] * other[1, n] + one[2, n] * other[2, n]
    return total


@kernel(nogil=True, error_model="numpy")
def _invert(own: np.ndarray, out: np.ndarray) -> None:
    """Each point's symmetric matrix, damped so that one without parallax or depth still has an answer."""
    for n in range(own.shape[2]):
        a, b, c = own[0, 0, n] + 1e-3, own[1, 1, n] + 1e-3, own[2, 2, n] + 1e-3
        d, e, f = own[0, 1, n], own[0, 2, n], own[1, 2, n]
        x, y, z = b * c - f * f, e * f - d * c, d * f - e * b
        over = 1 / (a * x + d * y + e * z)
        out[0, 0, n], out[1, 1, n], out[2, 2, n] = x * over, (a * c - e * e) * over, (a * b - d * d) * over
        out[0, 1, n] = out[1, 0, n] = y * over
        out[0, 2, n] = out[2, 0, n] = z * over
        out[1, 2, n] = out[2, 1, n] = (d * e - a * f) * over


@kernel(nogil=True, error_model="numpy")
def along_rays(
    poses: np.ndarray, measured: np.ndarray, whitening: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """The points on the first view's rays that suit the others best, and the deviation of their 1 / z."""
    points, noise = measured[0].copy(), np.empty(measured.shape[1])
    for n in range(len(points)):
        a, b, weight = points[n, 0], points[n, 1], whitening[0, n, 2, 2] ** 2 + 1e-9
        total = weight * points[n, 2]
        for v in range(1, len(poses)):
            sureness, ahead, offset = whitening[v, n, 0, 0] ** 2 / 2, 0.0, 0.0
            for i in range(2, -1, -1):
                ray = a * poses[v, 0, i] + b * poses[v, 1, i] + poses[v, 2, i]
                origin = -poses[v, 0, 3] * poses[v, 0, i] - poses[v, 1, 3] * poses[v, 1, i]
                origin -= poses[v, 2, 3] * poses[v, 2, i]
                if i == 2:
                    ahead, offset = ray, origin
                else:  # seen at `ray + origin / z`, which is linear in 1 / z once multiplied out
                    slope, gap = origin - measured[v, n, i] * offset, measured[v, n, i] * ahead - ray
                    weight += sureness * slope * slope
                    total += sureness * slope * gap
        points[n, 2], noise[n] = total / weight, 1 / math.sqrt(weight)
    return points, noise


@kernel(nogil=True, error_model="numpy")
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


@kernel(nogil=True, error_model="numpy")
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
    for b in range(last + 1):
        for n in range(len(points)):
            for i in range(3):
                points[n, i] -= gains[b, i, n] * step[b]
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
