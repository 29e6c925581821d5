"""The node's pose, path, retractions and map→odom, over DDS."""

import time
from dataclasses import replace

import numpy as np
import pytest

pytest.importorskip("rclpy")
pytest.importorskip("gtsam")

import ros_harness
from geometry_msgs.msg import PoseWithCovarianceStamped
from graph_samples import FIRST_DAY, day
from map_samples import LAP, detector, run, sql
from nav_msgs.msg import Path
from ros_harness import LATCHED, rows
from sensor_msgs.msg import PointCloud2
from visualization_msgs.msg import MarkerArray

from dbow_loop.inputs.messages import pose_from, stamp_of

probe = ros_harness.probe
OPTIONS = "-p", "all_frames:=true", "-p", "features:=400"


def test_mapping_gives_the_poses_of_an_offline_run(probe, tmp_path):
    driven, path = range(LAP + 20), tmp_path / "site.db"
    frames = day([*driven[: LAP + 9], 26, 27, *driven[LAP + 11 :]], driven)  # two frames show another place
    with detector(max_drift=0.0) as offline:
        results = list(offline.process_all(frames))
        expected = list(offline.optimize().poses.values())
    false = {(loop.query.id, loop.match.id) for result in results for loop in result.retracted}
    assert false

    retracted, details = probe.record(Path, "retracted"), probe.record(PointCloud2, "retracted_details")
    probe.start(*OPTIONS, "-p", "max_drift:=0.0", "-p", f"map:={path}", "-p", "map_frame:=site").play(frames)
    probe.wait(lambda: probe.count("processed") == len(frames))
    assert probe.count("with odometry") == probe.count("with depth") == len(frames), "an input came too late"
    probe.wait(lambda: probe.count("retracted") == len(rows(details)) == len(false))
    probe.wait(lambda: sum(len(message.poses) for message in retracted) == len(false))
    assert set(rows(details)[["query_id", "match_id"]].tolist()) == false
    assert {stamp_of(message) for message in retracted} == {frames[query].stamp_ns for query, _ in false}

    # These subscribe late, as the topics are latched.
    poses, paths = (
        probe.record(PoseWithCovarianceStamped, "pose", LATCHED),
        probe.record(Path, "path", LATCHED),
    )
    graphs = probe.record(MarkerArray, "graph", LATCHED)
    probe.wait(lambda: poses and graphs and paths and len(paths[-1].poses) == len(frames))
    probe.wait(lambda: [marker.ns for marker in graphs[-1].markers[1:]] == ["keyframes", "path", "loops"])
    probe.wait(lambda: np.allclose(pose_from(poses[-1]), results[-1].pose, atol=1e-4))
    np.testing.assert_allclose([pose_from(pose) for pose in paths[-1].poses], expected, atol=0.02)
    assert {poses[-1].header.frame_id, paths[-1].header.frame_id, graphs[-1].markers[-1].header.frame_id} == {
        "site"
    }
    assert (np.linalg.eigvalsh(poses[-1].pose.covariance.reshape(6, 6)) > 0).all()
    assert probe.value("pose") == "localised" and probe.count("failed") == 0

    assert probe.interrupt() == 0
    assert sql(path, "SELECT count(pose) FROM poses") == [(len(frames),)]
    assert set(sql(path, "SELECT query_id, match_id FROM retracted")) == false


def test_a_localised_robot_gets_a_transform_that_nav2_can_use(probe, tmp_path):
    message = pytest.importorskip("tf2_msgs.msg", reason="test/build_tf2_msgs.py builds it").TFMessage
    path, now = tmp_path / "site.db", time.time_ns()
    run(path, day(FIRST_DAY))
    sql(path, "UPDATE poses SET pose = NULL")  # as after a crash
    frames = [
        replace(frame, stamp_ns=now + number * 10**8)
        for number, frame in enumerate(day(range(LAP + 20, LAP + 24)))
    ]
    expected = run(path, frames, localization=True)[-1].pose

    heard = []
    probe.node.create_subscription(message, "tf", lambda tf: heard.extend(tf.transforms), 100)
    options = f"map:={path}", "localization:=true", "publish_tf:=true"
    probe.start(*OPTIONS, "-r", "/tf:=tf", *(word for option in options for word in ("-p", option)))
    probe.play(frames[:1])
    probe.wait(lambda: probe.value("pose") == "lost")
    assert not heard and "lost" in probe.status.message
    probe.play(frames[1:])
    heard.clear()
    probe.wait(lambda: len(heard) > 40 and probe.value("pose") == "localised")

    transform = heard[-1]
    assert (transform.header.frame_id, transform.child_frame_id) == ("map", "odom")
    np.testing.assert_allclose(pose_from(transform) @ frames[-1].odometry, expected, atol=0.01)
    stamps = np.array([stamp_of(each) for each in heard])
    assert stamps[0] > frames[-1].stamp_ns and np.diff(stamps).min() > 0
    assert np.median(np.diff(stamps)) < 5 * 10**7


def test_publishing_a_transform_needs_the_graph(probe):
    probe.spawn_node("-p", "publish_tf:=true", "-p", "optimize:=false")
    assert probe.process.wait(ros_harness.PATIENCE) == 1 and "publish_tf needs optimize" in probe.log
