"""Things fixed to a camera, such as a lens rim or a bonnet: edges that stay while the view changes."""

import cv2
import numpy as np

from dbow_loop.features.dense import scaled

_SIDE = 128  # of the mask
_MEMORY = 24  # steps
_STEADY = 0.7  # share of the edge energy that does not change
_NOISE = 2.0  # grey levels


class StaticMask:
    """Learns where they are, for one camera."""

    def __init__(self) -> None:
        self.mask: np.ndarray | None = None  # 0 on them; None while there are none
        self._mean = np.zeros((_SIDE, _SIDE), np.float32)
        self._energy = np.zeros((_SIDE, _SIDE), np.float32)
        self._steps = 0

    def learn(self, thumbnail: np.ndarray) -> None:
        """Take in a view that is one step from the last."""
        edges = scaled(thumbnail, _SIDE, _SIDE).astype(np.float32)
        edges -= cv2.blur(edges, (3, 3))
        self._steps += 1
        for mean, value in ((self._mean, edges), (self._energy, edges * edges)):
            cv2.accumulateWeighted(value, mean, 1 / min(self._steps, _MEMORY))
        steady, energy = cv2.blur(self._mean * self._mean, (5, 5)), cv2.blur(self._energy, (5, 5))
        # The mean of n unrelated views keeps 1/n of their energy.
        chance = 1 / min(self._steps, _MEMORY)
        fixed = steady > energy * (chance + (1 - chance) * _STEADY) + _NOISE
        self.mask = cv2.erode(np.uint8(255) * ~fixed, np.ones((3, 3), np.uint8)) if fixed.any() else None
