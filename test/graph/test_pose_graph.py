"""examples/pose_graph.py, fed by the real node over DDS."""

from dataclasses import replace
from itertools import pairwise

import cv2
import numpy as np
import pytest

pytest.importorskip("rclpy")
pytest.importorskip("gtsam")

from ros_harness import start_ros

from benchmarks.graph import errors, with_drift
from benchmarks.rendered_rig import MOUNTING, RenderedRig
from dbow_loop.replay.rendered import pose_at
from dbow_loop.support import rigid


def assert_the_error_is_halved(frames, truth, plot):
    start_ros()
    before, after = errors(frames, truth, plot)
    assert after[1] < before[1] / 2, "after alignment, as trajectory error is usually measured"
    assert after[0] < before[0], "from the first pose, though no loop can undo drift that precedes it"
    assert cv2.imread(str(plot)).std() > 5


def test_a_rendered_walk(tmp_path):
    rig, times = RenderedRig(size=(400, 300)), np.arange(1, 32, 0.55)
    cameras = [pose_at(seconds) for seconds in times]
    truth = np.array(cameras) @ rigid.inverse(MOUNTING)
    drifted = [truth[0]]
    for start, end in pairwise(truth):  # as wheels of slightly different sizes do
        drifted.append(
            drifted[-1] @ rigid.inverse(start) @ end @ rigid.from_motion(np.array([0] * 5 + [0.003]))
        )
    frames = [
        replace(rig.frame("depth", camera, seconds), odometry=odometry, mounting=MOUNTING)
        for camera, seconds, odometry in zip(cameras, times, drifted, strict=True)
    ]
    assert_the_error_is_halved(frames, truth, tmp_path / "path.png")


def test_a_real_drive(shared_data, tmp_path):
    assert_the_error_is_halved(*with_drift(shared_data / "sequences" / "kitti00", 0), tmp_path / "path.png")
