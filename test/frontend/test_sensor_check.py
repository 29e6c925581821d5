"""A metric pose is right, or it is not metric: rigs in the rendered hall that are described wrongly."""

from dataclasses import replace
from functools import cache

import numpy as np
import pytest

from benchmarks.rendered_rig import MOUNTING, RenderedRig, drifting
from dbow_loop import Config, LoopDetector
from dbow_loop.frontend.bias_test import BiasTest
from dbow_loop.replay.rendered import LAP_SECONDS, pose_at
from dbow_loop.replay.summary import Summary
from dbow_loop.result import PoseKind, Stage
from dbow_loop.support import rigid

# Most of a lap, and its start again.
TIMES = [*np.arange(0, 20, 0.5), *np.arange(LAP_SECONDS + 0.2, LAP_SECONDS + 5, 0.5)]
BODIES = np.array([pose_at(seconds) @ rigid.inverse(MOUNTING) for seconds in TIMES])
AGAIN = 40


@cache
def honest():
    rig = RenderedRig(0, (400, 300))
    return [
        replace(rig.frame("depth", body @ MOUNTING, seconds), odometry=body, mounting=MOUNTING)
        for body, seconds in zip(BODIES, TIMES, strict=True)
    ]


def results_of(frames, **parameters):
    with LoopDetector(Config(all_frames=True, **parameters)) as detector:
        return list(detector.process_all(frames))


def changed(change, where=None):
    return [replace(f, **change(f)) if where is None or i in where else f for i, f in enumerate(honest())]


def kinds(results):
    return [loop.pose.kind for result in results for loop in result.loops]


def lens(frame, zoom=1, **fields):
    return replace(frame.calibration, intrinsics=np.multiply(frame.calibration.intrinsics, zoom), **fields)


def turned(*rotation):
    return MOUNTING @ rigid.from_motion(np.array([0, 0, 0, *rotation]))


LINK = rigid.compose(np.eye(3), MOUNTING[:3, 3])
FAULTS = {
    "link frame": (lambda f: {"mounting": LINK}, "mounting"),
    "link frame, one camera": (lambda f: {"mounting": LINK, "depth": None}, "mounting"),
    "rear camera": (lambda f: {"mounting": turned(0, np.pi, 0)}, "mounting"),
    "pitched": (lambda f: {"mounting": turned(0.3, 0, 0)}, "mounting"),
    "depth in tenths": (lambda f: {"depth": 10 * f.depth}, "scale"),
    "depth a quarter long": (lambda f: {"depth": 1.25 * f.depth}, "scale"),
    "depth fivefold, no mounting": (lambda f: {"depth": 5 * f.depth, "mounting": None}, "scale"),
    "odometry in feet": (
        lambda f: {"odometry": rigid.compose(f.odometry[:3, :3], f.odometry[:3, 3] * 3.28)},
        "scale",
    ),
    "frozen odometry": (lambda f: {"odometry": np.eye(4)}, "does not turn"),
    "half intrinsics": (lambda f: {"calibration": lens(f, 0.5)}, "calibration"),
    "half intrinsics, no odometry": (
        lambda f: {"calibration": lens(f, 0.5), "odometry": None},
        "calibration",
    ),
    "long focal length": (
        lambda f: {"calibration": lens(f, [1.3, 1.3, 1, 1]), "odometry": None},
        "calibration",
    ),
    "rectified taken for raw": (
        lambda f: {"calibration": lens(f, distortion=(-0.28, 0.07, 0, 0)), "odometry": None},
        "calibration",
    ),
}


@pytest.mark.parametrize("fault", FAULTS)
def test_sensors_that_disagree_keep_their_loops_but_give_no_pose(fault):
    change, cause = FAULTS[fault]
    results, summary = results_of(changed(change)), Summary()
    assert len(kinds(results)) >= 8
    assert set(kinds(results)) == {PoseKind.NONE}
    assert not any(result.reason and result.reason.stage is Stage.ODOMETRY for result in results)
    assert all(cause in result.sensor_fault for result in results[20:])
    for result in results:
        summary.add("", result)
    assert f"keyframes, {results[-1].sensor_fault}" in str(summary)


@pytest.mark.parametrize(("depth", "degrees_per_metre"), [(True, 0), (True, 10), (False, 1)])
def test_odometry_that_only_drifts_is_trusted(depth, degrees_per_metre):
    odometry = drifting(BODIES, 0, 0.01, degrees_per_metre)
    frames = [
        replace(frame, odometry=pose, depth=frame.depth if depth else None)
        for frame, pose in zip(honest(), odometry, strict=True)
    ]
    results = results_of(frames, max_drift=0.0)
    assert not any(result.sensor_fault for result in results)
    assert kinds(results).count(PoseKind.METRIC) >= 8


def test_it_notices_a_later_fault_and_recovers():
    results = results_of(changed(FAULTS["link frame"][0], range(24, 32)))
    assert "mounting" in results[31].sensor_fault
    assert not any(result.sensor_fault for result in results[:24] + results[-5:])
    assert PoseKind.METRIC in kinds(results[-5:])


@pytest.mark.parametrize("scale", [1.25, 1.13])  # found within a few steps, and only after many
def test_a_later_session_distrusts_what_was_stored_even_before_the_verdict(scale, tmp_path):
    first = results_of(changed(lambda f: {"depth": scale * f.depth})[:AGAIN], map=tmp_path / "map.db")
    assert not first[1].sensor_fault
    later = changed(lambda f: {"depth": None, "odometry": None})[AGAIN:]
    loops = [loop for result in results_of(later, map=tmp_path / "map.db") for loop in result.loops]
    assert min(loop.match.index for loop in loops) <= 1
    assert all(loop.pose.kind is PoseKind.NONE and "scale" in loop.pose.why for loop in loops)


def sample(error, weights=(100, 100)):
    rows = np.sqrt(weights)[:, None] * np.column_stack([np.eye(2), error])
    return rows.T @ rows


def test_two_wild_samples_are_no_bias_and_only_evidence_clears_one():
    test = BiasTest(np.array([0.1, 0.1]))
    for error in (0, 50, 50, 0, 0, 0):
        test.add(sample([error, 0]))
        assert test.found is None
    for _ in range(4):
        test.add(sample([5, 0]))
    for _ in range(50):
        test.add(sample([0, 0], weights=(0, 100)))  # blind to that error
        assert test.found is not None
    for _ in range(6):
        test.add(sample([0, 0]))
    assert test.found is None
