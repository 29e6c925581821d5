"""The detector with its back end, on a rendered walk with drifting odometry."""

import shutil
import subprocess
import sys
from dataclasses import replace
from threading import Event

import numpy as np
import pytest

pytest.importorskip("gtsam")

from graph_samples import FIRST_DAY, bodies, day, metres_off
from map_samples import LAP, contents, detector, frames, run, sql

from dbow_loop.cli.main import main
from dbow_loop.config import Config
from dbow_loop.detector import LoopDetector
from dbow_loop.graph.trajectory import Trajectory
from dbow_loop.map.store import Store
from dbow_loop.replay.trajectory import read_trajectory
from dbow_loop.support import rigid

NEAR = 0.15  # metres


@pytest.fixture(scope="module")
def first_day(tmp_path_factory):
    path = tmp_path_factory.mktemp("site") / "site.db"
    return path, run(path, day(FIRST_DAY))


@pytest.fixture
def site(first_day, tmp_path):
    return shutil.copy(first_day[0], tmp_path)


def stored_poses(path):
    with Store.inspect(path) as store:
        return store.poses()[1]


def misplaced(poses, places, path):
    """The most metres by which poses differ from the map's own idea of these places."""
    known = [place % LAP for place in places]
    as_mapped = stored_poses(path)[known] @ np.linalg.inv(bodies(known)) @ bodies(places)
    return np.linalg.norm((np.array(poses) - as_mapped)[:, :3, 3], axis=1).max()


def poses_of(results):
    return [result.pose for result in results]


def test_loops_correct_the_pose_and_the_map_stores_it(first_day):
    path, results = first_day
    drifted = metres_off([frame.odometry for frame in day(FIRST_DAY)], FIRST_DAY)
    np.testing.assert_allclose(results[5].pose, day(FIRST_DAY)[5].odometry, atol=1e-9)
    assert metres_off(poses_of(results), FIRST_DAY)[-1] < drifted[-1] / 3
    assert metres_off(stored_poses(path), FIRST_DAY).mean() < drifted.mean() / 2
    assert not any(result.retracted for result in results)


def test_a_process_of_its_own_gives_the_same_poses(first_day, site):
    answered, inputs = Event(), day(range(LAP + 3, LAP + 8))
    with detector(shutil.copy(site, f"{site}.copy")) as inline:
        list(inline.process_all(inputs))
        expected = inline.optimize().poses
    with LoopDetector(Config(map=site, all_frames=True, features=400), on_graph=answered.set) as apart:
        list(apart.process_all(inputs))
        poses = apart.optimize().poses
        assert apart.back_end.locate("front").estimate.is_localized
    assert answered.is_set() and len(poses) == len(FIRST_DAY) + 5
    np.testing.assert_allclose(list(poses.values()), list(expected.values()), atol=1e-9)


def test_loops_go_on_if_that_process_dies():
    with LoopDetector(Config(all_frames=True, features=400), on_graph=lambda: None) as apart:
        apart.process(day(FIRST_DAY)[0])
        apart.back_end._graph._child.kill()
        results = [apart.process(frame) for frame in day(FIRST_DAY)[1:]]
        assert results[-1].loops and results[-1].pose is None and "has ended" in apart.notes[0]


@pytest.mark.parametrize("localization", [False, True])
@pytest.mark.parametrize("places", [range(LAP + 20, LAP + 25), [LAP + 27] * 5], ids=["moving", "standing"])
def test_a_robot_has_its_pose_within_three_keyframes(site, places, localization):
    with detector(site, all_frames=False, localization=localization) as opened:
        results = list(opened.process_all(day(places)))
    assert results[0].pose is None, "one loop is not enough"
    assert misplaced(poses_of(results[2:]), places[2:], site) < NEAR
    if places[0] == places[1]:
        assert not results[-1].keyframe, "it stops asking once it knows"


def test_a_robot_that_is_carried_off_recovers(site):
    places = [LAP + place for place in (3, 4, 5, 6, 22, 23, 24, 25)]
    inputs = day(places)
    unnoticed = inputs[3].odometry @ rigid.inverse(inputs[4].odometry)
    inputs[4:] = [replace(frame, odometry=unnoticed @ frame.odometry) for frame in inputs[4:]]
    results = run(site, inputs, localization=True)
    assert results[5].pose is None and not any(result.retracted for result in results)
    assert misplaced(poses_of(results[6:]), places[6:], site) < NEAR


def test_a_robot_that_is_pushed_and_left_standing_has_no_wrong_pose(site):
    places = [LAP + 3] * 3 + [LAP + 5] * 4
    results = run(site, day(places, driven=[3] * 7), all_frames=False, localization=True)
    assert results[2].pose is not None
    for result in results[5:]:
        assert result.pose is None or misplaced([result.pose], places[-1:], site) < NEAR


@pytest.mark.parametrize("localization", [False, True])
def test_a_look_alike_is_retracted_everywhere(site, localization):
    driven = range(LAP + 1, LAP + 17)
    places = [*driven[:8], LAP + 26, LAP + 27, *driven[10:]]
    with detector(site, localization=localization) as opened:
        opened.back_end.trajectory = trajectory = Trajectory(planar=False)
        results = list(opened.process_all(day(places, driven)))
        retracted = [loop for result in (*results, opened.optimize()) for loop in result.retracted]
    false = {
        loop
        for result in results
        for loop in result.loops
        if loop.query.index in (8, 9) and loop.pose.kind == 2
    }
    assert false and set(retracted) == false
    assert misplaced([row.pose for row in trajectory.rows("front")], driven, site) < NEAR
    pairs = {(loop.query.id, loop.match.id) for loop in false}
    assert not pairs & contents(site)[1]
    assert set(sql(site, "SELECT query_id, match_id FROM retracted")) == (set() if localization else pairs)


def test_a_false_loop_in_a_map_is_retracted_by_the_command(site, tmp_path, capsys):
    before = stored_poses(site)
    columns = "score, evidence, inliers, pose, pose_frame, transform, covariance"
    sql(site, f"INSERT INTO loops SELECT 22, 5, {columns} FROM loops WHERE pose = 'metric' LIMIT 1")
    assert (
        main(["map", "optimize", site]) == main(["map", "export", site, "--out", str(tmp_path / "out")]) == 0
    )
    assert "1 retracted" in capsys.readouterr().out
    assert (tmp_path / "out/retracted.csv").read_text().splitlines()[1].startswith("22,5,")
    np.testing.assert_allclose(
        read_trajectory(tmp_path / "out/trajectory_session_0.tum").poses, before, atol=0.01
    )
    assert main(["map", "merge", site, "--out", str(tmp_path / "copy.db")]) == 0
    assert sql(tmp_path / "copy.db", "SELECT query_id FROM retracted") == [(22,)]
    np.testing.assert_array_equal(stored_poses(tmp_path / "copy.db"), stored_poses(site))


def test_merged_maps_are_optimised_into_one_frame(site, tmp_path):
    places, merged = range(LAP + 20, LAP + 26), str(tmp_path / "merged.db")
    run(tmp_path / "other.db", day(places))
    assert (
        main(["map", "merge", site, str(tmp_path / "other.db"), "--out", merged, "-p", "features:=400"]) == 0
    )
    assert main(["map", "optimize", merged]) == 0
    assert misplaced(stored_poses(merged)[-6:], places, site) < NEAR


def test_optimising_needs_a_map_with_odometry(tmp_path, capsys):
    path = tmp_path / "site.db"
    assert main(["map", "optimize", str(path)]) == 1 and not path.exists()
    run(path, frames(0, 2))
    assert main(["map", "optimize", str(path)]) == 1 and "has odometry" in capsys.readouterr().err


@pytest.mark.parametrize("state", ["format 1", "never optimised"])
def test_a_read_only_map_without_poses_localises(first_day, site, state, tmp_path):
    for statement in {
        "format 1": ("DROP TABLE poses", "DROP TABLE retracted", "PRAGMA user_version = 1"),
        "never optimised": ("UPDATE poses SET pose = NULL",),
    }[state]:
        sql(site, statement)
    (tmp_path / "site.db").chmod(0o444)
    before, places = (tmp_path / "site.db").read_bytes(), range(LAP + 20, LAP + 23)
    assert misplaced([run(site, day(places), localization=True)[-1].pose], places[-1:], first_day[0]) < NEAR
    assert {file.read_bytes() for file in tmp_path.iterdir()} == {before}


def test_the_pose_outlasts_switches_of_the_mode(site):
    places, poses = range(LAP + 14, LAP + 26), []
    with detector(site) as opened:
        for number, frame in enumerate(day(places)):
            opened.config = replace(opened.config, localization=4 <= number < 8)
            poses.append(opened.process(frame).pose)
    assert misplaced(poses[2:], places[2:], site) < NEAR
    assert len(stored_poses(site)) == len(FIRST_DAY) + 8


def test_planar_poses_are_level():
    with detector(planar=True) as opened:
        results = list(opened.process_all(day(FIRST_DAY)))
        poses = np.array([*poses_of(results), *opened.optimize().poses.values()])
    np.testing.assert_allclose(poses[:, 2], [[0, 0, 1, 0]] * len(poses), atol=1e-6)
    laps = poses[[-1 - LAP, -1], :3, 3], bodies([FIRST_DAY[-1 - LAP], FIRST_DAY[-1]])[:, :3, 3]
    assert np.linalg.norm(np.diff(laps[0] - laps[1], axis=0)) < NEAR


def test_every_frame_with_odometry_is_in_the_trajectory():
    inputs, blank = day(FIRST_DAY), np.zeros((240, 320), np.uint8)
    for number in (0, 20):
        inputs[number] = replace(inputs[number], image=blank)
    inputs[10] = replace(inputs[10], keyframe=False)
    restart = rigid.inverse(inputs[25].odometry)
    inputs[25:] = [replace(frame, odometry=restart @ frame.odometry) for frame in inputs[25:]]
    with detector() as opened:
        opened.back_end.trajectory = trajectory = Trajectory(planar=False)
        results = list(opened.process_all(inputs))
        opened.optimize()
    assert results[26].pose is None, "after a break the pose is a guess"
    assert all(results[number].pose is not None for number in (10, 20, -1))
    rows = list(trajectory.rows("front"))
    assert [row.stamp_ns for row in rows] == [frame.stamp_ns for frame in inputs]
    assert metres_off([row.pose for row in rows], FIRST_DAY).max() < 0.8


def test_without_gtsam_loops_flow_and_one_line_says_how_to_get_it(monkeypatch):
    monkeypatch.setitem(sys.modules, "gtsam", None)
    with detector() as opened:
        results = list(opened.process_all(day(FIRST_DAY)))
        (note,) = opened.notes
    assert results[-1].loops and all(result.pose is None for result in results)
    assert "pip install gtsam" in note and "\n" not in note


def test_without_odometry_gtsam_is_not_imported():
    code = """import sys, numpy, dbow_loop
with dbow_loop.LoopDetector() as detector:
    result = detector.process(numpy.random.default_rng(0).integers(0, 256, (240, 320), "u1"), 0)
assert result.keyframe and result.pose is None and "graph" not in result.seconds
assert "gtsam" not in sys.modules"""
    subprocess.run([sys.executable, "-c", code], check=True)
