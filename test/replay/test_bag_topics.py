"""Which of a bag's topics go with a camera, and what the frames get from them."""

import sqlite3
from contextlib import closing

import cv2
import numpy as np
import pytest
from pose_messages import Messages

from dbow_loop import Config
from dbow_loop.evaluation.sources import TruthSource
from dbow_loop.features.calibration import Calibration
from dbow_loop.frontend.rigs import Rigs
from dbow_loop.inputs.topics import Auxiliary
from dbow_loop.replay import open_input
from dbow_loop.support import rigid

M = Messages()
LENS = Calibration((4, 2), (5, 5, 2, 1))
PIXELS = np.zeros((2, 4), np.uint8)
STAMPS = range(10**9, 7 * 10**9, 10**8)


def moved(x):
    return rigid.from_motion(np.array([x, 0, 0, 0, 0, 0.0]))


def image(stamp):
    return M.image(stamp, PIXELS)


def pose(stamp):
    return M.odometry(stamp, moved(stamp / 1e9))


def info(stamp):
    return M.info(stamp, LENS)


def bag(folder, streams, first=(), last=()):
    messages = [(topic, make(stamp)) for stamp in STAMPS for topic, make in streams.items()]
    return M.write_bag(folder / "bag", [*first, *messages, *last])


@pytest.mark.parametrize(
    ("topics", "chosen"),
    [
        (["/odometry/filtered"], "/odometry/filtered"),
        (["/wheel/odometry", "/odometry/filtered", "/odometry/gps"], "/odometry/filtered"),
        (["/diff_drive_controller/odom", "/ground_truth/odom"], "/diff_drive_controller/odom"),
        (["/robot1/odometry/filtered", "/robot2/odometry/filtered"], "/robot1/odometry/filtered"),
        (["/ground_truth/odom", "/robot2/odom"], None),
    ],
)
def test_odometry_under_other_names(tmp_path, topics, chosen):
    recording = open_input(bag(tmp_path, {"/robot1/camera/image": image} | dict.fromkeys(topics, pose)))
    assert (recording.auxiliaries, recording.warnings) == ([chosen] if chosen else [], [])


def test_what_is_ambiguous_or_missing_is_named(tmp_path):
    streams = {"/left/image": image, "/right/image": image, "/wheel/odom": pose, "/laser/odom": pose}
    ambiguous, missing = open_input(bag(tmp_path, streams), "/left/image").warnings
    assert "--odometry: /laser/odom (60 Odometry), /wheel/odom" in ambiguous
    assert "has no /right/camera_info" in missing


def test_images_and_depth_that_are_recorded_in_two_transports(tmp_path):
    png = cv2.imencode(".png", PIXELS.astype(np.uint16))[1].tobytes()
    streams = {
        "/rgb/image": image,
        "/rgb/image/compressed": lambda stamp: M.compressed(stamp, "png", png),
        "/depth/image": lambda stamp: M.image(stamp, PIXELS.astype(np.uint16)),
        "/depth/image/compressed": lambda stamp: M.compressed(stamp, "", b""),
        "/depth/image/compressedDepth": lambda stamp: M.compressed(stamp, "16UC1", bytes(12) + png),
    }
    recording = open_input(bag(tmp_path, streams))
    assert (recording.description, recording.auxiliaries) == ("bag, /rgb/image", ["/depth/image"])


def test_an_infrared_camera_does_not_get_the_colour_cameras_depth(tmp_path):
    names = (
        "infra1/image_rect_raw",
        "color/image_raw",
        "depth/image_rect_raw",
        "aligned_depth_to_color/image_raw",
    )
    path = bag(tmp_path, {f"/camera/{name}": image for name in names})
    for camera, depth in zip(names[:2], names[2:], strict=True):
        assert open_input(path, f"/camera/{camera}").auxiliaries == [f"/camera/{depth}"]


def test_a_damaged_first_message_and_a_late_latched_calibration(tmp_path):
    infos = [("/left/camera_info", info(0)), ("/right/camera_info", info(0))]
    path = bag(tmp_path, {"/left/image": image, "/right/image": image}, last=infos)
    with closing(sqlite3.connect(next(path.glob("*.db3")))) as db, db:
        db.execute("UPDATE messages SET data = x'00' WHERE id = 1")
    _, *frames = open_input(path)
    assert len(frames) == len(STAMPS) - 1
    assert all(frame.right and frame.calibration == frame.right_calibration == LENS for frame in frames)


@pytest.mark.parametrize("name", ["tf_static", "tf"])
def test_each_robot_has_its_own_tf(tmp_path, name):
    streams = {
        f"/{robot}/{topic}": make for robot in "ab" for topic, make in (("image", image), ("odom", pose))
    }
    links = [
        (f"/{robot}/{name}", M.transforms(("base", "eye", moved(x)))) for robot, x in (("a", 1), ("b", 2))
    ]
    frames = open_input(bag(tmp_path, streams, links), ["/a/image", "/b/image"])
    assert {(f.camera, f.rig, f.mounting[0, 3]) for f in frames} == {
        ("eye", "/a/odom", 1),
        ("/b/image:eye", "/b/odom", 2),
    }


def test_odometry_from_tf(tmp_path):
    def links(stamp):
        return M.transforms(("world", "body", moved(stamp / 1e9)), ("body", "eye", moved(1)), stamp=stamp)

    path, config = (
        bag(tmp_path, {"/image": image, "/tf": links}),
        Config(odom_frame="world", base_frame="body"),
    )
    recording = open_input(path, config=config)
    assert recording.auxiliaries == ["odometry from TF (world to body)"]
    assert [(f.odometry[0, 3], f.mounting[0, 3]) for f in recording] == [(stamp / 1e9, 1) for stamp in STAMPS]
    for other in (open_input(path), open_input(path, config=config, named={Auxiliary.ODOMETRY: ["none"]})):
        assert other.auxiliaries == []
        assert all(frame.odometry is None for frame in other)


def test_the_parameters_are_for_the_first_named_camera(tmp_path):
    streams = {
        f"/{name}/image": lambda stamp, name=name: M.image(stamp, PIXELS, name) for name in ("rear", "front")
    }
    rear, front, *_ = open_input(bag(tmp_path, streams), ["/front/image", "/rear/image"])
    file = tmp_path / "camera.yaml"
    file.write_text(
        "image_width: 4\nimage_height: 2\ndistortion_coefficients: []\n"
        f"camera_matrix: {LENS.matrix.ravel().tolist()}"
    )
    rigs = Rigs(Config(calibration=file))
    assert [(frame.camera, rigs.calibration(frame)) for frame in (rear, front)] == [
        ("rear", None),
        ("front", LENS),
    ]


def test_a_gap_in_a_trajectory_file_is_a_loss(tmp_path):
    path, file = bag(tmp_path, {"/image": image}), tmp_path / "odometry.txt"
    np.savetxt(file, [[s / 1e9, s / 1e9, 0, 0, 0, 0, 0, 1] for s in STAMPS if not 2e9 < s < 3e9], "%.1f")
    frames = open_input(path, named={Auxiliary.ODOMETRY: [str(file)]})
    assert [frame.stamp_ns for frame in frames if frame.odometry_lost] == [3 * 10**9]


@pytest.mark.parametrize("null", [0, np.nan])
def test_one_null_pose_in_a_trajectory_file_is_a_loss(tmp_path, null):
    path, file = bag(tmp_path, {"/image": image}), tmp_path / "odometry.txt"
    np.savetxt(file, [[2.05, *[null] * 7], *([s / 1e9, s / 1e9, 0, 0, 0, 0, 0, 1] for s in STAMPS)], "%.2f")
    frames = open_input(path, named={Auxiliary.ODOMETRY: [str(file)]})
    assert [frame.stamp_ns for frame in frames if frame.odometry_lost] == [21 * 10**8]


def test_a_calibration_file_for_raw_images_is_named_beside_rectified_ones(tmp_path):
    file = tmp_path / "camchain.yaml"
    file.write_text(
        "cam0: {resolution: [4, 2], intrinsics: [5, 5, 2, 1], distortion_model: radtan, "
        "distortion_coeffs: [-0.2, 0, 0, 0]}"
    )
    frame, *_ = open_input(bag(tmp_path, {"/image_rect": image}))
    sensors = Rigs(Config(calibration=file)).sensors(frame, (4, 2))
    assert sensors.calibration is None
    assert "for raw images only" in sensors.fault


def test_a_triggers_poses_come_before_odometry_under_another_name(tmp_path):
    path = bag(tmp_path, {"/image": image, "/vins/keyframe_pose": pose, "/vins/imu_propagate": pose})
    recording = open_input(path, named={Auxiliary.TRIGGER: ["/vins/keyframe_pose"]})
    assert (recording.auxiliaries, recording.warnings) == (["/vins/keyframe_pose"], [])
    assert [frame.odometry[0, 3] for frame in recording] == [stamp / 1e9 for stamp in STAMPS]


def test_a_depth_frame_on_tf(tmp_path):
    streams = {
        "/tf": lambda stamp: M.transforms(("eye", "range", np.eye(4)), stamp=stamp),
        "/image": image,
        "/depth": lambda stamp: M.image(stamp, PIXELS, "range"),
    }
    assert all(frame.depth for frame in open_input(bag(tmp_path, streams), config=Config(odom_frame="")))


@pytest.mark.parametrize(
    ("topics", "truth", "named", "used"),
    [
        (["/reference"], "/reference", [], None),
        (["/odom"], "odom", [], None),
        ([], "/tf", [], None),
        (["/odom"], "/odom", ["/odom"], "/odom"),
        (["/reference"], "/reference", ["/tf"], "/tf"),
        (["/reference", "/wheel/odometry"], "/reference", [], "/wheel/odometry"),
        (["/odom"], "/tf", [], "/odom"),
        (["/ground_truth"], None, [], "/tf"),
    ],
)
def test_the_truth_is_no_odometry_unless_it_is_named_so(tmp_path, topics, truth, named, used):
    def links(stamp):
        moving = "odom", "base_link", moved(stamp / 1e9)
        return M.transforms(moving, ("base_link", "eye", moved(1)), stamp=stamp)

    path = bag(tmp_path, {"/image": image, "/tf": links} | dict.fromkeys(topics, pose))
    recording = open_input(path, named={Auxiliary.ODOMETRY: named})
    assert TruthSource(path, recording, Config(), truth, None)
    assert {None if frame.odometry is None else frame.rig for frame in recording} == {used}
    assert len(recording.auxiliaries) == bool(used)
    assert ["is the truth" in warning for warning in recording.warnings] == [True] * (not used)
