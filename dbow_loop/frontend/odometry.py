"""How far a rig's odometry has come, which bounds how far it can have drifted, and where it broke."""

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
        self._last: tuple[str, int, np.ndarray] | None = None  # camera, stamp and pose
        self._speeds: np.ndarray | None = None  # the highest of late
        self._missing: int | None = None  # the earliest stamp that had no pose, since the last that had

    def lose(self) -> None:
        """Break the chain: whatever the body does until the next pose goes unmeasured."""
        if self._last is not None:
            self.mileage = self.mileage.broken()
        self._last = self._missing = None

    def advance(self, camera: str, stamp_ns: int, pose: np.ndarray | None) -> None:
        if pose is None:
            if self._last is not None and stamp_ns > self._last[1]:
                self._missing = stamp_ns if self._missing is None else min(self._missing, stamp_ns)
            return
        if self._missing is not None and self._missing < stamp_ns:  # else that stamp was wrong
            self.lose()
        if self._last is not None:
            last_camera, last_stamp, last_pose = self._last
            if stamp_ns <= last_stamp and camera != last_camera:  # another camera of the rig was here first
                return
            self._step(last_pose, pose, max(abs(stamp_ns - last_stamp), 1) / SECOND)
        self._last, self._missing = (camera, stamp_ns, pose), None

    def _step(self, start: np.ndarray, end: np.ndarray, seconds: float) -> None:
        step = rigid.lengths(rigid.between(start, end))
        recent = step / seconds if self._speeds is None else self._speeds
        reach = _SMALL + _SURGE * recent * seconds
        jump = bool((step > reach).any())
        restart = jump and bool(np.linalg.norm(end[:3, 3]) <= reach[0])
        metres, radians, jumps, restarts = self.mileage
        self.mileage = Mileage(metres + step[0], radians + step[1], jumps + jump, restarts + restart)
        # If a jump's speed is real, the next steps will show it.
        forgotten = recent * np.exp(-min(seconds / _MEMORY, 1))  # a jump of the clock forgets no more
        self._speeds = np.maximum(forgotten, np.minimum(step, reach) / seconds)
