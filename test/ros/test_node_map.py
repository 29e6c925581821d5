"""The node's map: services, sessions and a failing disk."""

import resource
from contextlib import closing

import pytest

pytest.importorskip("rclpy")

import ros_harness
from diagnostic_msgs.msg import DiagnosticStatus
from ros_harness import LATCHED, NODE, PATIENCE, Probe, image, lap, rows, stored
from std_msgs.msg import Header, UInt32
from std_srvs.srv import SetBool, Trigger

probe = ros_harness.probe
running, node = ros_harness.shared_node("-p", "all_frames:=true")


def send_lap(node, publisher, start):
    done = len(node.got["processed"])
    for second, view in enumerate(lap(), start):
        node.send(publisher, image(view, second))
    node.wait_for_counts(done + len(lap()))


def test_erased_keyframes_close_no_loop(node):
    images, erase = node.publisher(), node.publisher(kind=Header, topic="dbow_loop/erase")
    send_lap(node, images, 0)
    for header in (*node.got["keyframes"][:6], Header(frame_id="nobody")):
        erase.publish(header)
    node.wait(lambda: "nothing erased" in node.log and node.count("erased") == 6)
    assert node.count("keyframes in map") == len(lap()) - 6
    send_lap(node, images, 40)
    assert min(rows(node.got["loop_details"])["match_sec"]) >= 6


def test_pause_ignores_frames_and_localization_only_queries(node):
    images = node.publisher()
    send_lap(node, images, 0)
    assert node.call(Trigger, "pause").success
    send_lap(node, images, 20)
    assert (node.value("mode"), node.count("paused"), node.count("loops")) == ("paused", len(lap()), 0)

    assert node.call(Trigger, "resume").success
    assert node.call(SetBool, "localization", data=True).success
    send_lap(node, images, 40)
    assert node.value("mode") == "localization"
    assert node.count("loops") >= 5
    assert len(node.got["keyframes"]) == node.count("keyframes in map") == len(lap())

    assert node.call(SetBool, "localization", data=False).success
    send_lap(node, images, 60)
    assert (node.value("mode"), node.count("keyframes in map")) == ("mapping", 2 * len(lap()))


def test_a_map_file_outlives_a_reset_a_second_node_and_a_full_disk(probe, tmp_path):
    path = tmp_path / "my.map"
    images = probe.start("-p", "all_frames:=true", "-p", f"map:={path}").publisher()
    send_lap(probe, images, 0)
    with closing(Probe(tmp_path)) as rival:
        rival.spawn([*NODE, "--ros-args", "-p", f"map:={path}"])
        assert rival.process.wait(PATIENCE) == 1
        assert str(path) in rival.log.splitlines()[-1]

    assert "keeps its keyframes" in probe.call(Trigger, "reset").message
    send_lap(probe, images, 0)
    late = probe.record(UInt32, "session", LATCHED)
    probe.wait(lambda: late)
    assert [message.data for message in late] == [1]
    assert set(rows(probe.got["loop_details"])[["query_session", "match_session"]].tolist()) == {(1, 0)}
    assert not probe.got["loops"], "a Path cannot name another session's keyframe"

    # To the node, a limit on the size of its files is a full disk. The log stays below it.
    limits = resource.prlimit(probe.process.pid, resource.RLIMIT_FSIZE)
    resource.prlimit(probe.process.pid, resource.RLIMIT_FSIZE, (100_000, limits[1]))
    loops = probe.count("loops")
    send_lap(probe, images, 40)
    assert (probe.level, probe.value("mode")) == (DiagnosticStatus.ERROR, "localization")
    (error,) = [line for line in probe.log.splitlines() if "[ERROR]" in line]
    assert all(str(path) in text and "localization mode" in text for text in (error, probe.status.message))
    assert probe.count("loops") > loops
    assert len(stored(path)[0]) == len(probe.got["keyframes"]) == 2 * len(lap())

    resource.prlimit(probe.process.pid, resource.RLIMIT_FSIZE, limits)
    for data in (True, False):
        probe.call(SetBool, "localization", data=data)
    send_lap(probe, images, 80)
    assert probe.value("mode") == "mapping"
    assert probe.interrupt() == 0
    assert len(stored(path)[0]) == len(probe.got["keyframes"]) == 3 * len(lap())
