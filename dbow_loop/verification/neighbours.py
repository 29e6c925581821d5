"""Scale from one camera and odometry: the keyframes next to an anchor, placed by the odometry."""

import numpy as np

from dbow_loop.geometry.bundle import Neighbour
from dbow_loop.geometry.correspondences import counterparts
from dbow_loop.geometry.observations import Observations, middle
from dbow_loop.keyframe import Keyframe
from dbow_loop.map.keyframe_map import KeyframeMap
from dbow_loop.support import rigid

_STEPS = (1, 2, 4)  # of travel, tried in turn on each side
_PARALLAX = 0.04  # the median in radians that is worth stopping at
_MIN_BASELINE = 0.03  # metres
_MIN_MATCHES = 15
_METRES, _SHARE_OF_BASELINE = 0.003, 0.02  # the odometry's assumed noise between neighbours
_RADIANS, _SHARE_OF_TURN = np.radians(0.3), 0.02


def odometry_neighbours(anchor: Keyframe, keyframes: KeyframeMap) -> list[Neighbour]:
    """At most one keyframe before the anchor and one after it."""
    trajectory, found = keyframes.trajectory(anchor.info), []
    if anchor.sensors.camera_pose is None or not trajectory.entries:
        return []
    for side in (-1, 1):
        nearby = dict.fromkeys(trajectory.nearest(anchor.distance + side * steps) for steps in _STEPS)
        best, enough = None, 0.0
        entries = [s for s in nearby if side * (s.info.id - anchor.info.id) > 0]
        for entry in entries:
            steps = abs(entry.distance - anchor.distance)
            if steps < enough and entry is not entries[-1]:
                continue
            if neighbour := _placed(anchor, keyframes[entry.info.id]):
                best, parallax = neighbour, _parallax(anchor, neighbour)
                if parallax >= _PARALLAX:
                    break
                enough = steps * _PARALLAX / max(parallax, 1e-9)  # if it grows with the travel
        found += [best] if best else []
    return found


def _placed(anchor: Keyframe, other: Keyframe) -> Neighbour | None:
    here, there = anchor.sensors.camera_pose, other.sensors.camera_pose
    if here is None or there is None or other.sensors.calibration is None:
        return None
    if not (other.sensors.trusted and anchor.sensors.smoothly_joined(other.sensors)):
        return None
    pose = rigid.inverse(here) @ there
    baseline, turn = rigid.lengths(rigid.to_motion(pose))
    if baseline < _MIN_BASELINE or ((rows := counterparts(anchor, other)) >= 0).sum() < _MIN_MATCHES:
        return None
    noise = np.repeat([_METRES + _SHARE_OF_BASELINE * baseline, _RADIANS + _SHARE_OF_TURN * turn], 3)
    return Neighbour(Observations.of(other).take(rows), pose, np.diag(noise**-2.0))


def _parallax(anchor: Keyframe, neighbour: Neighbour) -> float:
    own = Observations.of(anchor)
    rows = (own.seen & neighbour.observations.seen).nonzero()[0]
    x, y, z = neighbour.pose[:3, :2] @ neighbour.observations.measured[rows, :2].T + neighbour.pose[:3, 2:3]
    return middle(np.hypot(x / z - own.measured[rows, 0], y / z - own.measured[rows, 1])) if len(rows) else 0
