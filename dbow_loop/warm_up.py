"""A few made-up frames that take a detector through every kernel."""

from collections.abc import Iterator

import cv2
import numpy as np

from dbow_loop.config import Config
from dbow_loop.frame import Frame
from dbow_loop.timeline import SECOND

# Whatever the user's settings, these reach every step; and the map is not the user's.
REHEARSAL = Config(all_frames=True, map=":memory:", max_keyframes=2, features=300)


def rehearsal_frames() -> Iterator[Frame]:
    """Two places, and then the first again, which closes a loop and makes a keyframe retire."""
    places = np.random.default_rng(0).integers(0, 256, (2, 60, 80), np.uint8)
    for minute, place in enumerate((0, 1, 0)):
        yield Frame(cv2.resize(places[place], (320, 240)), minute * 60 * SECOND)
