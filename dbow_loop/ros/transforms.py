"""The subscriptions to TF. They need tf2_msgs, which a minimal installation lacks, but not tf2_ros."""

from collections.abc import Callable, Sequence
from functools import partial
from importlib.util import find_spec
from typing import Any

from geometry_msgs.msg import TransformStamped
from rclpy.node import Node
from rclpy.subscription import Subscription

from dbow_loop.inputs.transforms import TF, TF_STATIC, is_static, transform_topics
from dbow_loop.ros.camera import Camera
from dbow_loop.ros.health import Health
from dbow_loop.ros.inputs import latched

_HISTORY = 100
_GLOBAL = (f"/{TF}", f"/{TF_STATIC}")


class Transforms:
    """Hands each camera `~/mounting`, and the TF topics of its namespace and above."""

    def __init__(self, node: Node, cameras: Sequence[Camera], health: Health) -> None:
        self._node, self._guarded = node, health.guarded
        self._listeners: dict[str, list[Camera]] = {}  # by topic, before remapping
        for camera in cameras if find_spec("tf2_msgs") else ():
            for topic in transform_topics(camera.topics.base):
                self._listeners.setdefault(topic, []).append(camera)
        self._subscriptions: dict[str, Subscription] = {}
        self._cameras = cameras
        self._mounting = node.create_subscription(
            TransformStamped, "~/mounting", self._guarded(partial(_mount, cameras)), _HISTORY
        )
        self.follow_publishers()

    def follow_publishers(self) -> None:
        """Following /tf is dear in Python, so it stops while no camera needs it. Call this now and then."""
        has_mounting = self._node.count_publishers(self._mounting.topic_name) > 0
        for camera in self._cameras:  # or a first image could overtake its mounting
            camera.synchronizer.expects_tf = has_mounting
        for topic, cameras in self._listeners.items():
            is_needed = is_static(topic) or any(camera.synchronizer.needs_tf for camera in cameras)
            if topic in self._subscriptions:
                if not is_needed:
                    self._node.destroy_subscription(self._subscriptions.pop(topic))
            elif is_needed and (topic in _GLOBAL or self._node.count_publishers(topic)):
                self._subscribe(topic, self._guarded(partial(_hand_out, cameras, topic)))

    def _subscribe(self, topic: str, callback: Callable[[Any], None]) -> None:
        from tf2_msgs.msg import TFMessage

        qos = latched(_HISTORY) if is_static(topic) else _HISTORY
        self._subscriptions[topic] = self._node.create_subscription(TFMessage, topic, callback, qos)


def _hand_out(cameras: Sequence[Camera], topic: str, message: Any) -> None:
    for camera in cameras:
        camera.add_transforms(message.transforms, topic)


def _mount(cameras: Sequence[Camera], message: TransformStamped) -> None:
    for camera in cameras:
        camera.add_transforms([message], TF_STATIC)
