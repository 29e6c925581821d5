"""Joining frames with their auxiliary inputs by stamp, and reading those messages."""

import struct
from dataclasses import replace

import cv2
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from pose_messages import Messages

from dbow_loop import Config, Frame
from dbow_loop.errors import FrameError, InputError
from dbow_loop.features.calibration import Calibration
from dbow_loop.features.keypoints import Features
from dbow_loop.inputs.messages import calibration_from, depth_from, features_from, pose_from
from dbow_loop.inputs.synchronizer import MAX_WAITING, Auxiliary, Synchronizer
from dbow_loop.inputs.transforms import StaticTransforms
from dbow_loop.support import rigid

M = Messages()
MS = 10**6
LENS = Calibration((64, 48), (50, 51, 32, 24), (-0.2, 0.05, 0, 0, 0))
PIXELS = np.zeros((2, 2), np.uint8)


def synchronizer(*expected, topic="/image", **more):
    made = Synchronizer(Config(), topic, **more)
    for auxiliary in expected:
        made.expect(auxiliary)
    return made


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
    assert len(alone.ready()) == 1
    assert paired.ready() == []
    paired.add(Auxiliary.DEPTH, depth(110))
    assert paired.ready()[0].depth()[0, 0] == 110


@settings(derandomize=True, max_examples=60, deadline=None)
@given(st.sets(st.integers(0, 19)), st.integers(-10, 10), st.integers(-15, 15))
def test_each_frame_gets_its_own_depth_or_none_whatever_the_delay(lost, delay, offset):
    events = [(i, 1, i) for i in range(20)] + [(i + delay, 0, i) for i in range(20) if i not in lost]
    made, frames = synchronizer(Auxiliary.DEPTH), []
    for _, is_frame, i in sorted(events):
        ms = 1000 + 100 * i
        made.add_frame(frame(ms)) if is_frame else made.add(Auxiliary.DEPTH, depth(ms + offset))
        frames += made.ready()
    found = [(f.stamp_ns // MS, f.depth and f.depth()[0, 0]) for f in frames + made.flush()]
    assert found == [(1000 + 100 * i, None if i in lost else 1000 + 100 * i + offset) for i in range(20)]


@pytest.mark.parametrize("period_ms", [0, 1, 100])
def test_buffers_are_bounded_when_a_topic_stops(period_ms):
    no_depth, no_frames, out = synchronizer(Auxiliary.DEPTH), synchronizer(), 0
    no_depth.add(Auxiliary.DEPTH, depth(0))
    for i in range(500):
        no_depth.add_frame(frame(1000 + i * period_ms))
        out += len(no_depth.ready())
        no_frames.add(Auxiliary.DEPTH, depth(i * period_ms))
    assert len(no_depth) == 500 - out <= (21 if period_ms == 100 else MAX_WAITING)
    assert sum(len(buffer.stamps) for buffer in no_frames._buffers.values()) <= MAX_WAITING


def test_after_a_jump_back_in_time_no_old_auxiliary_is_used():
    made = synchronizer()
    for start, pose in ((1000, moved(1)), (1000, moved(2))):
        for ms in range(start, start + 6000, 100):
            made.add(Auxiliary.ODOMETRY, M.odometry(ms * MS, pose))
            made.add_frame(frame(ms))
            (joined,) = made.ready()
            assert np.allclose(joined.odometry, pose)


def test_odometry_is_interpolated_but_not_across_a_gap():
    transforms = StaticTransforms()
    transforms.add(M.transforms(("base", "mast", moved(1, 0.5)), ("/mast", "eye", moved(2))))
    made = synchronizer(mounting=transforms.lookup)
    for ms, pose in ((0, moved(0)), (100, moved(1, 0.4)), (2000, moved(9))):
        made.add(Auxiliary.ODOMETRY, M.odometry(ms * MS, pose))
    for each in (frame(25), frame(1000), frame(1990, "unmounted")):
        made.add_frame(each)
    between, in_gap, near = made.ready()
    assert np.allclose(between.odometry, moved(0.25, 0.1))
    assert np.allclose(between.mounting, moved(1, 0.5) @ moved(2))
    assert in_gap.odometry is None
    assert np.allclose(near.odometry, moved(9))
    assert near.mounting is None


def test_transforms_are_found_through_a_common_parent_and_survive_a_cycle():
    transforms = StaticTransforms()
    transforms.add(M.transforms(("base", "imu", moved(1, 1)), ("base", "eye", moved(2))))
    transforms.add(M.transforms(("a", "b", moved(1)), ("b", "a", moved(1))))
    assert np.allclose(transforms.lookup("imu", "eye"), rigid.inverse(moved(1, 1)) @ moved(2))
    assert transforms.lookup("a", "eye") is None


@pytest.mark.parametrize("lag", [0, 30])
def test_a_trigger_picks_the_one_nearest_frame(lag):
    made, frames, triggers = synchronizer(Auxiliary.TRIGGER), [], {10: 107, 20: 200, 30: 298}
    for i in range(70):
        if i - lag in triggers:
            made.add(Auxiliary.TRIGGER, M.pose(triggers[i - lag] * MS, moved(i - lag)))
        made.add_frame(Frame(np.array([[i]]), 10 * i * MS, "eye"))
        frames += made.ready()
    frames += made.flush()
    assert [f.image[0, 0] for f in frames] == list(range(70))
    picked = [(f.image[0, 0], f.stamp_ns // MS, f.odometry[0, 3]) for f in frames if f.keyframe is not False]
    assert picked == [(11, 107, 10), (20, 200, 20), (30, 298, 30)]


def test_depth_from_another_frame_is_refused_aloud():
    warnings = []
    made = synchronizer(warn=warnings.append)
    made.add(Auxiliary.DEPTH, depth(100, "depth_optical"))
    made.add_frame(frame(100))
    assert made.ready()[0].depth is None
    assert "not registered" in warnings[0]


def test_cameras_on_one_topic_get_their_own_calibrations():
    made, other = synchronizer(Auxiliary.CAMERA_INFO), replace(LENS, intrinsics=(70, 70, 30, 20))
    made.add(Auxiliary.CAMERA_INFO, M.info(0, LENS, "a"))
    for camera in "abc":
        made.add_frame(frame(0, camera))
    made.add(Auxiliary.CAMERA_INFO, M.info(0, other, "b"))
    assert [f.calibration for f in made.flush()] == [LENS, other, None]


@pytest.mark.parametrize(
    ("topic", "rectified"),
    [("/cam/image_rect_color", True), ("/image_rect/compressed", True), ("/direct/image_raw", False)],
)
def test_the_topics_name_says_whether_images_are_rectified(topic, rectified):
    made = synchronizer(topic=topic)
    made.add(Auxiliary.CAMERA_INFO, M.info(0, LENS))
    made.add_frame(frame(0))
    assert made.ready()[0].calibration == (replace(LENS, distortion=()) if rectified else LENS)


@pytest.mark.parametrize("ros1", [False, True])
def test_camera_info(ros1):
    messages = Messages(ros1)
    placed = replace(LENS, placement=rigid.to_values(moved(0.1, 0.02)))
    assert np.allclose(calibration_from(messages.info(0, placed)).placement, placed.placement)
    cropped = calibration_from(messages.info(0, LENS, binning=2, roi=(8, 4, 40, 48)))
    assert (cropped.size, cropped.intrinsics) == ((24, 20), (25, 25.5, 11.75, 9.75))


def test_an_all_zero_camera_info_is_uncalibrated_and_a_bad_one_is_named():
    info, warnings = M.info(0, LENS), []
    assert calibration_from(replace(info, k=np.zeros(9), p=np.zeros(12), r=np.zeros(9), d=[])) is None
    made = synchronizer(warn=warnings.append)
    made.add(Auxiliary.CAMERA_INFO, replace(info, distortion_model="double_sphere"))
    made.add_frame(frame(0))
    assert made.ready()[0].calibration is None
    assert "double_sphere" in warnings[0]


def test_a_pose_with_no_quaternion_is_none():
    message = M.odometry(0, np.eye(4))
    message.pose.pose.orientation.w = 0.0
    assert pose_from(message) is None


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("number", [np.inf, np.nan, 1e300])
def test_wild_numbers_are_refused_without_a_numpy_warning(number):
    for name in "kdrp":
        info = M.info(0, LENS)
        getattr(info, name)[0] = number
        with pytest.raises(InputError):
            calibration_from(info)
    for part in ("position", "orientation"):
        message = M.odometry(0, np.eye(4))
        getattr(message.pose.pose, part).x = number
        assert pose_from(message) is None


def test_overlapping_rows_of_a_cloud_count_against_the_limit():
    with pytest.raises(FrameError, match="from 1 to 10000 features"):
        features_from(replace(M.cloud(0, some_features()), height=2**31, row_step=1))


def test_depth_encodings():
    metres = np.array([[0, 0.5], [2.25, 7.0]], np.float32)
    millimetres = (1000 * metres).astype(np.uint16)
    for array in (metres, millimetres, metres.astype(">f4"), millimetres.astype(">u2")):
        assert np.array_equal(depth_from(M.image(0, array))(), array)

    def compressed(format, header, values):
        return depth_from(M.compressed(0, format, header + cv2.imencode(".png", values)[1].tobytes()))()

    assert np.array_equal(compressed("16UC1; compressedDepth png", bytes(12), millimetres), millimetres)
    a, b = 100 * 101, 1 - 100 * 101 / 10  # image_transport's defaults
    inverse = np.where(metres > 0, a / np.maximum(metres, 0.1) + b, 0).astype(np.uint16)
    assert np.allclose(
        compressed("32FC1; compressedDepth", struct.pack("<iff", 0, a, b), inverse), metres, 1e-3
    )
    for bad in (M.image(0, PIXELS), M.compressed(0, "16UC1; compressedDepth rvl", bytes(40))):
        with pytest.raises(FrameError):
            depth_from(bad)()


def some_features():
    random = np.random.default_rng(0)
    pixels, angles, points = (
        random.uniform(1, 99, shape).astype(np.float32) for shape in ((5, 2), 5, (5, 3))
    )
    descriptors = random.integers(0, 256, (5, 32), np.uint8)
    return Features(pixels, angles, np.arange(5, dtype=np.uint8), descriptors, points, np.arange(-1, 4))


@pytest.mark.parametrize("order", "<>")
def test_features_survive_a_cloud(order):
    read = features_from(M.cloud(0, some_features(), order)).checked()
    for name, column in vars(some_features()).items():
        assert np.array_equal(getattr(read, name), column)
    assert read[np.array([1, 3])].landmarks.tolist() == [0, 2]


@settings(derandomize=True, max_examples=200, deadline=None)
@given(
    st.sampled_from(["width", "height", "point_step", "row_step", "offset", "datatype", "count"]),
    st.integers(0, 8),
    st.integers(0, 70) | st.integers(0, 2**32 - 1),
)
def test_a_damaged_cloud_is_read_or_refused(name, field, value):
    cloud = M.cloud(0, some_features())
    setattr(cloud if hasattr(cloud, name) else cloud.fields[field], name, value)
    try:
        with np.errstate(all="ignore"):
            features = features_from(cloud).checked()
    except FrameError:
        return
    assert 0 < len(features) <= cloud.data.size // 32
