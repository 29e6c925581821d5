"""`dbow-loop play` and `dbow-loop demo`, with the real node."""

import csv
import subprocess
from dataclasses import replace

import cv2
import numpy as np
import pytest

pytest.importorskip("rclpy")

import ros_harness
from ros_harness import CLI, PATIENCE, rows, stamp_ns, write_bag

from dbow_loop.cli.main import main
from dbow_loop.errors import DbowLoopError
from dbow_loop.images import decode_compressed
from dbow_loop.replay import open_input
from dbow_loop.replay.rendered import walk
from dbow_loop.ros.player import Player

probe = ros_harness.probe


def command(*arguments):
    return subprocess.run([*CLI, *map(str, arguments)], capture_output=True, text=True, timeout=PATIENCE)


def assert_the_node_agrees_with_run(probe, folder, frames, *parameters):
    bag = write_bag(folder / "bag", frames)
    options = [word for parameter in parameters for word in ("-p", parameter)]
    probe.start(*options)
    played = command("play", bag, "--node", probe.name)
    assert played.returncode == 0, played.stderr
    probe.wait_for_counts(len(frames))
    assert [stamp_ns(header) for header in probe.got["processed"]] == [frame.stamp_ns for frame in frames]

    assert main(["run", str(bag), "--out", str(folder / "run"), *options]) == 0
    with (folder / "run" / "loops.csv").open() as file:
        expected = list(csv.DictReader(file))
    published = rows(probe.got["loop_details"])
    assert len(published) == len(expected) >= 5
    for column in ("query_index", "match_index", "query_session", "match_session", "inliers"):
        assert published[column].tolist() == [int(row[column]) for row in expected]
    assert published["score"] == pytest.approx([float(row["score"]) for row in expected])


def test_hallway_gives_the_same_loops_as_run(probe, shared_data, tmp_path):
    frames = list(open_input(shared_data / "sequences" / "hallway"))
    assert_the_node_agrees_with_run(probe, tmp_path, frames, "all_frames:=true")


def test_a_walk_with_skipped_and_broken_frames_gives_the_same_loops_as_run(probe, tmp_path):
    frames = []
    for frame in walk(rate=2, size=(400, 300)).frames:
        pixels = frame.image()
        frames += [replace(frame, image=pixels, stamp_ns=frame.stamp_ns + k * 10**8) for k in range(4)]
    frames[8] = replace(frames[8], image=np.zeros((0, 0), np.uint8))
    frames[21] = frames[20]
    assert_the_node_agrees_with_run(probe, tmp_path, frames, "queue_size:=1")
    assert probe.count("keyframes") < len(frames) / 2
    assert (probe.count("unusable"), probe.count("late"), probe.count("dropped")) == (1, 1, 0)


def test_the_player_serves_a_compressed_node_and_frames_that_cannot_be_decoded(probe):
    frames = walk(rate=1, size=(160, 120)).frames[:3]
    frames[1] = replace(frames[1], image=lambda: decode_compressed(b"no image"))
    probe.start("-p", "image_transport:=compressed", "-p", "all_frames:=true", "-r", "image:=eye")
    probe.wait_for_counts(probe.play(frames, "eye"))
    assert (probe.count("keyframes"), probe.count("unusable")) == (2, 1)


@pytest.mark.parametrize(("ending", "message"), [("terminate", "has stopped"), ("kill", "stopped")])
def test_the_player_gives_up_when_the_node_dies(probe, ending, message):
    def frames():
        for number, frame in enumerate(walk(size=(160, 120)).frames):
            if number == 3:
                getattr(probe.process, ending)()
                probe.process.wait(PATIENCE)
            yield frame

    probe.start()
    player = Player(probe.name, "image", timeout=4)
    player.connect()
    with pytest.raises(DbowLoopError, match=f"{message}.* after [23] frames"):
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
