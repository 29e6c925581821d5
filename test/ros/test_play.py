"""`dbow-loop play` and `dbow-loop demo`, with the real node."""

import csv
import re
import subprocess
from dataclasses import replace

import cv2
import numpy as np
import pytest

pytest.importorskip("rclpy")

import ros_harness
from ros_harness import CLI, PATIENCE, lap, revisit, rows, write_bag

from dbow_loop import Config, Frame, LoopDetector
from dbow_loop.cli.main import main
from dbow_loop.errors import DbowLoopError
from dbow_loop.images import decode_compressed
from dbow_loop.inputs.messages import stamp_of
from dbow_loop.replay import open_input
from dbow_loop.replay.rendered import walk
from dbow_loop.result import PoseKind
from dbow_loop.ros.player import Player
from dbow_loop.ros.tables import LOOP_DETAILS, loop_details

probe = ros_harness.probe
running, node = ros_harness.shared_node("-p", "all_frames:=true", "-p", "sync_wait:=60")


def command(*arguments):
    return subprocess.run([*CLI, *map(str, arguments)], capture_output=True, text=True, timeout=PATIENCE)


def assert_the_node_agrees_with_run(probe, folder, recording, *options):
    """Return the loops that both found."""
    stamps = [frame.stamp_ns for frame in open_input(recording)]
    played = command("play", recording, "--node", probe.name)
    assert played.returncode == 0, played.stderr
    probe.wait_for_counts(len(stamps))
    assert [stamp_of(header) for header in probe.got["processed"]] == stamps

    assert main(["run", str(recording), "--out", str(folder / "run"), *options]) == 0
    with (folder / "run" / "loops.csv").open() as file:
        expected = list(csv.DictReader(file))
    published = rows(probe.got["loop_details"])
    assert len(published) == len(expected) >= 5
    for column in ("query_index", "match_index", "inliers"):
        assert published[column].tolist() == [int(row[column]) for row in expected]
    assert [PoseKind(kind).name.lower() for kind in published["pose"]] == [row["pose"] for row in expected]
    for column in ("score", "tx", "ty", "tz", "qx", "qy", "qz", "qw"):
        values = [float(row[column] or "nan") for row in expected]
        assert published[column] == pytest.approx(values, abs=1e-5, nan_ok=True)
    return published


def test_hallway_gives_the_same_loops_as_run(node, shared_data, tmp_path):
    bag = write_bag(tmp_path / "bag", open_input(shared_data / "sequences" / "hallway"))
    assert_the_node_agrees_with_run(node, tmp_path, bag, "--all-frames")


def test_raw_stereo_gives_the_same_poses_as_run(node, shared_data, tmp_path):
    loops = assert_the_node_agrees_with_run(
        node, tmp_path, shared_data / "sequences" / "euroc", "--all-frames"
    )
    assert np.mean(loops["pose"] == PoseKind.METRIC) > 0.5


@pytest.mark.parametrize("source", ["calibration", "depth", "landmarks", "odometry"])
def test_each_source_of_scale_gives_the_detectors_own_poses(node, source):
    frames, _ = revisit(source)
    frames[3] = replace(frames[3], depth=None, odometry=None)  # the node must not wait for these
    node.wait_for_counts(node.play(frames))
    with LoopDetector(Config(all_frames=True)) as detector:
        loops = [loop for result in detector.process_all(frames) for loop in result.loops]

    published, expected = rows(node.got["loop_details"]), loop_details(loops, "camera")
    assert (PoseKind.DIRECTION if source == "calibration" else PoseKind.METRIC) in published["pose"]
    for column in set(LOOP_DETAILS.names) - {"query_session", "match_session"}:
        np.testing.assert_allclose(published[column], expected[column], atol=1e-6, err_msg=column)


def test_a_recording_that_starts_again_is_played_without_a_wait_and_keeps_its_first_depth(node):
    frames = revisit("depth")[0][:12] * 2
    node.wait_for_counts(node.play(frames))
    assert node.count("with depth") == len(frames)


def test_the_player_sends_the_triggered_frames_with_their_triggers(node):
    frames = [
        Frame(view, second * 10**9, "camera", keyframe=second % 3 == 1) for second, view in enumerate(lap())
    ]
    node.wait_for_counts(node.play(frames))
    assert [header.stamp.sec for header in node.got["keyframes"]] == [1, 4, 7, 10]


def test_the_player_does_not_mix_the_odometry_of_two_robots(node):
    frames = [Frame(lap()[0], 0, name, odometry=np.eye(4), rig=name) for name in ("one", "other")]
    with pytest.raises(DbowLoopError, match="'other' needs topics of its own"):
        node.play(frames)


def test_a_walk_with_skipped_and_broken_frames_gives_the_same_loops_as_run(probe, tmp_path):
    frames = []
    for frame in walk(rate=2, size=(400, 300)).frames:
        pixels = frame.image()
        frames += [replace(frame, image=pixels, stamp_ns=frame.stamp_ns + k * 10**8) for k in range(4)]
    frames[8] = replace(frames[8], image=np.zeros((0, 0), np.uint8))
    frames[21] = frames[20]
    probe.start("-p", "queue_size:=1")
    assert_the_node_agrees_with_run(probe, tmp_path, write_bag(tmp_path / "bag", frames))
    assert probe.count("keyframes") < len(frames) / 2
    assert (probe.count("unusable"), probe.count("late"), probe.count("dropped")) == (1, 1, 0)


def test_the_player_serves_a_compressed_node_and_frames_that_cannot_be_decoded(probe):
    frames = walk(rate=1, size=(160, 120)).frames[:3]
    frames[1] = replace(frames[1], image=lambda: decode_compressed(b"no image"))
    probe.start("-p", "image_transport:=compressed", "-p", "all_frames:=true", "-r", "image:=eye")
    probe.wait_for_counts(probe.play(frames))
    assert (probe.count("keyframes"), probe.count("unusable")) == (2, 1)


@pytest.mark.parametrize("ending", ["terminate", "kill"])
def test_the_player_gives_up_when_the_node_dies(probe, ending):
    def frames():
        for number, frame in enumerate(walk(size=(160, 120)).frames):
            if number == 3:
                getattr(probe.process, ending)()
                probe.process.wait(PATIENCE)
            yield frame

    probe.start()
    player = Player(probe.name, PATIENCE, lambda: ending == "terminate" or probe.process.poll() is None)
    player.connect()
    with pytest.raises(DbowLoopError, match="has stopped"):
        player.play(frames())
    player.close()


def test_play_names_a_node_that_is_not_there(probe, tmp_path):
    bag = write_bag(tmp_path / "bag", walk(size=(160, 120)).frames[:2])
    for node, message in [("/nobody", "node /nobody was not found"), ("no body", "not a valid ROS name")]:
        played = command("play", bag, "--node", node, "--timeout", 0.5)
        assert played.returncode == 1
        assert message in played.stderr.splitlines()[-1]


def test_the_demo_prints_loops_and_draws_one(tmp_path):
    shown = command("demo", "--out", tmp_path)
    assert shown.returncode == 0, shown.stderr
    assert len([line for line in shown.stdout.splitlines() if line.endswith(" m")]) >= 5
    picture = cv2.imread(str(tmp_path / "match.png")).astype(int)
    assert np.count_nonzero(picture[..., 1] - picture[..., 0] > 100) > 1000
    before, after = map(float, re.findall(r"([\d.]+) m", shown.stdout.splitlines()[-1]))
    assert after < before / 3 and cv2.imread(str(tmp_path / "path.png")).std() > 5
