"""Messages that are malformed, or past a limit, cost the node nothing but themselves."""

import numpy as np
import pytest

pytest.importorskip("rclpy")

import ros_harness
from nav_msgs.msg import Odometry
from rclpy.serialization import serialize_message
from ros_harness import image, lap, revisit
from sensor_msgs.msg import CameraInfo, Image, PointCloud2
from std_srvs.srv import Trigger

from benchmarks.rendered_rig import MOUNTING
from benchmarks.ros.malformed import BODY, KINDS, Saboteur
from dbow_loop.features.keypoints import MAX_FEATURES
from dbow_loop.images import MAX_PIXELS
from dbow_loop.ros.frame_messages import to_camera_info, to_odometry
from dbow_loop.ros.messages import IMAGE_TYPES, to_cloud, to_header, to_image

probe = ros_harness.probe


@pytest.mark.parametrize("transport", IMAGE_TYPES)
def test_malformed_messages_of_every_type_raise_no_error(probe, transport):
    frames, poses = revisit("calibration")
    saboteur = Saboteur(frames[0].calibration, transport)
    probe.start(
        *("-p", "all_frames:=true", "-p", "sync_wait:=0", "-p", "queue_size:=1000"),
        *("-p", f"image_transport:={transport}", "-r", f"depth:={saboteur.topic('depth')}"),
    )
    kinds = KINDS if transport == "raw" else ["image", "depth", "right image"]
    sent = 0
    for lap_number, kind in enumerate(kinds):
        probe.stop_publishing()
        images = probe.publisher(1000, IMAGE_TYPES[transport], saboteur.topic("image"))
        info, odometry = (
            probe.publisher(100, CameraInfo, "camera_info"),
            probe.publisher(100, Odometry, "odom"),
        )
        malformed = probe.publisher(1000, saboteur.message_type(kind), saboteur.topic(kind))
        probe.call(Trigger, "topics")
        for frame, pose in list(zip(frames, poses, strict=True))[:4]:
            header = to_header(frame.stamp_ns + lap_number * 60 * 10**9, "camera")
            info.publish(to_camera_info(header, frame.calibration))
            odometry.publish(to_odometry(header, pose @ np.linalg.inv(MOUNTING), BODY))
            for _ in range(6):  # all fit the node's history
                malformed.publish(saboteur.message(kind, frame.stamp_ns + lap_number * 60 * 10**9))
            images.publish(to_image(header, frame.image, transport))
            sent += 7 if kind in ("image", "features") else 1
        probe.wait_for_counts(sent)
        assert probe.count("received") == sent
    assert probe.count("ignored") == (4 if "features" in kinds else 0)
    assert probe.count("loops") > 0
    assert probe.interrupt() == 0
    assert "Traceback" not in probe.log
    assert "RuntimeWarning" not in probe.log


def test_bytes_that_are_no_message_do_not_stop_the_node(probe):
    images = probe.start().publisher()
    whole = serialize_message(image(lap()[0], 1))
    for broken in (
        whole[:4],
        whole[:30],
        whole[:1000],
        whole.replace(b"camera", b"\xff\xfe\xfd\xfc\xfb\xfa"),
    ):
        images.publish(broken)
    images.publish(image(lap()[0], 2))
    probe.wait(lambda: any(header.stamp.sec == 2 for header in probe.got["keyframes"]))
    assert probe.interrupt() == 0


def test_input_past_a_limit_is_refused_with_that_limit(probe):
    probe.start()
    probe.send(probe.publisher(), Image(width=8193, height=8192, step=8193, encoding="mono8"))
    probe.wait(lambda: f"over the limit of {MAX_PIXELS:,} pixels" in probe.log)

    columns = [(name, "f4") for name in ("u", "v", "angle", "octave")] + [("descriptor", "u1", 32)]
    cloud = to_cloud(to_header(1, "camera"), np.zeros(MAX_FEATURES + 1, columns))
    probe.send(probe.publisher(kind=PointCloud2, topic="features"), cloud)
    probe.wait(lambda: probe.status and str(MAX_FEATURES) in probe.status.message.replace(",", ""))
