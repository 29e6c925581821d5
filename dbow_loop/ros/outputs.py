"""The topics that the node publishes its results on."""

from collections.abc import Callable, Sequence

import numpy as np
from diagnostic_msgs.msg import DiagnosticArray, DiagnosticStatus, KeyValue
from nav_msgs.msg import Path
from rclpy.duration import Duration
from rclpy.node import Node
from rclpy.publisher import Publisher
from sensor_msgs.msg import Image, PointCloud2
from std_msgs.msg import Header, UInt32

from dbow_loop.result import KeyframeInfo, Loop, by_query
from dbow_loop.ros import tables
from dbow_loop.ros.inputs import latched
from dbow_loop.ros.messages import fits_header, keyframe_header, to_cloud, to_image, to_path
from dbow_loop.verification.drawing import draw_match

HISTORY = 1000  # messages that a slow subscriber may fall behind
PICTURE_HISTORY = 10


class Outputs:
    """Publishes results, reliably."""

    def __init__(
        self, node: Node, pose_frame: str, thumbnail: Callable[[KeyframeInfo], np.ndarray | None]
    ) -> None:
        self._pose_frame, self._thumbnail = pose_frame, thumbnail
        self._loops = node.create_publisher(Path, "~/loops", HISTORY)
        self._details = node.create_publisher(PointCloud2, "~/loop_details", HISTORY)
        self._retracted = node.create_publisher(Path, "~/retracted", HISTORY)
        self._retracted_details = node.create_publisher(PointCloud2, "~/retracted_details", HISTORY)
        self._matches = node.create_publisher(PointCloud2, "~/matches", HISTORY)
        self._keyframes = node.create_publisher(Header, "~/keyframes", HISTORY)
        self._processed = node.create_publisher(Header, "~/processed", HISTORY)
        self._pictures = node.create_publisher(Image, "~/debug_image", PICTURE_HISTORY)
        self._places = node.create_publisher(DiagnosticArray, "~/places", HISTORY)
        self._session = node.create_publisher(UInt32, "~/session", latched(1))

    def start_session(self, session: int) -> None:
        self._session.publish(UInt32(data=session))

    def publish(self, keyframe: KeyframeInfo, loops: Sequence[Loop], is_stored: bool) -> None:
        """Publish the loops, each under its own query, and then the keyframe, if the map holds it."""
        groups = by_query(loops)
        for query, own in groups.items():
            self._announce(own, query.session, self._loops, self._details)
            self._matches.publish(to_cloud(keyframe_header(query), tables.matches(own)))
        if is_stored:
            self._keyframes.publish(keyframe_header(keyframe))
        if groups and self._pictures.get_subscription_count():
            best = [*groups.values()][-1][0]  # of the newest query
            picture = draw_match(best, self._thumbnail(best.query), self._thumbnail(best.match))
            self._pictures.publish(to_image(keyframe_header(best.query), picture))

    def retract(self, loops: Sequence[Loop], session: int) -> None:
        for own in by_query(loops).values():
            self._announce(own, session, self._retracted, self._retracted_details)

    def _announce(self, loops: Sequence[Loop], session: int, paths: Publisher, details: Publisher) -> None:
        """Publish the loops of one query."""
        if not fits_header(loops[0].query.stamp_ns):  # of a map that was made offline
            return
        header = keyframe_header(loops[0].query)
        # A header cannot name a keyframe of another session, whose stamps may have been used again.
        if current := [loop for loop in loops if loop.match.session == loop.query.session == session]:
            paths.publish(to_path(header, current))
        details.publish(to_cloud(header, tables.loop_details(loops, self._pose_frame)))

    def name_place(self, keyframe: KeyframeInfo, labels: Sequence[tuple[str, float]]) -> None:
        """Publish a keyframe's labels with their scores, best first."""
        values = [KeyValue(key=label, value=f"{score:.3f}") for label, score in labels]
        status = DiagnosticStatus(name=labels[0][0], values=values)
        self._places.publish(DiagnosticArray(header=keyframe_header(keyframe), status=[status]))

    def acknowledge(self, header: Header) -> None:
        """Say that the node is done with a frame, whatever became of it."""
        self._processed.publish(header)

    def flush(self) -> None:
        """Give subscribers a moment to receive the last loops, which would vanish with the node."""
        retractions = self._retracted, self._retracted_details
        for publisher in (self._loops, self._details, self._matches, self._keyframes, *retractions):
            publisher.wait_for_all_acked(Duration(seconds=0.3))
