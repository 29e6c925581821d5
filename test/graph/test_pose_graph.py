"""The pose graph on made-up drives, whose true poses and false loops are known."""

from dataclasses import replace

import numpy as np
import pytest

pytest.importorskip("gtsam")

from benchmarks.city import drive
from dbow_loop.graph.odometry import DeadReckoning, Reading, flatten
from dbow_loop.graph.pose_graph import PoseGraph
from dbow_loop.sensors import Mileage
from dbow_loop.support import rigid


def fed(made, sessions=1):
    """The graph after the last keyframe, with no last solution."""
    graph = PoseGraph()
    for key, session, step, loops in made.keyframes(sessions):
        graph.add_keyframe(key, session, key, step)
        graph.update(loops)
    return graph


def second_pass(count=150, length=60):
    """A drive whose second session repeats the first one's way, with no loops yet."""
    made = drive(count, 9, 1, most_loops=0)
    truth, odometry = (np.concatenate([poses[:length]] * 2) for poses in (made.truth, made.odometry))
    return replace(made, truth=truth, odometry=odometry)


@pytest.mark.parametrize(
    ("seed", "sessions", "drift", "incrementally"),
    [(1, 1, 0.01, True), (2, 3, 0.05, True), (3, 2, 0.01, False)],
)
def test_false_loops_are_retracted_and_do_no_harm(seed, sessions, drift, incrementally):
    made = drive(700, 3, seed, degrees_per_metre=drift)
    clean = made.solved(sessions, incrementally)
    error = made.error(clean.solution().poses)
    assert error < made.error(made.odometry) / 4
    assert not clean.take_retracted()

    made.add_false_loops(0.3)
    graph = made.solved(sessions, incrementally)
    retracted = set(graph.take_retracted())
    assert made.error(graph.solution().poses) < 1.2 * error
    assert retracted <= made.false and len(retracted) >= 0.95 * len(made.false)


def test_odometry_far_worse_than_usual_costs_no_true_loop():
    made = drive(600, 3, 4, degrees_per_metre=0.3)
    graph = made.solved()
    assert not graph.take_retracted() and not graph.loops(admitted=False)
    assert made.error(graph.solution().poses) < made.error(made.odometry) / 4


def test_the_incremental_solution_is_near_the_last_and_the_same_each_time():
    made = drive(400, 2, 5)
    graph = fed(made)
    poses = graph.solution().poses
    np.testing.assert_array_equal(fed(made).solution().poses, poses)
    np.testing.assert_allclose(graph.estimate(0).pose, poses[-1], atol=0.02)
    graph.optimize()
    assert np.abs(graph.solution().poses - poses).max() < 0.03


def test_drawing_the_graph_changes_no_pose():
    made, graph = drive(400, 2, 5), PoseGraph()
    for key, session, step, loops in made.keyframes():
        graph.add_keyframe(key, session, key, step)
        graph.update(loops)
        if key % 7 == 0:
            graph.view(session)
    np.testing.assert_array_equal(graph.solution().poses, fed(made).solution().poses)


def test_the_covariance_covers_the_error_and_loops_shrink_it():
    made = drive(400, 2, 5)
    true = rigid.inverse(made.truth[0]) @ made.truth[-1]
    closed, alone = fed(made).estimate(0), fed(replace(made, loops=[])).estimate(0)
    for estimate in (closed, alone):
        assert (
            rigid.lengths(rigid.between(estimate.pose, true)) < 3 * rigid.deviations(estimate.covariance)
        ).all()
    assert rigid.deviations(closed.covariance)[0] < rigid.deviations(alone.covariance)[0] / 4


def test_one_loop_joins_no_sessions_and_two_do():
    made = second_pass()
    made.add_loop(70, 10)
    made.add_loop(70, 11)  # the same image is no second opinion
    graph = made.solved(2)
    assert graph.estimate(1) is None and graph.solution().frames[60:].all() and not graph.take_retracted()
    made.add_loop(71, 11)
    graph = made.solved(2)
    assert not graph.solution().frames.any() and made.error(graph.solution().poses) < 1


def test_one_loop_does_not_move_the_robot_far():
    made = drive(400, 2, 5, degrees_per_metre=0.03)
    alone = fed(replace(made, loops=[])).estimate(0).pose
    graph = fed(replace(made, loops=made.loops[:1]))
    np.testing.assert_allclose(graph.estimate(0).pose, alone)
    assert graph.loops(admitted=False) and not graph.take_retracted()


def test_a_longer_run_overturns_a_false_join():
    made = second_pass()
    made.add_false_run(62, 35, 5)
    for step in range(15, 30):
        made.add_loop(60 + step, step)
    graph = fed(made, 2)
    assert set(graph.take_retracted()) == made.false
    assert made.error(graph.solution().poses) < 1


def test_late_loops_give_the_same_graph():
    made, graph = drive(400, 2, 5), PoseGraph()
    held = []
    for key, session, step, loops in made.keyframes():
        graph.add_keyframe(key, session, key, step)
        held += loops
        graph.update(held[::-1] if key % 15 == 9 else ())
        held = [] if key % 15 == 9 else held
    graph.optimize()
    assert len(graph.loops()) == len(made.loops)
    np.testing.assert_allclose(graph.solution().poses, made.solved().solution().poses, atol=0.01)


def test_a_robot_that_is_carried_off_while_mapping_is_placed_twice():
    made = second_pass(length=90)
    carried = np.r_[:120, 150:180]
    odometry = made.odometry[carried]
    odometry[120:] = odometry[119] @ rigid.inverse(odometry[120]) @ odometry[120:]
    truth = np.concatenate(
        [made.truth[:90], made.truth[90:120], made.truth[150:180], made.truth[179:].repeat(30, 0)]
    )
    made = replace(made, truth=truth, odometry=np.concatenate([odometry, odometry[-1:].repeat(30, 0)]))
    for query, match in zip(range(90, 150), carried[90:] - 90, strict=True):
        made.add_loop(query, int(match))
    graph = made.solved(2)
    assert not graph.take_retracted() and made.error(graph.solution().poses) < 1


def test_a_long_look_alike_is_retracted_once_the_true_loops_resume():
    made = second_pass(length=90)
    for step in (*range(20), *range(40, 60)):
        made.add_loop(90 + step, step)
    made.add_false_run(112, 70, 14)
    graph = made.solved(2)
    assert set(graph.take_retracted()) == made.false and made.error(graph.solution().poses) < 1


def test_erasing_a_keyframe_takes_its_loops():
    made = second_pass()
    made.add_loop(70, 10)
    made.add_loop(71, 11)
    graph = fed(made, 2)
    graph.erase(11)
    assert graph.estimate(1) is None and 11 not in graph.solution().keys and not graph.loops()


@pytest.mark.parametrize("closed", [False, True])
def test_a_restart_of_the_odometry_is_bridged(closed):
    made, graph, rig = drive(400, 2, 5), PoseGraph(), DeadReckoning(planar=False)
    for key, pose in enumerate(made.odometry):
        restarts = int(key >= 52)
        pose = rigid.inverse(made.odometry[52 * restarts]) @ pose
        reading = Reading(key * 10**9, pose, Mileage(3.0 * key, 0.1 * key, restarts, restarts), "", key)
        graph.add_keyframe(key, 0, key, rig.advance(reading))
        graph.update(loop for loop in made.loops if closed and loop.query == key)
    assert graph.estimate(0).is_localized == closed and not graph.take_retracted()
    assert made.error(graph.solution().poses) < (0.5 if closed else 2 * made.error(made.odometry))


def test_coordinates_far_from_the_origin_change_nothing():
    made, graph = drive(400, 2, 5), PoseGraph()
    far = rigid.from_motion(np.array([5e5, 5e6, 0, 0, 0, 1]))
    for key, session, step, loops in made.keyframes():
        graph.add_keyframe(key, session, key, step if key else step._replace(motion=far))
        graph.update(loops)
    np.testing.assert_allclose(
        rigid.inverse(far) @ graph.solution().poses, fed(made).solution().poses, atol=0.02
    )


def test_flattening_keeps_x_y_and_yaw():
    level = rigid.from_motion(np.array([1, 2, 0, 0, 0, 2.5]))
    np.testing.assert_allclose(
        flatten(level @ rigid.from_motion(np.array([0, 0, 3, 0.1, -0.2, 0]))), level, atol=1e-9
    )


@pytest.mark.parametrize("seed", range(2))
def test_wild_odometry_gives_finite_poses(seed):
    made, graph, rig = drive(200, 1, seed), PoseGraph(), DeadReckoning(planar=False)
    random, mileage, pose = np.random.default_rng(seed), Mileage(), np.eye(4)
    for key in range(200):
        motion = rigid.between(made.odometry[max(key - 1, 0)], made.odometry[key])
        if random.random() < 0.05:
            motion = random.normal(size=6) * np.repeat([10.0 ** random.integers(1, 10), 2], 3)
            mileage = mileage.broken(random.random() < 0.7)  # some go unnoticed
        mileage = Mileage(*(mileage[:2] + rigid.lengths(motion)), *mileage[2:])
        pose = pose @ rigid.from_motion(motion)
        graph.add_keyframe(key, 0, key, rig.advance(Reading(key * 10**9, pose, mileage, "", key)))
        graph.update(loop for loop in made.loops if loop.query == key)
        assert np.isfinite(graph.estimate(0).covariance).all()
    graph.optimize()
    assert np.isfinite(graph.solution().poses).all()


def test_reordering_the_variables_changes_no_pose(monkeypatch):
    made = drive(400, 2, 5)
    expected = fed(made).solution().poses
    monkeypatch.setattr("dbow_loop.graph.solver._REORDER_AFTER", 7)
    np.testing.assert_allclose(fed(made).solution().poses, expected, atol=0.03)


@pytest.mark.parametrize("sessions", [1, 2])
def test_a_large_graph_shares_variables_and_its_last_solution_is_exact(monkeypatch, sessions):
    made = drive(700, 3, 1)
    exact = fed(made, sessions)
    monkeypatch.setattr("dbow_loop.graph.solver._NODES_PER_GRAIN", 150)
    monkeypatch.setattr("dbow_loop.graph.solver._REORDER_AFTER", 40)
    coarse = fed(made, sessions)
    ours, theirs = (graph._solver._isam.getLinearizationPoint().size() for graph in (coarse, exact))
    assert ours < theirs / 2
    assert made.error(coarse.solution().poses) < 1.2 * made.error(exact.solution().poses)
    coarse.optimize()
    exact.optimize()
    np.testing.assert_allclose(coarse.solution().poses, exact.solution().poses, atol=0.01)
