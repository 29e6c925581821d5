"""Rigid transforms as 4×4 matrices. A small motion is six numbers: translation, then rotation vector."""

import math
from collections.abc import Sequence

import cv2
import numpy as np

LARGEST = 1e12  # beyond any real number of a sensor, and far from overflowing
_TOLERANCE = 0.02  # forgives numbers that were typed with two decimals


def compose(rotation: np.ndarray, translation: np.ndarray) -> np.ndarray:
    transform = np.eye(4)
    transform[:3, :3], transform[:3, 3] = rotation, np.ravel(translation)
    return transform


def inverse(transform: np.ndarray) -> np.ndarray:
    rotation = transform[:3, :3].T
    return compose(rotation, -rotation @ transform[:3, 3])


def from_motion(motion: np.ndarray) -> np.ndarray:
    return compose(cv2.Rodrigues(np.array(motion[3:], float))[0], motion[:3])


def to_motion(transform: np.ndarray) -> np.ndarray:
    # Through the quaternion, because cv2.Rodrigues rounds small angles to zero.
    *shift, x, y, z, w = to_values(transform).tolist()
    sine = math.hypot(x, y, z)
    scale = 2 * math.atan2(sine, w) / sine if sine else 2
    return np.array([*shift, scale * x, scale * y, scale * z])


def between(start: np.ndarray, end: np.ndarray) -> np.ndarray:
    """The motion from one pose to another, in the frame of the first."""
    return to_motion(inverse(start) @ end)


def lengths(motion: np.ndarray) -> np.ndarray:
    """How far a motion goes and how far it turns: metres and radians."""
    return np.linalg.norm(motion.reshape(2, 3), axis=1)


def deviations(covariance: np.ndarray) -> np.ndarray:
    """The root mean square `lengths` of a small motion with each given covariance; NaN if it is none."""
    variances = covariance.diagonal(0, -2, -1).reshape(*covariance.shape[:-2], 2, 3).sum(axis=-1)
    return np.sqrt(np.where(variances > 0, variances, np.nan))


def interpolate(start: np.ndarray, end: np.ndarray, share: float) -> np.ndarray:
    return start @ from_motion(share * between(start, end))


def from_values(values: Sequence[float] | np.ndarray) -> np.ndarray | None:
    """Read x y z qx qy qz qw; None unless they are finite and the quaternion has length 1."""
    numbers = np.array(values, float).tolist()
    length = math.hypot(*numbers[3:])
    if not all(abs(number) < LARGEST for number in numbers) or abs(length - 1) > _TOLERANCE:
        return None
    x, y, z, w = (number / length for number in numbers[3:])
    return np.array(
        [
            [1 - 2 * (y * y + z * z), 2 * (x * y - z * w), 2 * (x * z + y * w), numbers[0]],
            [2 * (x * y + z * w), 1 - 2 * (x * x + z * z), 2 * (y * z - x * w), numbers[1]],
            [2 * (x * z - y * w), 2 * (y * z + x * w), 1 - 2 * (x * x + y * y), numbers[2]],
            [0, 0, 0, 1],
        ]
    )


def to_values(transform: np.ndarray) -> np.ndarray:
    """Return x y z qx qy qz qw, with qw ≥ 0. What is NaN stays NaN."""
    # In plain floats, which for nine numbers are several times quicker than NumPy.
    (a, b, c, x), (d, e, f, y), (g, h, i, z) = transform[:3].tolist()
    products = (  # four times the quaternion's outer product with itself
        (1 + a - e - i, b + d, c + g, h - f),
        (b + d, 1 - a + e - i, f + h, c - g),
        (c + g, f + h, 1 - a - e + i, d - b),
        (h - f, c - g, d - b, 1 + a + e + i),
    )
    row = products[max(range(4), key=lambda k: products[k][k])]
    length = math.copysign(math.hypot(*row), row[3])
    return np.array([x, y, z, *(value / length for value in row)])


def checked(matrix: object) -> np.ndarray | None:
    """Return a 4×4 or 3×4 matrix as an exactly rigid transform; None if it is far from one."""
    array = np.asarray(matrix)
    if array.shape not in ((3, 4), (4, 4)) or array.dtype.kind not in "fiu":
        return None
    if not (np.abs(array) < LARGEST).all():
        return None
    left, scales, right = np.linalg.svd(array[:3, :3].astype(float))
    transform = compose(left @ right, array[:3, 3])
    error = max(np.abs(scales - 1).max(), np.abs(array[3:] - transform[3:]).sum())
    return transform if error <= _TOLERANCE and np.linalg.det(transform) > 0 else None


def adjoint(transform: np.ndarray) -> np.ndarray:
    """The 6×6 matrix that carries a small motion from the transform's right side to its left."""
    result = np.zeros((6, 6))
    result[:3, :3] = result[3:, 3:] = transform[:3, :3]
    result[:3, 3:] = skew(transform[:3, 3]) @ transform[:3, :3]
    return result


def skew(vectors: np.ndarray) -> np.ndarray:
    """The matrix of the cross product with a vector, or with each row."""
    result = np.zeros((*vectors.shape, 3))
    result[..., [2, 0, 1], [1, 2, 0]] = vectors
    result[..., [1, 2, 0], [2, 0, 1]] = -vectors
    return result
