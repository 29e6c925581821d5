"""The node beside a SLAM system: auxiliary topics, triggers, several cameras and markers."""

import itertools
import sys
from contextlib import closing
from dataclasses import replace
from pathlib import Path

import cv2
import numpy as np
import pytest
import yaml

pytest.importorskip("rclpy")

import ros_harness
from diagnostic_msgs.msg import DiagnosticArray
from geometry_msgs.msg import PoseStamped, TransformStamped
from nav_msgs.msg import Odometry
from rclpy.qos import qos_profile_sensor_data
from ros_harness import Probe, image, lap, revisit, rows
from sensor_msgs.msg import CameraInfo, CompressedImage, Image
from std_msgs.msg import Header
from std_srvs.srv import Trigger
from visualization_msgs.msg import Marker, MarkerArray

from benchmarks.rendered_rig import MOUNTING
from dbow_loop import Frame
from dbow_loop.cli.main import main
from dbow_loop.inputs.messages import pose_from, stamp_of
from dbow_loop.result import PoseKind
from dbow_loop.ros.frame_messages import to_camera_info, to_depth, to_odometry, to_transform
from dbow_loop.ros.messages import to_header, to_image
from dbow_loop.support import rigid

probe = ros_harness.probe
running, node = ros_harness.shared_node(
    *("-p", "all_frames:=true", "-p", "sync_wait:=60", "-p", "queue_size:=100", "-p", "pose_frame:=body"),
    *("-p", "cameras:=front rear", "-r", "rear/odom:=front/odom"),
    *("-r", "front/image:=eye/colour", "-r", "front/depth:=eye/depth/compressedDepth"),
)


def advertise(node, **kinds):
    """Return a publisher for each topic, with `__` for a slash, once the node expects it."""
    publishers = [node.publisher(kind=kind, topic=name.replace("__", "/")) for name, kind in kinds.items()]
    node.call(Trigger, "topics")
    return publishers


def body_pose(camera_pose):
    return camera_pose @ rigid.inverse(MOUNTING)


def assert_the_edges_join_the_bodies(node, frames, poses):
    body = {frame.stamp_ns: body_pose(pose) for frame, pose in zip(frames, poses, strict=True)}
    node.wait(lambda: len(node.got["loops"]) == len(node.got["loop_details"]))
    errors = [
        rigid.lengths(rigid.between(edge, rigid.inverse(body[stamp_of(match)]) @ body[stamp_of(path)]))
        for path in node.got["loops"]
        for match in path.poses
        if (edge := pose_from(match)) is not None
    ]
    assert len(errors) >= 3, node.log
    assert (np.median(errors, axis=0) < [0.08, np.radians(2)]).all()


def send_with_depth(node, frames, poses, before_each=lambda header: None):
    """Send each image before its auxiliary inputs. Odometry comes at other moments than the images."""
    topics = {"eye__camera_info": CameraInfo, "eye__depth__compressedDepth": CompressedImage}
    info, depth, odometry, images = advertise(node, **topics, front__odom=Odometry, eye__colour=Image)
    for number, (frame, pose) in enumerate(zip(frames, poses, strict=True)):
        header = to_header(frame.stamp_ns, frame.camera)
        before_each(header)
        images.publish(to_image(header, frame.image))
        info.publish(to_camera_info(header, frame.calibration))
        depth.publish(
            to_depth(to_header(frame.stamp_ns + 2_000_000, frame.camera), frame.depth, CompressedImage)
        )
        for side in (-1, 1):
            off = body_pose(pose) @ rigid.from_motion(np.array([0.02 * side, 0, 0, 0, 0, 0]))
            odometry.publish(to_odometry(to_header(frame.stamp_ns + side * 50_000_000, ""), off, "base_link"))
        node.wait(lambda sent=number + 1: len(node.got["processed"]) == sent)
    node.wait_for_counts(len(frames))


def test_sensors_that_disagree_are_named_in_the_log_and_the_diagnostics(node):
    frames, poses = revisit("depth")
    send_with_depth(node, [replace(frame, depth=3 * frame.depth) for frame in frames[:8]], poses[:8])
    node.wait(lambda: "the scale differs" in node.status.message)
    assert "camera 'camera': the sensors disagree" in node.log


def test_late_auxiliaries_give_edges_between_bodies_and_markers(node):
    frames, poses = revisit("depth")
    (mounting,) = advertise(node, dbow_loop__mounting=TransformStamped)
    mounting.publish(to_transform(to_header(0, "camera"), MOUNTING, "base_link"))
    send_with_depth(node, frames, poses)

    assert_the_edges_join_the_bodies(node, frames, poses)
    assert node.count("with depth") == node.count("with odometry") == len(frames)
    loops = rows(node.got["loop_details"])
    for loop in loops:
        stored = [loop[f"odom_t{axis}"] for axis in "xyz"]
        assert stored == pytest.approx(body_pose(poses[loop["match_index"]])[:3, 3])
        assert loop["pose"] != PoseKind.METRIC or np.linalg.eigvalsh(loop["covariance"].reshape(6, 6))[0] > 0

    drawn = node.record(MarkerArray, "markers")
    node.wait(lambda: drawn)
    clear, path, lines = drawn[0].markers
    assert (clear.action, path.header.frame_id, len(lines.points)) == (
        Marker.DELETEALL,
        "odom",
        2 * len(loops),
    )
    points = np.array([(point.x, point.y, point.z) for point in path.points])
    assert points == pytest.approx(np.array([body_pose(pose)[:3, 3] for pose in poses]))
    node.call(Trigger, "reset")
    node.wait(lambda: len(drawn[-1].markers) == 1)


@pytest.mark.parametrize("kind", [Header, PoseStamped, Odometry])
def test_a_trigger_picks_the_keyframes_and_lends_them_its_stamps(node, kind):
    (images,) = advertise(node, eye__colour=Image)
    (triggers,) = advertise(node, front__trigger=kind)
    for number, view in enumerate(lap()):
        images.publish(image(view, 1 + number / 10))
    stamps = [1_200_000_300, 1_499_999_800, 2_100_000_000]  # as after a round trip through a double
    for header in (to_header(stamp, "world") for stamp in stamps):
        triggers.publish(header if kind is Header else kind(header=header))
    node.wait_for_counts(len(lap()))
    assert [(stamp_of(h), h.frame_id) for h in node.got["keyframes"]] == [(s, "camera") for s in stamps]
    assert node.count("with odometry") == (0 if kind is Header else 3)


def test_a_rear_camera_closes_loops_on_the_front_cameras_keyframes(node):
    front, rear = advertise(node, eye__colour=Image, rear__image=Image)
    for second, view in enumerate(lap()):
        node.send(front, image(view, second))
    for second, view in enumerate(lap(), 30):
        node.send(rear, image(view, second))  # under the same frame_id
    node.wait_for_counts(2 * len(lap()))

    loops = rows(node.got["loop_details"])
    assert len(loops) >= 5
    assert set(loops[["query_camera", "match_camera"]].tolist()) == {(1, 0)}
    node.wait(lambda: node.got["loops"])
    path = node.got["loops"][0]
    assert path.header.frame_id == f"{node.namespace}/rear/image:camera"
    assert path.poses[0].header.frame_id == "camera"


def test_each_keyframe_gets_its_place_name(probe, tmp_path):
    names = ["dock"] * 6 + ["kitchen"] * 6
    for number, (name, view) in enumerate(zip(names, lap(), strict=True)):
        (tmp_path / "places" / name).mkdir(parents=True, exist_ok=True)
        cv2.imwrite(str(tmp_path / "places" / name / f"{number}.png"), view)
    assert main(["labels", "train", str(tmp_path / "places"), "--out", str(tmp_path / "model.npz")]) == 0

    places = probe.record(DiagnosticArray, "places")
    probe.start("-p", "all_frames:=true", "-p", f"label_model:={tmp_path / 'model.npz'}")
    probe.wait_for_counts(probe.play(Frame(view, n * 10**9, "camera") for n, view in enumerate(lap())))
    probe.wait(lambda: len(places) == len(names))
    assert [place.header for place in places] == probe.got["keyframes"]
    assert [place.status[0].name for place in places] == names
    assert [pair.key for pair in places[0].status[0].values] == ["dock", "kitchen"]


def test_auxiliaries_that_never_come_cost_the_metric_pose_only(probe):
    frames, _ = revisit("calibration")
    probe.start(
        *("-p", "all_frames:=true", "-p", "sync_wait:=0.5", "-p", "queue_size:=100"),
        *("-r", "camera_info:=lens", "-r", "odom:=wheels"),
    )
    probe.node.create_publisher(PoseStamped, "wheels", 1)
    probe.publisher(qos_profile_sensor_data, Image, "depth")
    info, images = advertise(probe, lens=CameraInfo, image=Image)
    info.publish(to_camera_info(to_header(frames[0].stamp_ns, frames[0].camera), frames[0].calibration))
    assert info.wait_for_all_acked()  # or the burst of images may overtake it
    for frame in frames:
        images.publish(to_image(to_header(frame.stamp_ns, frame.camera), frame.image))
    probe.wait_for_counts(len(frames))

    assert probe.count("keyframes") == len(frames)
    assert PoseKind.DIRECTION in rows(probe.got["loop_details"])["pose"]
    assert probe.count("metric loops") == 0
    probe.wait(lambda: f"odom: {probe.namespace}/wheels carries PoseStamped" in probe.log)


def test_the_manuals_subscriber_prints_loops(node, tmp_path):
    manual = (Path(__file__).parents[2] / "docs" / "integration.md").read_text("utf-8")
    script = tmp_path / "back_end.py"
    script.write_text(manual.split("```python")[1].split("```")[0])
    (images,) = advertise(node, eye__colour=Image)
    with closing(Probe(tmp_path)) as back_end:
        back_end.spawn([sys.executable, script, "--ros-args", "-r", f"__ns:={node.namespace}"])
        for second, view in enumerate(itertools.cycle(lap())):  # it may take some laps to be discovered
            node.send(images, image(view, second))
            assert back_end.process.poll() is None, back_end.log
            if " revisits " in back_end.log:
                break
            assert second < 5000
        node.wait_for_counts(second + 1)


def test_the_rviz_configuration_shows_topics_that_the_node_has(node):
    settings = yaml.safe_load((Path(__file__).parents[2] / "config" / "dbow_loop.rviz").read_text())
    displays = [display for display in settings["Visualization Manager"]["Displays"] if "Topic" in display]
    assert len(displays) == 4
    for display in displays:
        (publisher,) = node.node.get_publishers_info_by_topic(node.namespace + display["Topic"]["Value"])
        kind = publisher.topic_type.rpartition("/")[2].removesuffix("Stamped")
        assert kind == display["Class"].rpartition("/")[2]
