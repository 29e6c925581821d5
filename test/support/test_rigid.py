"""Conversions of rotations, against SciPy's."""

import numpy as np
import pytest
from scipy.spatial.transform import Rotation

from dbow_loop.support import rigid


@pytest.mark.parametrize("angle", [0, 1e-200, 1e-9, 1e-4, 1, 3, np.pi - 1e-7, np.pi + 1e-7, 5])
def test_conversions_are_scipys(angle):
    random = np.random.default_rng(0)
    for axis in (*np.eye(3), *-np.eye(3), *random.normal(size=(20, 3))):
        shift, turn = random.normal(size=3), angle * axis / np.linalg.norm(axis)
        rotation = Rotation.from_rotvec(turn)
        transform, quaternion = rigid.compose(rotation.as_matrix(), shift), rotation.as_quat()
        values = np.append(shift, quaternion * np.sign(quaternion[3]))
        np.testing.assert_allclose(rigid.from_motion(np.append(shift, turn)), transform, atol=1e-14)
        np.testing.assert_allclose(rigid.to_motion(transform), [*shift, *rotation.as_rotvec()], rtol=1e-12)
        np.testing.assert_allclose(rigid.to_values(transform), values, atol=1e-14)
        np.testing.assert_allclose(rigid.from_values([*shift, *-1.01 * quaternion]), transform, atol=1e-14)


@pytest.mark.parametrize("broken", [np.nan, np.inf])
def test_an_unknown_rotation_leaves_the_translation(broken):
    transform = rigid.compose(np.diag([1, broken, 1]), np.ones(3))
    np.testing.assert_array_equal(rigid.to_motion(transform), [1] * 3 + [np.nan] * 3)
    np.testing.assert_array_equal(rigid.to_values(transform), [1] * 3 + [np.nan] * 4)
