"""How far a rig's odometry has come, which bounds how far it can have drifted."""

import numpy as np

from dbow_loop import rigid
from dbow_loop.timeline import SECOND

_SMALL = np.array([0.3, 0.5])  # metres and radians that are never taken for a jump
_SURGE = 4.0  # times the recent speed
_MEMORY = 5.0  # seconds over which a speed is forgotten


class OdometryPath:
    """Sums the motion between frames, and apart from it the jumps, as when an estimator restarts."""

    def __init__(self) -> None:
        self.total = np.zeros(2)  # metres and radians
        self.jumped = np.zeros(2)
        self._last: tuple[int, np.ndarray] | None = None
        self._speeds = np.full(2, np.inf)

    def advance(self, stamp_ns: int, pose: np.ndarray) -> None:
        if self._last is not None:
            seconds = (stamp_ns - self._last[0]) / SECOND
            if seconds <= 0:  # another camera of the rig was here first
                return
            step = rigid.lengths(rigid.between(self._last[1], pose))
            self.total = self.total + step
            recent = np.where(np.isinf(self._speeds), 0, self._speeds) * np.exp(-seconds / _MEMORY)
            if (step > _SMALL + _SURGE * self._speeds * seconds).any():
                self.jumped = self.jumped + step
                # If the speed is real, the next steps will show it.
                self._speeds = np.maximum(recent, np.minimum(step / seconds, _SURGE * recent + _SMALL))
            else:
                self._speeds = np.maximum(recent, step / seconds)
        self._last = stamp_ns, pose
