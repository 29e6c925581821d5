"""Joining frames with their auxiliary inputs by stamp."""

from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from pose_messages import Messages

from dbow_loop import Config, Frame
from dbow_loop.features.calibration import Calibration
from dbow_loop.inputs.messages import calibration_from
from dbow_loop.inputs.synchronizer import MAX_WAITING, synchronizers
from dbow_loop.inputs.topics import Auxiliary, CameraTopics
from dbow_loop.inputs.transforms import TransformBuffer
from dbow_loop.support import rigid

M = Messages()
MS = 10**6
LENS = Calibration((64, 48), (50, 51, 32, 24), (-0.2, 0.05, 0, 0, 0))
HALF = Calibration((32, 24), (25, 25, 16, 12))
PIXELS = np.zeros((2, 2), np.uint8)


def synchronizer(*expected, topic="/image", depth_topic="/depth", warn=lambda text: None, **parameters):
    (made,) = synchronizers(Config(**parameters), [CameraTopics(topic, {Auxiliary.DEPTH: depth_topic})], warn)
    for auxiliary in expected:
        made.expect(auxiliary)
    return made


def ready(made):
    return [joined.frame for joined in made.ready()]


def flushed(made):
    return [joined.frame for joined in made.flush()]


def send_tf(made, ms, *links, topic="/tf"):
    made.add_transforms(M.transforms(*links, stamp=ms * MS).transforms, topic)


def frame(ms, camera="eye"):
    return Frame(PIXELS, ms * MS, camera)


def depth(ms, frame_id="eye"):
    return M.image(ms * MS, np.full((2, 2), ms, np.uint16), frame_id)


def moved(x, yaw=0.0):
    return rigid.from_motion(np.array([x, 0, 0, 0, 0, yaw]))


def test_a_frame_waits_only_for_what_is_expected():
    alone, paired = synchronizer(), synchronizer(Auxiliary.DEPTH)
    for each in (alone, paired):
        each.add_frame(frame(100))
    assert len(ready(alone)) == 1
    assert ready(paired) == []
    paired.add(Auxiliary.DEPTH, depth(110))
    assert ready(paired)[0].depth()[0, 0] == 110


@settings(derandomize=True, max_examples=60, deadline=None)
@given(st.sets(st.integers(0, 19)), st.integers(-10, 10), st.integers(-15, 15))
def test_each_frame_gets_its_own_depth_or_none_whatever_the_delay(lost, delay, offset):
    events = [(i, 1, i) for i in range(20)] + [(i + delay, 0, i) for i in range(20) if i not in lost]
    made, frames = synchronizer(Auxiliary.DEPTH), []
    for _, is_frame, i in sorted(events):
        ms = 1000 + 100 * i
        made.add_frame(frame(ms)) if is_frame else made.add(Auxiliary.DEPTH, depth(ms + offset))
        frames += ready(made)
    found = [(f.stamp_ns // MS, f.depth and f.depth()[0, 0]) for f in frames + flushed(made)]
    assert found == [(1000 + 100 * i, None if i in lost else 1000 + 100 * i + offset) for i in range(20)]


@pytest.mark.parametrize("period_ms", [0, 1, 100])
def test_buffers_are_bounded_when_a_topic_stops(period_ms):
    no_depth, no_frames, out = synchronizer(Auxiliary.DEPTH), synchronizer(), 0
    no_depth.add(Auxiliary.DEPTH, depth(0))
    for i in range(500):
        no_depth.add_frame(frame(1000 + i * period_ms))
        out += len(ready(no_depth))
        no_frames.add(Auxiliary.DEPTH, depth(i * period_ms))
    assert len(no_depth) == 500 - out <= (21 if period_ms == 100 else MAX_WAITING)
    assert sum(len(buffer.stamps) for buffer in no_frames._optics.streams) <= MAX_WAITING


def test_after_a_jump_back_in_time_no_old_auxiliary_is_used():
    made = synchronizer()
    for start, pose in ((1000, moved(1)), (1000, moved(2))):
        frames = []
        for ms in range(start, start + 6000, 100):
            made.add(Auxiliary.ODOMETRY, M.odometry(ms * MS, pose))
            made.add_frame(frame(ms))
            frames += ready(made)
        assert [each.odometry[0, 3] for each in frames] == [pose[0, 3]] * 60


def test_odometry_is_interpolated_but_not_across_a_gap():
    made = synchronizer()
    send_tf(made, 0, ("base", "mast", moved(1, 0.5)), ("/mast", "eye", moved(2)), topic="/tf_static")
    for ms, pose in ((0, moved(0)), (100, moved(1, 0.4)), (2000, moved(9))):
        made.add(Auxiliary.ODOMETRY, M.odometry(ms * MS, pose))
    for each in (frame(25), frame(1000), frame(1990, "unmounted")):
        made.add_frame(each)
    between, in_gap, near = ready(made)
    assert np.allclose(between.odometry, moved(0.25, 0.1))
    assert np.allclose(between.mounting, moved(1, 0.5) @ moved(2))
    assert in_gap.odometry is None
    assert np.allclose(near.odometry, moved(9))
    assert near.mounting is None


def test_transforms_are_found_through_a_common_parent_and_survive_a_cycle():
    transforms = TransformBuffer()
    transforms.add(M.transforms(("base", "imu", moved(1, 1)), ("base", "eye", moved(2))).transforms)
    transforms.add(M.transforms(("a", "b", moved(1)), ("b", "a", moved(1))).transforms)
    assert np.allclose(transforms.lookup("imu", "eye"), rigid.inverse(moved(1, 1)) @ moved(2))
    assert transforms.lookup("a", "eye") is None


@pytest.mark.parametrize("lag", [0, 30])
def test_a_trigger_picks_the_one_nearest_frame(lag):
    made, frames, triggers = synchronizer(Auxiliary.TRIGGER), [], {10: 107, 20: 200, 30: 298}
    for i in range(70):
        if i - lag in triggers:
            made.add(Auxiliary.TRIGGER, M.pose(triggers[i - lag] * MS, moved(i - lag)))
        made.add_frame(Frame(np.array([[i]]), 10 * i * MS, "eye"))
        frames += ready(made)
    frames += flushed(made)
    assert [f.image[0, 0] for f in frames] == list(range(70))
    picked = [(f.image[0, 0], f.stamp_ns // MS, f.odometry[0, 3]) for f in frames if f.keyframe is not False]
    assert picked == [(11, 107, 10), (20, 200, 20), (30, 298, 30)]


def test_depth_from_another_frame_is_refused_aloud():
    warnings = []
    made = synchronizer(warn=warnings.append)
    made.add(Auxiliary.DEPTH, depth(100, "depth_optical"))
    made.add_frame(frame(100))
    assert ready(made)[0].depth is None
    assert "not registered" in warnings[0]


def test_cameras_on_one_topic_get_their_own_calibrations():
    made, other = synchronizer(Auxiliary.CAMERA_INFO), replace(LENS, intrinsics=(70, 70, 30, 20))
    made.add(Auxiliary.CAMERA_INFO, M.info(0, LENS, "a"))
    for camera in "abc":
        made.add_frame(frame(0, camera))
    made.add(Auxiliary.CAMERA_INFO, M.info(0, other, "b"))
    assert [f.calibration for f in flushed(made)] == [LENS, other, None]


@pytest.mark.parametrize(
    ("topic", "rectified"),
    [("/cam/image_rect_color", True), ("/image_rect/compressed", True), ("/direct/image_raw", False)],
)
def test_the_topics_name_says_whether_images_are_rectified(topic, rectified):
    made = synchronizer(topic=topic)
    made.add(Auxiliary.CAMERA_INFO, M.info(0, LENS))
    made.add_frame(frame(0))
    assert ready(made)[0].calibration == (replace(LENS, distortion=()) if rectified else LENS)


def test_an_all_zero_camera_info_is_uncalibrated_and_a_bad_one_is_named():
    info, warnings = M.info(0, LENS), []
    assert calibration_from(replace(info, k=np.zeros(9), p=np.zeros(12), r=np.zeros(9), d=[])) is None
    made = synchronizer(warn=warnings.append)
    made.add(Auxiliary.CAMERA_INFO, replace(info, distortion_model="double_sphere"))
    made.add_frame(frame(0))
    assert ready(made)[0].calibration is None
    assert "double_sphere" in warnings[0]


def drive(made, count=60, stamp=lambda kind, i: 1000 + 100 * i, lag=0, through_tf=False):
    """Frames with a depth and a pose that name them. Those come `lag` frames later, or earlier."""
    frames, events = [], [(i, 1, i) for i in range(count)] + [(i + lag, 0, i) for i in range(count)]
    for _, is_frame, i in sorted(events):
        if is_frame:
            made.add_frame(frame(stamp("image", i)))
        else:
            made.add(Auxiliary.DEPTH, M.image(stamp("depth", i) * MS, np.full((2, 2), i, np.uint16)))
            if through_tf:
                send_tf(made, stamp("pose", i), ("odom", "base_link", moved(i)))
            else:
                made.add(Auxiliary.ODOMETRY, M.odometry(stamp("pose", i) * MS, moved(i)))
        frames += ready(made)
    frames += flushed(made)
    assert len(frames) == count
    for i, each in enumerate(frames):
        assert each.depth is None or each.depth()[0, 0] == i
        assert each.odometry is None or each.odometry[0, 3] == pytest.approx(i)
    return [i for i, each in enumerate(frames) if each.depth is None or each.odometry is None]


@pytest.mark.parametrize("through_tf", [False, True])
@pytest.mark.parametrize("lag", [-3, 0, 1, 5])
@pytest.mark.parametrize("bad_ms", [0, 3000, 6000, 10**7])
@pytest.mark.parametrize("kinds", ["image", "depth", "pose", "image depth pose"])
def test_one_bad_stamp_costs_its_own_frame(kinds, bad_ms, lag, through_tf):
    def stamp(kind, i):
        return bad_ms + 50 if i == 30 and kind in kinds else 1000 + 100 * i

    made = synchronizer(Auxiliary.DEPTH, *[Auxiliary.ODOMETRY] * (not through_tf))
    assert set(drive(made, 45, stamp, lag, through_tf)) <= {30}


@pytest.mark.parametrize("through_tf", [False, True])
@pytest.mark.parametrize("lag", [-3, 0, 1, 3])
@pytest.mark.parametrize("back_ms", [1000, 3000])
def test_a_clock_that_is_set_back_costs_the_frames_under_way(back_ms, lag, through_tf):
    made = synchronizer(Auxiliary.DEPTH, *[Auxiliary.ODOMETRY] * (not through_tf))
    without = drive(made, 60, lambda kind, i: 1000 + 100 * i - back_ms * (i >= 30), lag, through_tf)
    assert set(without) <= set(range(30 - abs(lag), 30))


def odometry(ms, x, variance=0.0, speed_variance=0.0):
    message = M.odometry(ms * MS, moved(x or 0))
    message.pose.pose.orientation.w = float(x is not None)
    message.pose.covariance[::7], message.twist.covariance[::7] = variance, speed_variance
    return message


def follow(messages, frames_ms):
    made, frames = synchronizer(Auxiliary.ODOMETRY), []
    events = [
        (message.header.stamp.sec * 1000 + message.header.stamp.nanosec // MS, message)
        for message in messages
    ]
    for ms, message in sorted(events + [(ms, None) for ms in frames_ms], key=lambda event: event[0]):
        made.add(Auxiliary.ODOMETRY, message) if message else made.add_frame(frame(ms))
        frames += ready(made)
    return [(f.odometry is not None, f.odometry_lost) for f in frames + flushed(made)]


LOSSES = {
    "null": lambda ms: [odometry(ms, None)],
    "variance": lambda ms: [odometry(ms, 0, 9999)],
    "gap": lambda ms: [],
}


@pytest.mark.parametrize("kind", LOSSES)
@pytest.mark.parametrize("frames_ms", [[500, 1500, 2500, 3000], [500, 2500, 3000], [500, 40_000, 40_500]])
def test_lost_odometry_shows_even_between_two_frames(kind, frames_ms):
    stamps = range(0, frames_ms[-1] + 100, 50)
    sent = [m for ms in stamps for m in (LOSSES[kind](ms) if 1000 < ms < 2000 else [odometry(ms, ms / 1e3)])]
    inside = [(False, False)] * (1500 in frames_ms)
    assert follow(sent, frames_ms) == [(True, False), *inside, (True, True), (True, False)]


def test_nothing_is_interpolated_across_one_null_pose():
    sent = [odometry(0, 0), odometry(100, 1), odometry(200, None), odometry(300, 3), odometry(400, 4)]
    assert follow(sent, [50, 150, 250, 350]) == [(True, False), (False, False), (False, False), (True, True)]


def test_what_is_no_loss():
    stamps = [0, 100, 200, 300, 9000, 9100]
    whole = [(True, False)] * len(stamps)
    assert follow([odometry(ms, ms) for ms in stamps], stamps) == whole  # the camera paused too
    assert follow([odometry(ms, ms, [1e-3, 1e-3, 1e6, 1e6, 1e6, 1e3]) for ms in stamps], stamps) == whole
    assert (
        follow([odometry(ms, ms, 900 + 2 * ms) for ms in stamps], stamps) == whole
    )  # a filter's variance grows
    assert follow([odometry(ms, ms, 1e5, 0.01) for ms in stamps], stamps) == whole


def test_odometry_and_a_moving_mounting_from_tf():
    made, poses = synchronizer(), []
    made.on_odometry = poses.append
    send_tf(made, 0, ("footprint", "base_link", moved(0.5)), ("head", "eye", moved(0.1)), topic="/tf_static")
    for ms in (0, 100, 200):
        send_tf(made, ms, ("odom", "footprint", moved(ms / 100)), ("base_link", "head", moved(0, ms / 1000)))
    made.add_frame(frame(250))
    send_tf(made, 300, ("odom", "footprint", moved(3)))
    assert made.ready() == []
    send_tf(made, 300, ("base_link", "head", moved(0, 0.3)))
    ((joined, world),) = made.ready()
    assert (world, joined.rig, made.needs_tf) == ("odom", "/tf", True)
    assert np.allclose(joined.odometry, moved(3))
    assert np.allclose(joined.mounting, moved(0, 0.25) @ moved(0.1))
    assert [(p.world, p.body, p.stamp_ns // MS, p.pose[0, 3]) for p in poses] == [
        ("odom", "base_link", 100 * i, i + 0.5) for i in range(4)
    ]


def test_a_topic_comes_before_tf_and_a_static_link_is_no_odometry():
    made = synchronizer()
    send_tf(made, 0, ("odom", "base_link", moved(0)), ("base", "eye", moved(1)), topic="/tf_static")
    for ms, send in enumerate(
        [
            lambda: None,
            lambda: send_tf(made, 1, ("odom", "base_link", moved(1))),
            lambda: made.add(Auxiliary.ODOMETRY, odometry(2, 2)),
        ]
    ):
        send()
        made.add_frame(frame(ms))
        (joined,) = ready(made)
        assert (joined.odometry[0, 3] if ms else joined.odometry, joined.odometry_lost) == (
            ms or None,
            ms == 2,
        )
    assert not made.needs_tf


@pytest.mark.parametrize(("offset", "is_used"), [(0, True), (0.015, False)])
def test_depth_in_a_frame_of_its_own_is_used_where_tf_puts_it_at_the_image(offset, is_used):
    warnings = []
    made = synchronizer(warn=warnings.append)
    send_tf(made, 0, ("link", "eye", moved(1)), ("link", "range", moved(1 + offset)), topic="/tf_static")
    made.add(Auxiliary.DEPTH, depth(100, "range"))
    made.add_frame(frame(100))
    assert (ready(made)[0].depth is not None) == is_used
    assert is_used or "15 mm" in warnings[0]


@pytest.mark.parametrize(
    ("topic", "depth_topic", "own", "expected"),
    [
        ("/rgb/image_raw", "/depth_registered/image_rect", None, replace(LENS, distortion=())),
        ("/rgb/image_raw", "/depth_registered/image_raw", None, None),
        ("/rgb/image_rect", "/depth_registered/image_rect", LENS, None),
        ("/rgb/image_rect", "/aligned_depth_to_color/image_raw", None, LENS),
        ("/rgb/image_raw", "/depth/image", HALF, HALF),
    ],
)
def test_the_model_of_the_depths_pixels(topic, depth_topic, own, expected):
    made = synchronizer(topic=topic, depth_topic=depth_topic)
    made.add(Auxiliary.CAMERA_INFO, M.info(0, LENS))
    if own:
        made.add(Auxiliary.DEPTH_INFO, M.info(0, own))
    made.add(Auxiliary.DEPTH, depth(0))
    made.add_frame(frame(0))
    assert ready(made)[0].depth_calibration == expected
