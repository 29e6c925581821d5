"""The launch files, under the real `ros2 launch`. The package must be built and sourced."""

import pytest

pytest.importorskip("ros2launch")

import ros_harness
from ament_index_python import get_packages_with_prefixes
from rcl_interfaces.srv import GetParameters
from ros_harness import PATIENCE, write_bag

from dbow_loop.replay.rendered import walk

pytestmark = pytest.mark.skipif("dbow_loop" not in get_packages_with_prefixes(), reason="not installed")
probe = ros_harness.probe


def launch(probe, file, *arguments):
    probe.spawn(["ros2", "launch", "dbow_loop", file, f"namespace:={probe.namespace[1:]}", *arguments])


def test_arguments_reach_the_node_and_win_over_the_file(probe, tmp_path):
    file = tmp_path / "my params.yaml"
    file.write_text("/**/dbow_loop:\n  ros__parameters: {min_score: 2, image_transport: raw}\n")
    launch(
        probe,
        "loop_closure.launch.py",
        *("image:=eye", "image_transport:=compressed", f"params_file:={file}", "cameras:=front rear"),
        *(f"odom:={probe.namespace}/wheels", f"map:={tmp_path / 'map: #1'}", "mounting:=0 0 0 0 0 0 1"),
    )
    probe.wait(lambda: probe.node.count_subscribers("rear/eye/compressed"))
    assert probe.node.count_subscribers("wheels") == 2
    assert (tmp_path / "map: #1").exists()
    assert probe.call(GetParameters, "get_parameters", names=["min_score"]).values[0].double_value == 2
    assert probe.interrupt() == 0
    assert "process has finished cleanly" in probe.log


@pytest.mark.parametrize("file", ["loop_closure.launch.py", "slam.launch.py"])
def test_only_slam_publishes_the_transform(probe, file):
    launch(probe, file, "planar:=true")
    values = probe.call(GetParameters, "get_parameters", names=["publish_tf", "planar"]).values
    assert [value.bool_value for value in values] == [file.startswith("slam"), True]


def test_a_file_for_another_namespace_is_refused(probe, tmp_path):
    file = tmp_path / "params.yaml"
    file.write_text("dbow_loop:\n  ros__parameters: {min_score: 2}\n")
    launch(probe, "loop_closure.launch.py", f"params_file:={file}")
    assert probe.process.wait(PATIENCE) == 1
    assert f"sets no parameter of the node {probe.name}" in probe.log


def test_replay_plays_every_frame_and_ends(probe, tmp_path):
    frames = walk(rate=2).frames
    launch(probe, "replay.launch.py", f"bag:={write_bag(tmp_path / 'my bag', frames)}", "image:=eye")
    probe.wait(lambda: len(probe.got["processed"]) == len(frames) and probe.got["loops"])
    assert probe.process.wait(PATIENCE) == 0
    assert probe.log.count("process has finished cleanly") == 2


def test_replay_of_a_missing_bag_fails(probe):
    launch(probe, "replay.launch.py", "bag:=/no/such/bag", "delay:=0")
    assert probe.process.wait(PATIENCE) == 1
    assert "dbow-loop: error: /no/such/bag" in probe.log
