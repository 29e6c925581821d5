"""The topics that the node publishes its results on."""

from collections.abc import Callable

import numpy as np
from nav_msgs.msg import Path
from rclpy.duration import Duration
from rclpy.node import Node
from sensor_msgs.msg import Image, PointCloud2
from std_msgs.msg import Header

from dbow_loop.drawing import draw_match
from dbow_loop.result import KeyframeInfo, Result
from dbow_loop.ros import tables
from dbow_loop.ros.messages import keyframe_header, to_cloud, to_image, to_path

HISTORY = 1000  # messages that a slow subscriber may fall behind
PICTURE_HISTORY = 10


class Outputs:
    """Publishes results, reliably."""

    def __init__(self, node: Node, thumbnail: Callable[[KeyframeInfo], np.ndarray]) -> None:
        self._thumbnail = thumbnail
        self._loops = node.create_publisher(Path, "~/loops", HISTORY)
        self._details = node.create_publisher(PointCloud2, "~/loop_details", HISTORY)
        self._matches = node.create_publisher(PointCloud2, "~/matches", HISTORY)
        self._keyframes = node.create_publisher(Header, "~/keyframes", HISTORY)
        self._processed = node.create_publisher(Header, "~/processed", HISTORY)
        self._pictures = node.create_publisher(Image, "~/debug_image", PICTURE_HISTORY)

    def publish(self, result: Result) -> None:
        """Publish a keyframe's loops, and then the keyframe."""
        if result.keyframe is None:
            return
        header = keyframe_header(result.keyframe)
        if loops := result.loops:
            # A header cannot name a keyframe of another session, whose stamps may have been used again.
            if current := [loop for loop in loops if loop.match.session == loop.query.session]:
                self._loops.publish(to_path(header, current))
            self._details.publish(to_cloud(header, tables.loop_details(loops)))
            self._matches.publish(to_cloud(header, tables.matches(loops)))
            if self._pictures.get_subscription_count():
                best = loops[0]
                picture = draw_match(best, self._thumbnail(best.query), self._thumbnail(best.match))
                self._pictures.publish(to_image(header, picture))
        self._keyframes.publish(header)

    def acknowledge(self, header: Header) -> None:
        """Say that the node is done with a frame, whatever became of it."""
        self._processed.publish(header)

    def flush(self) -> None:
        """Give subscribers a moment to receive the last loops, which would vanish with the node."""
        for publisher in (self._loops, self._details, self._matches):
            publisher.wait_for_all_acked(Duration(seconds=0.3))
