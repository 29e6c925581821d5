"""Rigid transforms as 4×4 matrices. A small motion is six numbers: translation, then rotation vector."""

import math
from collections.abc import Sequence

import numpy as np
from scipy.spatial.transform import Rotation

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
    if not np.isfinite(motion).all():
        return np.full((4, 4), np.nan)
    return compose(Rotation.from_rotvec(np.array(motion[3:], float)).as_matrix(), motion[:3])


def to_motion(transform: np.ndarray) -> np.ndarray:
    rotation = _rotation(transform)
    return np.append(transform[:3, 3], np.full(3, np.nan) if rotation is None else rotation.as_rotvec())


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
    return compose(Rotation.from_quat(numbers[3:]).as_matrix(), np.array(numbers[:3]))


def to_values(transform: np.ndarray) -> np.ndarray:
    """Return x y z qx qy qz qw, with qw ≥ 0. What is NaN stays NaN."""
    rotation = _rotation(transform)
    quaternion = np.full(4, np.nan) if rotation is None else rotation.as_quat()
    return np.append(transform[:3, 3], quaternion * math.copysign(1, quaternion[3]))


def _rotation(transform: np.ndarray) -> Rotation | None:
    matrix = np.array(transform[:3, :3], float)  # older SciPy takes no read-only array
    return Rotation.from_matrix(matrix) if np.isfinite(matrix).all() else None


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


def alignment(points: np.ndarray, targets: np.ndarray) -> np.ndarray:
    """The rigid transform that lays rows of points on their targets with the least squares."""
    centre, target = points.mean(axis=0), targets.mean(axis=0)
    left, _, right = np.linalg.svd((targets - target).T @ (points - centre))
    left[:, 2] *= np.linalg.det(left @ right)
    return compose(left @ right, target - left @ right @ centre)
