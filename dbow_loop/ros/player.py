"""Plays frames into a running node, as fast as it takes them and no faster."""

import os
import time
from collections.abc import Callable, Iterable
from contextlib import suppress

import rclpy
from rcl_interfaces.srv import GetParameters
from rclpy.client import Client
from rclpy.exceptions import NameValidationException
from rclpy.executors import SingleThreadedExecutor
from rclpy.expand_topic_name import expand_topic_name
from sensor_msgs.msg import CompressedImage, Image
from std_msgs.msg import Header

from dbow_loop.errors import DbowLoopError, FrameError, InputError
from dbow_loop.frame import Frame
from dbow_loop.images import to_grey
from dbow_loop.ros.messages import IMAGE_TYPES, image_topic, to_header, to_image
from dbow_loop.ros.outputs import HISTORY

_DISCOVERY_SECONDS = 10  # a node that answers has subscribed already


class Player:
    """Sends one frame at a time and waits for its header on the node's `~/processed`.

    `target` is the node's full name, and `topic` is relative to its namespace. Every wait ends with an error
    after `timeout` seconds, or as soon as `is_alive` says that the node's process is gone.
    """

    def __init__(
        self, target: str, topic: str, timeout: float, is_alive: Callable[[], bool] = lambda: True
    ) -> None:
        try:
            self._target = expand_topic_name(target, "player", "/")
            namespace, _, name = self._target.rpartition("/")
            self._topic = expand_topic_name(topic, name, namespace or "/")
        except (NameValidationException, ValueError) as error:
            raise InputError(f"node {target!r} or topic {topic!r} is not a valid ROS name") from error
        self._timeout, self._is_alive = timeout, is_alive
        self._awaited: Header | None = None
        self._node = rclpy.create_node(f"dbow_loop_player_{os.getpid()}", start_parameter_services=False)
        self._executor = SingleThreadedExecutor()
        self._executor.add_node(self._node)
        self.listen(Header, "processed", self._on_processed)

    def listen(self, kind: type, output: str, callback: Callable) -> None:
        """Subscribe to one of the node's outputs. Called before `connect`, it misses nothing."""
        self._node.create_subscription(kind, f"{self._target}/{output}", callback, HISTORY)

    def connect(self) -> None:
        """Wait until the node is ready for frames."""
        self._transport = self._ask_for_transport()
        topic = image_topic(self._topic, self._transport)
        self._publisher = self._node.create_publisher(IMAGE_TYPES[self._transport], topic, 1)
        self.wait(
            lambda: self._is_subscribed(topic) and self._publisher.get_subscription_count() > 0,
            f"does not subscribe to {topic}; name its image topic with --to",
            min(self._timeout, _DISCOVERY_SECONDS),
        )

    def play(self, frames: Iterable[Frame]) -> int:
        """Return the number of frames, once the node has processed the last. Call `connect` first."""
        count = 0
        for frame in frames:
            message = _to_message(frame, self._transport)  # while the node works on the frame before
            self._wait_until_processed(count)
            self._awaited = message.header
            self._publisher.publish(message)
            count += 1
        self._wait_until_processed(count)
        return count

    def wait(self, is_done: Callable[[], bool], failure: str, timeout: float | None = None) -> None:
        """Receive messages until `is_done`. `failure` says what the node did wrong if that never happens."""
        timeout = timeout or self._timeout
        deadline = time.monotonic() + timeout
        while not is_done():
            if not self._is_alive():
                raise DbowLoopError(f"node {self._target} has stopped")
            if time.monotonic() > deadline:
                raise DbowLoopError(f"node {self._target} {failure} (waited {timeout:g} s)")
            self._executor.spin_once(timeout_sec=0.05)

    def close(self) -> None:
        self._executor.shutdown()
        self._node.destroy_node()

    def _ask_for_transport(self) -> str:
        # The answer also shows that the node has discovered our subscriptions, which predate the client.
        client: Client = self._node.create_client(GetParameters, f"{self._target}/get_parameters")
        calls: list[rclpy.Future] = []
        asked = 0.0

        def is_answered() -> bool:
            nonlocal asked
            # A service drops its answer if it has not discovered the client yet, so ask again.
            if client.service_is_ready() and time.monotonic() - asked > 1:
                asked = time.monotonic()
                calls.append(client.call_async(GetParameters.Request(names=["image_transport"])))
            return any(call.done() for call in calls)

        self.wait(is_answered, "was not found; is it running, under that name and in this ROS_DOMAIN_ID?")
        values = next(answer for call in calls if (answer := call.result())).values
        if not values or values[0].string_value not in IMAGE_TYPES:
            raise InputError(f"node {self._target} is not a loop_node")
        return values[0].string_value

    def _is_subscribed(self, topic: str) -> bool:
        subscribers = self._node.get_subscriptions_info_by_topic(topic)
        return any(f"{s.node_namespace.rstrip('/')}/{s.node_name}" == self._target for s in subscribers)

    def _wait_until_processed(self, sent: int) -> None:
        def is_processed() -> bool:
            if self._awaited is not None and not self._node.count_publishers(f"{self._target}/processed"):
                raise DbowLoopError(f"node {self._target} has stopped, after {sent - 1} frames")
            return self._awaited is None

        self.wait(is_processed, f"stopped answering after {sent - 1} frames")

    def _on_processed(self, header: Header) -> None:
        if header == self._awaited:
            self._awaited = None


def _to_message(frame: Frame, transport: str) -> Image | CompressedImage:
    header = to_header(frame.stamp_ns, frame.camera)
    with suppress(FrameError):
        return to_image(header, to_grey(frame.image() if callable(frame.image) else frame.image), transport)
    # A broken frame is sent empty: the node then reports it, and numbers the rest as `dbow-loop run` does.
    return IMAGE_TYPES[transport](header=header)
