"""Poses of loops in the rendered hall, where the truth is exact."""

from contextlib import nullcontext
from dataclasses import replace
from functools import cache

import cv2
import numpy as np
import pytest

from benchmarks import geometry as benchmark
from benchmarks.rendered_rig import MOUNTING, SOURCES, RenderedRig
from dbow_loop import Config, Frame, LoopDetector
from dbow_loop.features.calibration import Calibration
from dbow_loop.features.extractor import Extractor
from dbow_loop.geometry import direction_pose as direction
from dbow_loop.geometry.correspondences import NoPoseError
from dbow_loop.geometry.metric_pose import _check_not_mirrored
from dbow_loop.geometry.observations import Observations
from dbow_loop.replay import open_input
from dbow_loop.replay.rendered import LAP_SECONDS, pose_at
from dbow_loop.result import PoseKind, Stage
from dbow_loop.support import rigid

SIZE = (480, 360)
# Ten seconds of the first lap, and the start of them again on the second.
TIMES = [*np.arange(0, 10, 0.5), *np.arange(LAP_SECONDS + 0.2, LAP_SECONDS + 5, 0.5)]
POSES = [pose_at(seconds) for seconds in TIMES]
SECOND_LAP = 20
BACKWARDS = rigid.from_motion(np.array([0, 0, 0, 0, np.pi, 0]))


@cache
def frames_of(source):
    rig = RenderedRig(0, SIZE)
    return [rig.frame(source, pose, seconds) for pose, seconds in zip(POSES, TIMES, strict=True)]


def results_of(frames, **parameters):
    with LoopDetector(Config(**{"all_frames": True, **parameters})) as detector:
        return list(detector.process_all(frames))


def loops_of(frames, **parameters):
    loops = [loop for result in results_of(frames, **parameters) for loop in result.loops]
    assert len(loops) >= 5
    return loops


def truth_of(loop, poses=POSES):
    return rigid.inverse(poses[loop.match.index]) @ poses[loop.query.index]


def assert_metric(loops, poses=POSES, metres=0.05, degrees=0.6):
    metric = [loop for loop in loops if loop.pose.kind is PoseKind.METRIC]
    assert len(metric) >= 0.8 * len(loops), [loop.pose.why for loop in loops]
    errors = [rigid.between(loop.pose.transform, truth_of(loop, poses)) for loop in metric]
    assert (np.max([rigid.lengths(e) for e in errors], axis=0) < [metres, np.radians(degrees)]).all()
    return [e @ np.linalg.solve(loop.pose.covariance, e) for e, loop in zip(errors, metric, strict=True)]


def assert_right_direction(pose, truth):
    assert np.linalg.norm(pose.transform[:3, 3]) == pytest.approx(1)
    assert pose.transform[:3, 3] @ truth[:3, 3] / np.linalg.norm(truth[:3, 3]) > np.cos(np.radians(8))
    assert rigid.lengths(rigid.between(pose.transform, truth))[1] < np.radians(1.5)
    assert np.isnan(pose.covariance).all()


@pytest.mark.parametrize("source", SOURCES)
def test_each_source_of_scale_gives_poses_that_fit_their_covariance(source):
    squares = assert_metric(loops_of(frames_of(source), **benchmark.EXACT_RIG))
    assert np.mean(np.array(squares) < benchmark.CHI_SQUARE_95) >= 0.75
    assert np.median(squares) > 1  # nor is it far too wide


def test_calibration_alone_gives_directions_and_none_gives_nothing():
    loops = loops_of(frames_of("calibration"))
    assert {loop.pose.kind for loop in loops} <= {PoseKind.NONE, PoseKind.DIRECTION}
    assert sum(bool(loop.pose.kind) for loop in loops) >= 3
    for loop in filter(lambda loop: loop.pose.kind, loops):
        assert_right_direction(loop.pose, truth_of(loop))
    for loop in loops_of([replace(frame, calibration=None) for frame in frames_of("depth")]):
        assert (loop.pose.kind, loop.pose.why) == (PoseKind.NONE, "no calibration")
        assert np.isnan(loop.pose.values).all()


@pytest.mark.parametrize("seed", range(20))
def test_an_essential_matrix_faces_its_points(seed):
    random = np.random.default_rng(seed)
    pose = rigid.from_motion(random.normal(0, [1] * 3 + [0.2] * 3))
    pose[:3, 3] /= np.linalg.norm(pose[:3, 3])
    points = random.uniform([-3, -3, 5], [3, 3, 90], (30, 3))
    source, target = (p[:, :2] / p[:, 2:] for p in (points, points @ pose[:3, :3].T + pose[:3, 3]))
    essential = np.cross(pose[:3, 3], pose[:3, :3].T).T * random.normal()
    np.testing.assert_allclose(direction._facing(essential, source, target), pose, atol=1e-9)


def test_a_start_that_leads_behind_the_camera_costs_no_direction(monkeypatch):
    kinds, starts = [loop.pose.kind for loop in loops_of(frames_of("calibration"))], direction._starts
    hopeless = rigid.compose(BACKWARDS[:3, :3], [1, 0, 0])
    monkeypatch.setattr(direction, "_starts", lambda *views: [hopeless, *starts(*views)])
    assert [loop.pose.kind for loop in loops_of(frames_of("calibration"))] == kinds


@pytest.mark.parametrize("lacking", [range(SECOND_LAP), range(SECOND_LAP, len(TIMES))])
def test_depth_on_either_side_is_enough(lacking):
    frames = [replace(f, depth=None) if i in lacking else f for i, f in enumerate(frames_of("depth"))]
    assert np.median(assert_metric(loops_of(frames))) < benchmark.CHI_SQUARE_95


def test_depth_may_be_millimetres_at_half_the_size():
    def halved(depth):
        return (1000 * cv2.resize(depth, None, fx=0.5, fy=0.5, interpolation=cv2.INTER_AREA)).astype(
            np.uint16
        )

    assert_metric(loops_of([replace(frame, depth=halved(frame.depth)) for frame in frames_of("depth")]))


def through_lens(image, pinhole, lens):
    """The image that a camera with `lens` takes from the same pose."""
    pixels = np.mgrid[: lens.size[1], : lens.size[0]][::-1].reshape(2, -1).T
    return cv2.remap(image, where_in(pinhole, lens, pixels.tobytes()), None, cv2.INTER_LINEAR)


@cache
def where_in(pinhole, lens, pixels):
    found = pinhole.pixels(lens.rays(np.frombuffer(pixels, int).reshape(-1, 2)))
    return np.nan_to_num(found, nan=-9).reshape(*lens.size[::-1], 2).astype(np.float32)


@pytest.mark.parametrize(
    ("model", "distortion"),
    [
        ("plumb_bob", (-0.28, 0.07, 0.001, -0.001, 0)),
        ("rational_polynomial", (0.3, -0.05, 0.001, 0, 0.01, 0.6, 0.02, 0)),
        ("equidistant", (0.02, -0.01, 0.003, 0)),
    ],
)
def test_raw_stereo_through_each_lens(model, distortion):
    pinhole = frames_of("stereo")[0].calibration
    turn = rigid.from_motion(np.array([0, 0, 0, 0.02, -0.03, 0.015]))
    left = Calibration(SIZE, (390, 392, 236, 183), distortion, model)
    place = rigid.compose(np.eye(3), np.array([0.12, 0, 0])) @ turn
    right = replace(left, intrinsics=(396, 395, 245, 176), placement=rigid.to_values(place))
    turning = pinhole.matrix @ turn[:3, :3].T @ np.linalg.inv(pinhole.matrix)
    frames = [
        replace(
            frame,
            image=through_lens(frame.image, pinhole, left),
            right=through_lens(cv2.warpPerspective(frame.right, turning, SIZE), pinhole, right),
            calibration=left,
            right_calibration=right,
        )
        for frame in frames_of("stereo")
    ]
    assert_metric(loops_of(frames))


MILLIMETRES = (120, 0, 0, 0, 0, 0, 1)


def in_the_world(frame):
    features = frame.features
    return {"features": replace(features, points=features.points + np.array([2, 1, 3]))}


@pytest.mark.parametrize(
    ("source", "change", "why"),
    [
        ("depth", lambda f: {"depth": f.depth[:, :300]}, "not registered"),
        ("depth", lambda f: {"depth": f.image}, "uint16 millimetres"),
        ("depth", lambda f: {"depth": np.zeros_like(f.depth)}, "too few matches have a depth"),
        ("depth", lambda f: {"calibration": replace(f.calibration, size=(960, 720))}, "is for 960×720"),
        ("stereo", lambda f: {"right_calibration": f.calibration}, "no baseline"),
        ("stereo", lambda f: {"image": f.right, "right": f.image}, "swapped"),
        ("stereo", lambda f: {"right_calibration": replace(f.calibration, placement=MILLIMETRES)}, "metres"),
        ("depth", lambda f: {"depth": 1000 * f.depth}, "must be in metres"),
        ("landmarks", in_the_world, "optical frame"),
        ("odometry", lambda f: {"mounting": None}, "mounting is unknown"),
        ("odometry", lambda f: {"mounting": np.eye(4)}, "contradict"),
        ("odometry", lambda f: {"odometry": np.eye(4)}, "odometry does not turn"),
        ("odometry", lambda f: {"odometry": np.full((4, 4), np.nan)}, "no rigid"),
    ],
)
def test_a_bad_auxiliary_costs_the_scale_and_not_the_loop(source, change, why):
    loops = loops_of([replace(frame, **change(frame)) for frame in frames_of(source)])
    assert PoseKind.METRIC not in {loop.pose.kind for loop in loops}
    assert any(why in loop.pose.why for loop in loops), [loop.pose.why for loop in loops]


def warped_pair_poses(motions):
    """The poses of loops between views of a wall two metres ahead, after each motion."""
    first = frames_of("calibration")[0]
    matrix = first.calibration.matrix
    for motion in motions:
        back = rigid.inverse(rigid.from_motion(motion))
        homography = matrix @ (back[:3, :3] + np.outer(back[:3, 3], [0, 0, 0.5])) @ np.linalg.inv(matrix)
        between = replace(frames_of("calibration")[-11], stamp_ns=30 * 10**9)
        again = replace(first, image=cv2.warpPerspective(first.image, homography, SIZE), stamp_ns=60 * 10**9)
        (loop,) = results_of([first, between, again], min_score=0.1, min_age=0.0)[-1].loops[:1]
        assert loop.match.index == 0
        yield loop.pose, rigid.from_motion(motion)


def test_depth_may_be_registered_to_the_rectified_image():
    rectified = frames_of("depth")[0].calibration
    turn = rigid.from_motion(np.array([0, 0, 0, 0.02, -0.03, 0.015]))  # of the raw camera
    raw = Calibration(SIZE, (390, 392, 236, 183), (-0.28, 0.07, 0, 0, 0), placement=rigid.to_values(turn))
    turning = rectified.matrix @ turn[:3, :3].T @ np.linalg.inv(rectified.matrix)
    frames = [
        replace(
            frame,
            image=through_lens(cv2.warpPerspective(frame.image, turning, SIZE), rectified, raw),
            calibration=raw,
            depth_calibration=rectified,
        )
        for frame in frames_of("depth")
    ]
    loops = loops_of(frames, **benchmark.EXACT_RIG)
    squares = assert_metric(loops, [pose @ turn for pose in POSES], metres=0.02, degrees=0.3)
    assert np.median(squares) < benchmark.CHI_SQUARE_95


def test_the_rigs_error_is_added_to_the_covariance():
    rig = {"rig_error_metres": 0.03, "rig_error_degrees": 2.0, "rig_error_share": 0.1}
    exact, real = (loops_of(frames_of("depth"), **each)[0].pose for each in (benchmark.EXACT_RIG, rig))
    added = np.hypot([0.03, np.radians(2)], 0.1 * rigid.lengths(rigid.to_motion(real.transform)))
    np.testing.assert_allclose(real.covariance - exact.covariance, np.diag(added.repeat(3) ** 2), atol=1e-12)


def test_a_plane_gives_the_right_direction_or_none():
    for pose, truth in warped_pair_poses(np.random.default_rng(0).normal(0, [0.2] * 3 + [0.06] * 3, (12, 6))):
        if pose.kind:
            assert_right_direction(pose, truth)


@pytest.mark.parametrize(("distance", "ambiguous"), [(1.5, False), (40, True)])
def test_a_far_flat_patch_allows_two_poses(distance, ambiguous):
    random = np.random.default_rng(0)
    tilt = rigid.from_motion(np.array([0, 0, distance, 0.4, 0, 0]))
    points = random.uniform(-0.5, 0.5, (40, 2)) @ tilt[:3, :2].T + tilt[:3, 3]
    view = Observations(
        points / points[:, 2:] + random.normal(0, 1e-3, (40, 3)), np.tile(np.eye(3) * 1e3, (40, 1, 1))
    )
    with pytest.raises(NoPoseError, match="two poses") if ambiguous else nullcontext():
        _check_not_mirrored(points, view)


def test_a_pure_rotation_gives_no_direction():
    turns = np.random.default_rng(1).normal(0, [0] * 3 + [0.08] * 3, (6, 6))
    assert {pose.kind for pose, _ in warped_pair_poses([np.zeros(6), *turns])} == {PoseKind.NONE}


def test_body_edges_follow_the_mounting_parameter():
    mounting = " ".join(map(str, rigid.to_values(MOUNTING)))
    frames = [replace(frame, mounting=None) for frame in frames_of("odometry")]
    loops = loops_of(frames, pose_frame="body", mounting=mounting)
    squares = assert_metric(loops, [pose @ rigid.inverse(MOUNTING) for pose in POSES])
    assert np.median(squares) < benchmark.CHI_SQUARE_95
    assert all(np.allclose(loop.match_odometry, frames[loop.match.index].odometry) for loop in loops)
    assert {loop.pose.kind for loop in loops_of(frames_of("depth"), pose_frame="body")} == {PoseKind.NONE}


def with_odometry(source, odometry, mounting=None):
    return [
        replace(f, odometry=o, mounting=mounting) for f, o in zip(frames_of(source), odometry, strict=True)
    ]


def second_lap_moved(by):
    """Odometry that is right at each step, but puts the second lap elsewhere."""
    return [pose if i < SECOND_LAP else by @ pose for i, pose in enumerate(POSES)]


AWAY = second_lap_moved(rigid.compose(np.eye(3), np.array([40, 0, 0])))


@pytest.mark.parametrize("source", ["depth", "calibration"])
def test_a_loop_is_rejected_where_the_odometry_went_elsewhere(source):
    frames = with_odometry(source, AWAY, np.eye(4))
    results = results_of(frames)
    assert not any(result.loops for result in results)
    reasons = [result.reason for result in results if result.reason.stage is Stage.ODOMETRY]
    assert len(reasons) >= 5
    assert all(r.value < r.threshold and r.parameter == "max_drift" for r in reasons)
    assert all(loop.score < Config().min_score for result in results for loop in result.candidates)
    loops_of(frames, max_drift=0.0)


def test_a_loop_is_rejected_where_the_odometry_faces_the_other_way():
    odometry = second_lap_moved(POSES[0] @ BACKWARDS @ rigid.inverse(POSES[0]))
    reasons = [result.reason for result in results_of(with_odometry("depth", odometry, np.eye(4)))]
    assert all(reasons)
    assert any("degrees of plausible drift" in reason.what for reason in reasons)


def test_odometry_that_restarted_or_is_another_robots_rejects_nothing():
    far = rigid.compose(np.eye(3), np.array([300, 0, 0]))
    restarted = [far @ p if i < 15 else rigid.inverse(POSES[15]) @ p for i, p in enumerate(POSES)]
    assert_metric(loops_of(with_odometry("depth", restarted, np.eye(4))))
    frames = with_odometry("depth", AWAY, np.eye(4))
    assert_metric(loops_of(frames[:SECOND_LAP] + [replace(f, camera="other") for f in frames[SECOND_LAP:]]))


def test_a_rear_camera_closes_a_loop_on_the_front_cameras_keyframes():
    """The robot drives down a corridor, and later drives back up it. Each camera has its own lens."""
    front, rear = RenderedRig(0, SIZE), RenderedRig(0, (400, 320))
    places = [*POSES[:12], *(pose @ BACKWARDS for pose in POSES[: SECOND_LAP - 1 : -1])]
    frames, poses = [], []
    for step, place in enumerate(places):
        for name, rig, pose in (("front", front, place), ("rear", rear, place @ BACKWARDS)):
            frames.append(rig.frame("depth", pose, step / 2 + 30 * (step >= 12), name))
            poses.append(pose)
    loops = [loop for loop in loops_of(frames) if loop.query.frame_id == "rear"]
    assert len(loops) >= 5
    assert {loop.match.frame_id for loop in loops} == {"front"}
    assert_metric(loops, poses, metres=0.08, degrees=1.0)


@pytest.mark.parametrize("pause", [0, 40])
def test_overlapping_cameras_of_one_rig_are_no_loop(pause):
    """Nor while the rig stands for longer than `min_age`, with one camera's frames arriving late."""
    views = frames_of("stereo")[:8] + [frames_of("stereo")[8]] * pause + frames_of("stereo")[8:SECOND_LAP]
    frames = []
    for step, view in enumerate(views):
        frames.append(Frame(view.image, (step + 1) * 500_000_000, "left"))
        frames += [Frame(views[step - 1].right, step * 500_000_000 + 1000, "right")] if step else []
    results = results_of(frames)
    assert all(result.keyframe for result in results)
    assert not any(result.loops for result in results)


def test_features_need_no_calibration_and_are_selected_by_their_motion():
    extractor = Extractor(Config())
    features = [extractor.describe(frame.image).features for frame in frames_of("calibration")]
    frames = [
        Frame(None, round(seconds * 1e9) + repeat, features=each)
        for seconds, each in zip(TIMES, features, strict=True)
        for repeat in range(2)
    ]
    results = results_of(frames, all_frames=False)
    assert {result.reason.stage for result in results[1::2]} == {Stage.SELECTION}
    loops = [loop for result in results for loop in result.loops]
    assert len(loops) >= 5
    for loop in loops:
        assert np.linalg.norm(POSES[loop.query.index // 2][:3, 3] - POSES[loop.match.index // 2][:3, 3]) < 2


@pytest.mark.parametrize(
    ("change", "text"),
    [
        (lambda f: f[np.arange(0)], "from 1 to 10000"),
        (lambda f: f[np.zeros(10_001, int)], "from 1 to 10000"),
        (lambda f: replace(f, descriptors=f.descriptors[:, :16]), "descriptors"),
        (lambda f: replace(f, pixels=f.pixels * np.nan), "finite"),
        (lambda f: replace(f, octaves=f.octaves.astype(int) - 1), "octaves"),
    ],
)
def test_bad_features_cost_their_frame(change, text):
    good = frames_of("landmarks")[0]
    first, second = results_of([replace(good, features=change(good.features)), good])
    assert first.reason.stage is Stage.INPUT
    assert text in first.reason.what
    assert second.keyframe.index == 1


@pytest.mark.parametrize(("name", "metres", "degrees"), [("kitchen", 0.05, 2), ("euroc", 0.05, 2)])
def test_real_sequences(shared_data, name, metres, degrees):
    folder = shared_data / "sequences" / name
    truth = [rigid.checked(row.reshape(3, 4)) for row in np.loadtxt(folder / "truth/poses.txt")]
    loops = benchmark.judged(open_input(folder), truth).loops
    errors = [rigid.between(x.pose.transform, true) for x, true in loops if x.pose.kind is PoseKind.METRIC]
    assert len(errors) >= 0.85 * len(loops) > 20
    assert benchmark.inside_bound(loops) >= 90
    assert (np.median([rigid.lengths(e) for e in errors], axis=0) < [metres, np.radians(degrees)]).all()
