"""What the node publishes of the pose graph: `~/pose`, `~/path`, `~/graph`, and map→odom on /tf."""

import time
from importlib.util import find_spec
from threading import Event, Thread

import numpy as np
from geometry_msgs.msg import PoseStamped, PoseWithCovarianceStamped, TransformStamped
from nav_msgs.msg import Path
from rclpy.node import Node
from std_msgs.msg import ColorRGBA
from visualization_msgs.msg import Marker, MarkerArray

from dbow_loop.config import Config
from dbow_loop.errors import ConfigError
from dbow_loop.frontend.timeline import SECOND
from dbow_loop.graph.back_end import Located
from dbow_loop.graph.pose_graph import View
from dbow_loop.ros.inputs import latched
from dbow_loop.ros.markers import LOOP_COLOUR, PATH_COLOUR, to_marker
from dbow_loop.ros.messages import fits_header, to_header, to_pose
from dbow_loop.support import rigid

_TF_PERIOD = 1 / 30
_LEAD = SECOND // 2  # as with AMCL, so that a lookup at the time of the newest scan never extrapolates
_LIVE = 5 * SECOND  # stamps this near to the system's clock are taken to be of it
_MAP_COLOUR = ColorRGBA(r=0.7, g=0.7, b=0.7, a=1.0)


class Poses:
    def __init__(self, node: Node, map_frame: str) -> None:
        self._frame, self._last = map_frame, (0, np.zeros((4, 4)))
        self._pose = node.create_publisher(PoseWithCovarianceStamped, "~/pose", latched(1))
        self._path = node.create_publisher(Path, "~/path", latched(1))
        self._graph = node.create_publisher(MarkerArray, "~/graph", latched(1))

    @property
    def is_watched(self) -> bool:
        return bool(self._path.get_subscription_count() or self._graph.get_subscription_count())

    def publish_pose(self, located: Located) -> None:
        """A frame's pose goes out again only if the graph has moved it."""
        if located.estimate and fits_header(located.stamp_ns):
            pose, covariance, *_ = located.estimate
            if located.stamp_ns == self._last[0] and np.abs(pose - self._last[1]).max() < 1e-6:
                return
            self._last = located.stamp_ns, pose
            axes = np.kron(np.eye(2), pose[:3, :3])  # ROS wants it along the map frame's
            message = PoseWithCovarianceStamped(header=to_header(located.stamp_ns, self._frame))
            message.pose.pose = to_pose(rigid.to_values(pose))
            message.pose.covariance = (axes @ covariance @ axes.T).ravel()
            self._pose.publish(message)

    def publish_view(self, view: View) -> None:
        poses = [
            PoseStamped(header=to_header(stamp_ns, self._frame), pose=to_pose(rigid.to_values(pose)))
            for stamp_ns, pose in zip(view.stamps_ns.tolist(), view.path, strict=True)
        ]
        self._path.publish(Path(header=poses[-1].header if poses else to_header(0, self._frame), poses=poses))
        parts = (
            ("keyframes", Marker.POINTS, _MAP_COLOUR, view.keyframes),
            ("path", Marker.LINE_STRIP, PATH_COLOUR, view.path[:, :3, 3]),
            ("loops", Marker.LINE_LIST, LOOP_COLOUR, view.loops.reshape(-1, 3)),
        )
        markers = [to_marker(self._frame, *part) for part in parts if len(part[-1]) > 1]
        self._graph.publish(MarkerArray(markers=[Marker(action=Marker.DELETEALL), *markers]))


class Broadcaster:
    """Repeats the newest map→odom on a thread of its own, which waits for neither frames nor the graph."""

    def __init__(self, node: Node, config: Config) -> None:
        if not (config.optimize and config.map_frame):
            raise ConfigError("parameter publish_tf needs optimize and a map_frame")
        if not find_spec("tf2_msgs"):
            raise ConfigError("parameter publish_tf needs the ROS package tf2_msgs")
        from tf2_msgs.msg import TFMessage

        self._message, self._frame = TFMessage, config.map_frame
        self._publisher = node.create_publisher(TFMessage, "/tf", 100)
        self._corrections: dict[str, np.ndarray] = {}  # by the odometry's frame; replaced, never changed
        self._heard = 0, 0
        self._stop = Event()
        self._thread = Thread(target=self._run, name="tf", daemon=True)

    def start(self) -> None:
        self._thread.start()

    def hear(self, stamp_ns: int) -> None:
        """Note the stamp of an input that has just arrived. The node follows no /clock."""
        self._heard = stamp_ns, time.time_ns()

    def set(self, located: dict[str, Located]) -> None:
        """Take the bodies by their odometry's frames. One that has no place in the map gets no transform."""
        self._corrections = {
            frame: rigid.to_values(each.estimate.pose @ rigid.inverse(each.odometry))
            for frame, each in located.items()
            if each.estimate
        }

    def close(self) -> None:
        self._stop.set()
        self._thread.join()

    def _run(self) -> None:
        last, due = 0, time.monotonic()
        while not self._stop.wait(max(0.0, due - time.monotonic())):
            due = max(due + _TF_PERIOD, time.monotonic())
            stamp_ns = self._now() + _LEAD
            if last - 2 * SECOND < stamp_ns <= last:  # tf2 warns of a repeated stamp
                stamp_ns = last + 1000
            last = stamp_ns
            if fits_header(stamp_ns) and (corrections := self._corrections):
                transforms = [self._transform(stamp_ns, *each) for each in corrections.items()]
                self._publisher.publish(self._message(transforms=transforms))

    def _now(self) -> int:
        stamp_ns, arrival = self._heard
        if abs(stamp_ns - arrival) < _LIVE:
            return time.time_ns() + max(0, stamp_ns - arrival)
        # A simulator or a bag may have been paused.
        return stamp_ns + min(max(time.time_ns() - arrival, 0), SECOND)

    def _transform(self, stamp_ns: int, child: str, values: np.ndarray) -> TransformStamped:
        message = TransformStamped(header=to_header(stamp_ns, self._frame), child_frame_id=child)
        shift = message.transform.translation
        shift.x, shift.y, shift.z = values[:3].tolist()
        message.transform.rotation = to_pose(values).orientation
        return message
