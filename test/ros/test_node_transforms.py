"""The node with TF and latched topics, over DDS."""

import numpy as np
import pytest

pytest.importorskip("rclpy")
pytest.importorskip("tf2_msgs", reason="test/build_tf2_msgs.py builds it")

import ros_harness
from nav_msgs.msg import Odometry
from ros_harness import LATCHED, revisit
from sensor_msgs.msg import CameraInfo, CompressedImage, Image
from test_node_auxiliary import advertise, assert_the_edges_join_the_bodies, body_pose
from tf2_msgs.msg import TFMessage

from benchmarks.rendered_rig import MOUNTING
from dbow_loop.ros.frame_messages import to_camera_info, to_depth, to_odometry, to_transform
from dbow_loop.ros.inputs import Input
from dbow_loop.ros.messages import to_header, to_image
from dbow_loop.support import rigid

running, node = ros_harness.shared_node(
    *("-p", "all_frames:=true", "-p", "sync_wait:=60", "-p", "queue_size:=100", "-p", "pose_frame:=body")
)


def links(stamp_ns, *poses):
    """Each is (parent, child, pose)."""
    return TFMessage(
        transforms=[to_transform(to_header(stamp_ns, child), pose, parent) for parent, child, pose in poses]
    )


def send(node, camera, publish, depth_frame=None):
    """Send a revisit with depth and a latched calibration. `publish` gets each stamp and body pose first."""
    frames, poses = revisit("depth")
    info = node.publisher(LATCHED, CameraInfo, "camera_info", subscriptions=0)
    info.publish(to_camera_info(to_header(0, camera), frames[0].calibration))
    depth, images = advertise(node, depth=Image, image=Image)
    for number, (frame, pose) in enumerate(zip(frames, poses, strict=True)):
        publish(frame.stamp_ns, body_pose(pose))
        depth.publish(to_depth(to_header(frame.stamp_ns, depth_frame or camera), frame.depth, Image))
        images.publish(to_image(to_header(frame.stamp_ns, camera), frame.image))
        node.wait(lambda sent=number + 1: len(node.got["processed"]) == sent)
    node.wait_for_counts(len(frames))
    assert_the_edges_join_the_bodies(node, frames, poses)
    assert node.count("with depth") == len(frames)
    assert node.count("with odometry") >= len(frames) - 1


def publisher(node, topic):
    return node.publisher(LATCHED if topic.endswith("static") else 100, TFMessage, topic)


def test_odometry_and_the_mounting_come_from_tf_also_after_time_went_back(node):
    tf = publisher(node, "/tf")

    def publish(stamp_ns, pose):
        tf.publish(links(stamp_ns, ("odom", "base_link", pose), ("base_link", "on_tf", MOUNTING)))
        if len(node.got["processed"]) == 1:  # the second pose shows that the first was no bad stamp
            assert tf.wait_for_all_acked()

    for second in range(1000, 1005):
        publish(second * 10**9, np.eye(4))
    send(node, "on_tf", publish)


def test_the_robots_own_tf_static_wins_and_puts_depth_at_the_image(node):
    tf, own, other = (publisher(node, topic) for topic in ("/tf", "tf_static", "/tf_static"))
    own.publish(links(0, ("base_link", "eye", MOUNTING), ("eye", "range", np.eye(4))))
    other.publish(links(0, ("base_link", "eye", rigid.inverse(MOUNTING))))
    assert own.wait_for_all_acked()
    (odometry,) = advertise(node, odometry__filtered=Odometry)
    send(
        node,
        "eye",
        lambda stamp_ns, pose: odometry.publish(to_odometry(to_header(stamp_ns, ""), pose, "base_link")),
        "range",
    )
    node.wait(lambda: not tf.get_subscription_count())  # it has nothing more to give


def test_a_message_that_was_latched_before_the_subscription_arrives(node):
    info, got = to_camera_info(to_header(0, "early"), None), []
    node.publisher(LATCHED, CameraInfo, "early_info", subscriptions=0).publish(info)
    source = Input(node.node, CameraInfo, f"{node.namespace}/early_info", got.append, 1, may_be_latched=True)
    node.wait(lambda: source.follow_publishers() or got)
    source.close()
    assert got[0].header.frame_id == "early"


def test_a_transport_that_is_not_supported_is_named(node):
    node.node.create_publisher(CompressedImage, "image/ffmpeg", 1)
    node.wait(lambda: "its transport ffmpeg is not supported" in node.log)
