"""How far a rig's odometry has come, which bounds how far it can have drifted."""

import numpy as np

from dbow_loop.frontend.timeline import SECOND
from dbow_loop.sensors import Mileage
from dbow_loop.support import rigid

_SMALL = np.array([0.3, 0.5])  # metres and radians that are never taken for a jump
_SURGE = 4.0  # times the recent speed
_MEMORY = 5.0  # seconds over which a speed is forgotten


class OdometryPath:
    def __init__(self) -> None:
        self.mileage = Mileage()
        self._last: tuple[int, np.ndarray] | None = None
        self._speeds: np.ndarray | None = None  # the highest of late

    def advance(self, stamp_ns: int, pose: np.ndarray) -> None:
        if self._last is not None:
            seconds = (stamp_ns - self._last[0]) / SECOND
            if seconds <= 0:  # another camera of the rig was here first
                return
            step = rigid.lengths(rigid.between(self._last[1], pose))
            recent = step / seconds if self._speeds is None else self._speeds
            reach = _SMALL + _SURGE * recent * seconds
            jump = bool((step > reach).any())
            restart = jump and bool(np.linalg.norm(pose[:3, 3]) <= reach[0])
            metres, radians, jumps, restarts = self.mileage
            self.mileage = Mileage(metres + step[0], radians + step[1], jumps + jump, restarts + restart)
            # If a jump's speed is real, the next steps will show it.
            self._speeds = np.maximum(recent * np.exp(-seconds / _MEMORY), np.minimum(step, reach) / seconds)
        self._last = stamp_ns, pose
