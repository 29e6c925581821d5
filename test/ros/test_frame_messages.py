"""What the player sends for a frame is joined into that frame again."""

from dataclasses import replace

import numpy as np
import pytest

pytest.importorskip("rclpy")

from dbow_loop import Config, Frame
from dbow_loop.features.calibration import Calibration
from dbow_loop.inputs.messages import frame_from
from dbow_loop.inputs.synchronizer import synchronizers
from dbow_loop.inputs.topics import Auxiliary, CameraTopics
from dbow_loop.ros.frame_messages import LOSS, roles_of, to_messages


def test_a_loss_and_the_depths_model_survive_playing():
    lens = Calibration((4, 2), (5, 5, 2, 1), (0.1, 0, 0, 0, 0))
    first = Frame(np.zeros((2, 4), np.uint8), 0, "eye", calibration=lens, odometry=np.eye(4))
    first = replace(first, depth=np.ones((2, 4), np.uint16), depth_calibration=replace(lens, distortion=()))
    (synchronizer,) = synchronizers(Config(), [CameraTopics("/image")])
    for number, is_lost in enumerate([False, False, True, False], 1):
        sent = replace(first, stamp_ns=number * 10**8, odometry_lost=is_lost)
        messages = to_messages(sent, roles_of(sent), {"depth": "/depth"}, "raw", "base")
        synchronizer.add_frame(frame_from(messages.pop("image")))
        for role, message in messages.items():
            synchronizer.add(Auxiliary.ODOMETRY if role == LOSS else Auxiliary(role), message)
        ((joined, _),) = synchronizer.ready()
        assert (joined.odometry_lost, joined.depth_calibration) == (is_lost, sent.depth_calibration)
        assert np.array_equal(joined.odometry, sent.odometry)
