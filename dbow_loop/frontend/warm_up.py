"""A few made-up frames that take a detector through every kernel."""

from collections.abc import Iterator
from dataclasses import replace

import cv2
import numpy as np

from dbow_loop.config import Config
from dbow_loop.features.calibration import Calibration
from dbow_loop.frame import Frame
from dbow_loop.frontend.timeline import SECOND

# Whatever the user's settings, these reach every step; and the map is not the user's.
WARM_UP = Config(all_frames=True, map=":memory:", max_keyframes=2, features=300)


def warm_up_frames() -> Iterator[Frame]:
    """Two walls in stereo and then the first again, which closes a metric loop and retires a keyframe.

    A last step along that wall reaches the sensor check.
    """
    size = (320, 240)
    left = Calibration(size, (200, 200, 160, 120))
    right = replace(left, placement=(0.1, 0, 0, 0, 0, 0, 1))
    walls = np.random.default_rng(0).integers(0, 256, (2, 60, 80), np.uint8)
    for minute, (wall, shift) in enumerate(((0, 0), (1, 0), (0, 0), (0, 24))):
        image = np.roll(cv2.resize(walls[wall], size), shift, axis=1)
        shifted = np.roll(image, -10, axis=1)
        yield Frame(image, minute * 60 * SECOND, calibration=left, right=shifted, right_calibration=right)
