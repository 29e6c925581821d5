"""Plays frames into a running node, as fast as it takes them and no faster."""

import json
import os
import posixpath
import time
from collections.abc import Callable, Iterable
from dataclasses import dataclass, field
from functools import partial
from typing import Any

import rclpy
from rcl_interfaces.srv import GetParameters
from rclpy.client import Client
from rclpy.exceptions import NameValidationException
from rclpy.executors import SingleThreadedExecutor
from rclpy.expand_topic_name import expand_topic_name
from rclpy.parameter import parameter_value_to_python
from rclpy.publisher import Publisher
from std_msgs.msg import Header
from std_srvs.srv import Trigger

from dbow_loop.config import PARAMETERS, Config
from dbow_loop.errors import DbowLoopError, InputError
from dbow_loop.frame import Frame
from dbow_loop.inputs.topics import Auxiliary
from dbow_loop.ros.frame_messages import LOSS, MOUNTING, roles_of, to_messages
from dbow_loop.ros.outputs import HISTORY
from dbow_loop.ros.topics import FEATURES, IMAGE


@dataclass
class _Channel:
    """One of the node's cameras."""

    topics: dict[str, str]  # by role
    roles: set[str] = field(default_factory=set)  # the auxiliary inputs that it has been sent so far
    rig: str | None = None


class Player:
    """Sends one frame and its auxiliary inputs at a time, and waits for its header on `~/processed`.

    `target` is the node's full name. Every wait ends with an error after `timeout` seconds, or as soon as
    `is_alive` says that the node's process is gone.
    """

    def __init__(self, target: str, timeout: float, is_alive: Callable[[], bool] = lambda: True) -> None:
        try:
            self._target = expand_topic_name(target, "player", "/")
        except (NameValidationException, ValueError) as error:
            raise InputError(f"node {target!r} is not a valid ROS name") from error
        self.namespace = self._target.rpartition("/")[0]
        self._timeout, self._is_alive = timeout, is_alive
        self._awaited: Header | None = None
        self._publishers: dict[str, Publisher] = {}  # by topic
        self._cameras: dict[str, _Channel] = {}  # by frame_id
        self._node = rclpy.create_node(f"dbow_loop_player_{os.getpid()}", start_parameter_services=False)
        self._executor = SingleThreadedExecutor()
        self._executor.add_node(self._node)
        self.listen(Header, "processed", self._on_processed)

    def listen(self, kind: type, output: str, callback: Callable) -> None:
        """Subscribe to one of the node's outputs, or a full name. Before `connect`, it misses nothing."""
        self._node.create_subscription(kind, posixpath.join(self._target, output), callback, HISTORY)

    def subscribers(self, output: str) -> int:
        return self._node.count_subscribers(f"{self._target}/{output}")

    def connect(self) -> Config:
        """Wait until the node is ready for frames, and return its parameters."""
        values = self.call(GetParameters, "get_parameters", names=list(PARAMETERS)).values
        given = dict(zip(PARAMETERS, map(parameter_value_to_python, values), strict=False))
        if not given or None in given.values():
            raise InputError(f"node {self._target} is not a loop_node of this version")
        self._config = Config().updated(given)
        mounting = {MOUNTING: f"{self._target}/mounting"}
        self._channels = [
            _Channel(topics | mounting | {LOSS: topics[Auxiliary.ODOMETRY.value]})
            for topics in self._ask_for_topics()
        ]
        return self._config

    def play(self, frames: Iterable[Frame]) -> int:
        """Return the number of frames sent, once the node has processed the last. Call `connect` first."""
        count, body = 0, f"{self._node.get_name()}_body"
        stamps: dict[str, int] = {}  # each camera's last
        is_held = (
            False  # the node holds a frame from the past, until the next shows if the clock was set back
        )
        for frame in frames:
            if frame.keyframe is False:  # the node would hold it, unanswered, until the next trigger
                continue
            channel = self._channel(frame)
            channel.roles |= roles_of(frame)
            # This is done while the node works on the frame before.
            messages = to_messages(frame, channel.roles, channel.topics, self._config.image_transport, body)
            if not is_held:
                self._wait_until_processed(count)
            is_held = not is_held and frame.stamp_ns < stamps.get(frame.camera, frame.stamp_ns)
            stamps[frame.camera] = frame.stamp_ns
            self._advertise({channel.topics[role]: type(message) for role, message in messages.items()})
            self._awaited = messages[IMAGE if IMAGE in messages else FEATURES].header
            for role, message in messages.items():
                self._publishers[channel.topics[role]].publish(message)
            count += 1
        self._wait_until_processed(count)
        return count

    def wait(self, is_done: Callable[[], bool], failure: str) -> None:
        """Receive messages until `is_done`. `failure` says what the node did wrong if that never happens."""
        deadline = time.monotonic() + self._timeout
        while not is_done():
            if not self._is_alive():
                raise DbowLoopError(f"node {self._target} has stopped")
            if time.monotonic() > deadline:
                raise DbowLoopError(f"node {self._target} {failure} (waited {self._timeout:g} s)")
            self._executor.spin_once(timeout_sec=0.05)

    def close(self) -> None:
        self._executor.shutdown()
        self._node.destroy_node()

    def _channel(self, frame: Frame) -> _Channel:
        """The first camera gets the node's first, and the others theirs in order. Any more share the last."""
        if frame.camera not in self._cameras:
            taken = list(self._cameras.values())
            free = [c for c in self._channels[0 if frame.primary else 1 :] if not any(c is t for t in taken)]
            self._cameras[frame.camera] = free[0] if free else self._channels[-1]
        channel = self._cameras[frame.camera]
        if channel.rig is None and frame.odometry is not None:
            channel.rig = frame.rig
        mixes_odometry = frame.odometry is not None and frame.rig != channel.rig
        if mixes_odometry or (frame.right is not None and len(self._cameras) > len(self._channels)):
            raise InputError(f"camera {frame.camera!r} needs topics of its own; set the node's `cameras`")
        rectified = self._config.rectified(channel.topics[IMAGE])
        matters = self._config.calibration or (frame.calibration and frame.calibration.distortion)
        if matters and self._config.rectification == "auto" and rectified != frame.rectified:
            word = "rectified" if frame.rectified else "raw"
            raise InputError(f"the images are {word}, unlike the node's topic; set its `rectification`")
        return channel

    def _advertise(self, kinds: dict[str, type]) -> None:
        new: dict[str, Publisher] = {
            topic: self._node.create_publisher(kind, topic, 2)
            for topic, kind in kinds.items()
            if topic not in self._publishers
        }
        if new:
            self._publishers |= new
            self._ask_for_topics()  # which makes the node look for auxiliary inputs
            for topic in new:
                self.wait(partial(self._is_subscribed, topic), f"does not subscribe to {topic}")

    def _ask_for_topics(self) -> list[dict[str, str]]:
        return json.loads(self.call(Trigger, "topics").message)

    def call(self, kind: Any, service: str, **request: object) -> Any:
        """Call one of the node's services, or a full name."""
        # The answer also shows that the server has discovered all our endpoints that predate the client.
        client: Client = self._node.create_client(kind, posixpath.join(self._target, service))
        calls: list[rclpy.Future] = []
        asked = 0.0

        def is_answered() -> bool:
            nonlocal asked
            # A service drops its answer if it has not discovered the client yet, so ask again.
            if client.service_is_ready() and time.monotonic() - asked > 1:
                asked = time.monotonic()
                calls.append(client.call_async(kind.Request(**request)))
            return any(call.done() for call in calls)

        self.wait(is_answered, "was not found; is it running, under that name and in this ROS_DOMAIN_ID?")
        self._node.destroy_client(client)
        return next(call.result() for call in calls if call.done())

    def _is_subscribed(self, topic: str) -> bool:
        subscribers = self._node.get_subscriptions_info_by_topic(topic)
        is_listed = any(f"{s.node_namespace.rstrip('/')}/{s.node_name}" == self._target for s in subscribers)
        return is_listed and self._publishers[topic].get_subscription_count() > 0

    def _wait_until_processed(self, sent: int) -> None:
        def is_processed() -> bool:
            if self._awaited is not None and not self._node.count_publishers(f"{self._target}/processed"):
                raise DbowLoopError(f"node {self._target} has stopped, after {sent - 1} frames")
            return self._awaited is None

        self.wait(is_processed, f"stopped answering after {sent - 1} frames")

    def _on_processed(self, header: Header) -> None:
        if header == self._awaited:
            self._awaited = None
