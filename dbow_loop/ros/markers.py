"""`~/markers`: the current session's path and loops, where the odometry puts them."""

from collections import deque
from collections.abc import Iterable
from dataclasses import dataclass, field
from threading import Lock

import numpy as np
from geometry_msgs.msg import Point
from rclpy.node import Node
from std_msgs.msg import ColorRGBA, Header
from visualization_msgs.msg import Marker, MarkerArray

from dbow_loop.result import KeyframeInfo, Loop

_MOST = 2000  # points of a path, and loops, which bounds memory and the time to draw
PATH_COLOUR, LOOP_COLOUR = ColorRGBA(r=0.2, g=0.6, b=1.0, a=1.0), ColorRGBA(r=0.2, g=0.9, b=0.2, a=1.0)
_WIDTH = 0.03  # metres

Key = tuple[str, int]  # a keyframe's frame_id and stamp


@dataclass
class _Trail:
    """One camera's keyframes. A long one keeps every second, then every fourth, and so on."""

    world: str
    rig: str
    positions: dict[int, np.ndarray] = field(default_factory=dict)  # by stamp
    stride: int = 1
    count: int = 0

    def add(self, stamp_ns: int, position: np.ndarray) -> None:
        if self.count % self.stride:
            self.positions.pop(next(reversed(self.positions), stamp_ns), None)  # the tip moves on
        self.count += 1
        self.positions[stamp_ns] = position
        if len(self.positions) > _MOST:
            self.positions, self.stride = dict(list(self.positions.items())[::2]), 2 * self.stride


class Markers:
    """The worker records, and the executor draws."""

    def __init__(self, node: Node) -> None:
        self._publisher = node.create_publisher(MarkerArray, "~/markers", 1)
        self._lock = Lock()
        self._trails: dict[str, _Trail] = {}
        self._loops: deque[tuple[Key, Key, np.ndarray, np.ndarray]] = deque(maxlen=_MOST)

    def add(
        self, keyframe: KeyframeInfo, loops: Iterable[Loop], odometry: np.ndarray, world: str, rig: str
    ) -> None:
        with self._lock:
            trail = self._trails.setdefault(keyframe.frame_id, _Trail(world, rig))
            trail.add(keyframe.stamp_ns, odometry[:3, 3])
            for loop in loops:
                # Another session's or robot's odometry has another origin.
                other = self._trails.get(loop.match.frame_id)
                comparable = loop.match.session == keyframe.session and other and other.rig == rig
                if comparable and loop.match_odometry is not None:
                    nearest = min(trail.positions, key=lambda stamp: abs(stamp - loop.query.stamp_ns))
                    ends = trail.positions[nearest], loop.match_odometry[:3, 3]
                    self._loops.append((_key(loop.query), _key(loop.match), *ends))

    def erase(self, frame_id: str, stamp_ns: int) -> None:
        with self._lock:
            if frame_id in self._trails:
                self._trails[frame_id].positions.pop(stamp_ns, None)
            self._loops = deque((ends for ends in self._loops if (frame_id, stamp_ns) not in ends[:2]), _MOST)

    def retract(self, loops: Iterable[Loop]) -> None:
        pairs = {(_key(loop.query), _key(loop.match)) for loop in loops}
        with self._lock:
            self._loops = deque((ends for ends in self._loops if ends[:2] not in pairs), _MOST)

    def clear(self) -> None:
        with self._lock:
            self._trails.clear()
            self._loops.clear()

    def publish(self) -> None:
        """Draw everything anew, if anyone looks."""
        if not self._publisher.get_subscription_count():
            return
        with self._lock:
            trails = {name: (t.world, list(t.positions.values())) for name, t in self._trails.items()}
            loops = list(self._loops)
        markers = [Marker(action=Marker.DELETEALL)]
        for name, (world, positions) in trails.items():
            ends = [end for query, _, *pair in loops if query[0] == name for end in pair]
            for title, kind, colour, points in (
                ("path", Marker.LINE_STRIP, PATH_COLOUR, positions),
                ("loops", Marker.LINE_LIST, LOOP_COLOUR, ends),
            ):
                if len(points) > 1:  # RViz shows an error for less than a line
                    markers.append(to_marker(world, f"{name} {title}", kind, colour, np.array(points)))
        self._publisher.publish(MarkerArray(markers=markers))


def to_marker(frame_id: str, name: str, kind: int, colour: ColorRGBA, points: np.ndarray) -> Marker:
    marker = Marker(header=Header(frame_id=frame_id), ns=name, type=kind, color=colour)
    marker.scale.x = _WIDTH
    marker.scale.y = _WIDTH if kind == Marker.POINTS else 0.0  # RViz warns of one on a line
    marker.points = [Point(x=x, y=y, z=z) for x, y, z in points.tolist()]
    return marker


def _key(keyframe: KeyframeInfo) -> Key:
    return keyframe.frame_id, keyframe.stamp_ns
