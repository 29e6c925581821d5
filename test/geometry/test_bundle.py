"""The kernels of bundle adjustment, against plain NumPy."""

import numpy as np
import pytest

from dbow_loop.geometry.bundle import FINAL_SOFTNESS, Neighbour, adjust, covariances_without
from dbow_loop.geometry.bundle_kernels import BEHIND, add_prior, eliminate_points, take_step
from dbow_loop.geometry.observations import Observations
from dbow_loop.support import rigid


@pytest.mark.parametrize("views", [2, 4])
def test_elimination_equals_the_schur_complement_of_numerical_derivatives(views):
    random, count, size = np.random.default_rng(views), 11, 6 * (views - 1)
    poses = np.array([np.eye(4), *map(rigid.from_motion, random.normal(0, 0.1, (views - 1, 6)))])
    points, measured = random.uniform(0.1, 0.5, (count, 3)), random.uniform(0.1, 0.5, (views, count, 3))
    whitening = random.normal(0, 10, (views, count, 3, 3))
    whitening[1, 0] = 0

    def residuals(step):
        motions, moved = np.append(np.zeros(6), step[-size:]), points + step[:-size].reshape(-1, 3)
        placed = poses @ np.array([*map(rigid.from_motion, motions.reshape(-1, 6))])
        x, y, z, w = (np.linalg.inv(placed) @ np.insert(moved, 2, 1, axis=1).T).transpose(1, 0, 2)
        return np.einsum("vnij,vnj->vni", whitening, np.stack([x / z, y / z, w / z], axis=2) - measured)

    start = residuals(np.zeros(3 * count + size))
    columns = [(residuals(step) - residuals(-step)) / 2e-6 for step in 1e-6 * np.eye(3 * count + size)]
    squares, split = (start**2).sum(axis=2), 3 * count
    rows = (np.array([*columns, start]) / np.sqrt(1 + squares / 9)[..., None]).reshape(len(columns) + 1, -1)
    whole = rows @ rows.T
    expected = np.linalg.solve(whole[:split, :split] + 1e-3 * np.eye(split), whole[:split, split:])
    reduced, gains, errors = eliminate_points(poses, points, measured, whitening, 9.0)
    assert np.allclose(errors, squares.T)
    assert np.allclose(gains.T.reshape(split, -1), expected, atol=1e-6)
    assert np.allclose(reduced, whole[split:, split:] - whole[split:, :split] @ expected, atol=1e-5)

    points[0] = np.nan
    reduced, _, errors = eliminate_points(poses, points, measured, whitening, 9.0)
    assert np.isfinite(reduced).all()
    assert errors[0, :2].tolist() == [BEHIND, 0]


@pytest.mark.parametrize("size", [0, 1e-9, 0.01, 1])
def test_a_prior_pulls_towards_its_mean(size):
    random = np.random.default_rng(0)
    for _ in range(20):
        mean, off = rigid.from_motion(random.normal(size=6)), random.uniform(-size, size, 6)
        information, reduced = np.cov(random.normal(size=(6, 20))), np.zeros((13, 13))
        error = add_prior(reduced, 6, mean, information, mean @ rigid.from_motion(off))
        assert error == pytest.approx(off @ information @ off)
        assert np.allclose(reduced[6:12, 6:], np.column_stack([information, information @ off]))
        assert not reduced[:6].any()


@pytest.mark.parametrize("neighbours", [1, 2, 3])
def test_a_step_solves_its_system(neighbours):
    random, size = np.random.default_rng(neighbours), 6 * neighbours + 1
    reduced, gains = np.cov(random.normal(size=(size, 50))), random.normal(size=(size, 3, 5))
    poses = np.array([rigid.from_motion(motion) for motion in random.normal(size=(neighbours + 1, 6))])
    moved, points = poses.copy(), np.zeros((5, 3))
    step = -np.linalg.solve(reduced[:-1, :-1], reduced[:-1, -1])
    assert take_step(reduced, gains, moved, points) == pytest.approx(-step @ reduced[:-1, -1])
    assert np.allclose(points, -gains.T @ np.append(step, 1))
    assert np.allclose([*map(rigid.between, poses, moved)], [np.zeros(6), *step.reshape(-1, 6)])
    assert not np.isfinite(take_step(np.zeros_like(reduced), gains, moved, points))


def test_exact_views_give_the_exact_pose_and_a_group_can_be_left_out():
    truth = rigid.from_motion(np.array([0.4, -0.1, 0.2, 0.05, -0.1, 0.02]))
    points = np.random.default_rng(0).uniform([-2, -2, 3], [2, 2, 6], (60, 3))
    anchor, other = (
        Observations(
            np.column_stack([p[:, :2], np.ones(60)]) / p[:, 2:], np.tile(500 * np.eye(3), (60, 1, 1))
        )
        for p in (points, (points - truth[:3, 3]) @ truth[:3, :3])
    )

    def bundle_of(rows):
        view = Neighbour(other.take(rows), truth @ rigid.from_motion(np.full(6, 0.01)))
        return adjust(anchor.take(rows), [view], anchor.measured[rows], FINAL_SOFTNESS)

    whole, groups = bundle_of(np.arange(60)), np.arange(60) % 3
    assert np.allclose(whole.poses[0], truth, atol=1e-6)
    for group, covariance in enumerate(covariances_without(whole, anchor, [Neighbour(other, truth)], groups)):
        rest = bundle_of(np.flatnonzero(groups != group))
        assert np.allclose(covariance, rest.covariance, rtol=0.01, atol=1e-10)
