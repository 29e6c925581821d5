"""One camera topic and its companions, joined into frames. It lives on the executor's thread."""

import time
from collections import deque
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

from geometry_msgs.msg import PoseStamped
from nav_msgs.msg import Odometry
from rclpy.node import Node
from sensor_msgs.msg import CameraInfo, PointCloud2
from std_msgs.msg import Header

from dbow_loop.config import Config
from dbow_loop.frame import Frame
from dbow_loop.joiner import Companion, Joiner
from dbow_loop.messages import frame_from
from dbow_loop.ros.health import QUIET_SECONDS, Health
from dbow_loop.ros.inputs import Input, published_types
from dbow_loop.ros.messages import IMAGE_TYPES, depth_type, image_topic
from dbow_loop.ros.topics import FEATURES, IMAGE, Topics
from dbow_loop.ros.transforms import Transforms

# Messages that DDS holds during a pause of the executor. It overwrites the oldest when more come.
_IMAGE_HISTORY, _POSE_HISTORY = 30, 1000
_TRIGGER_TYPES = (Header, PoseStamped, Odometry)


@dataclass(frozen=True)
class Joined:
    frame: Frame
    header: Header  # as it arrived; a trigger may have changed the frame's stamp
    world: str  # the frame_id that its odometry is given in


class Camera:
    """Asks `admit` about each frame that arrives, and later hands those it admits to `deliver`, in order."""

    def __init__(
        self,
        node: Node,
        config: Config,
        topics: Topics,
        transforms: Transforms,
        health: Health,
        admit: Callable[[Header], bool],
        deliver: Callable[[Joined], None],
    ) -> None:
        self.topics = topics
        self._node, self._config, self._transforms, self._health = node, config, transforms, health
        self._admit, self._deliver = admit, deliver
        self._joiner = self._new_joiner()
        self._waiting: deque[tuple[float, Header]] = deque()  # the joiner's frames, with their arrival
        self._last_arrival = time.monotonic()
        self._is_followed = False
        self._world = self._body = ""

        # The executor serves subscriptions in this order, so companions that are there go in first.
        image_type = IMAGE_TYPES[config.image_transport]
        self._companions: dict[Companion, Input] = {}
        self._subscribe(Companion.CAMERA_INFO, CameraInfo, _IMAGE_HISTORY)
        self._subscribe(Companion.RIGHT_INFO, CameraInfo, _IMAGE_HISTORY)
        self._subscribe(Companion.DEPTH, depth_type(topics.names[Companion.DEPTH.value]), _IMAGE_HISTORY)
        self._subscribe(Companion.RIGHT, image_type, _IMAGE_HISTORY)
        self._subscribe(Companion.ODOMETRY, Odometry, _POSE_HISTORY)
        self._features = self._input(FEATURES, PointCloud2, self._on_features, _IMAGE_HISTORY)
        self._images = self._input(IMAGE, image_type, self._on_image, _IMAGE_HISTORY)

    def follow_publishers(self) -> None:
        """Wait for the companions that have a publisher, and for no others."""
        trigger = Companion.TRIGGER
        self._follow_trigger()
        for source in (self._images, self._features, *self._companions.values()):
            source.follow_publishers()
        for companion in Companion:
            # A user who names a trigger wants no other keyframes, also before the stack has started.
            if self._is_published(companion) or (companion is trigger and "trigger" in self.topics.remapped):
                self._joiner.expect(companion)
            else:
                self._joiner.forget(companion)

    def check(self) -> None:
        """Release what has waited too long, and report what is missing. Call it once a second."""
        self.follow_publishers()
        self._pass_on(self._joiner.ready())
        # The joiner counts time in later frames' stamps, and those stop coming when the camera does.
        while self._waiting and time.monotonic() - self._waiting[0][0] > self._config.sync_wait:
            self._pass_on([self._joiner.release_oldest()])
        silence = time.monotonic() - self._last_arrival
        if silence > QUIET_SECONDS - 0.5:
            self._health.warn(
                f"silence {self.topics.base}",
                f"no image on {self._images.topic} for {silence:.0f} s: {self._explain_silence()}",
            )
        elif self._is_followed:
            self._check_companions()

    def reset(self) -> None:
        """Pass on the frames that wait, and forget every companion's messages."""
        self._pass_on(self._joiner.flush())
        self._joiner = self._new_joiner()
        self.follow_publishers()

    def _new_joiner(self) -> Joiner:
        topic, rig = self.topics.base, self.topics.names[Companion.ODOMETRY.value]
        warn = partial(self._health.warn, f"joining {topic}")
        return Joiner(self._config, topic, rig, self._transforms.static.lookup, warn)

    def _input(self, role: str, kind: type, callback: Callable[[Any], None], history: int) -> Input:
        topic, on_lost = self.topics.names[role], self._health.lost if role in (IMAGE, FEATURES) else None
        return Input(self._node, kind, topic, self._health.guarded(callback), history, on_lost)

    def _subscribe(self, companion: Companion, kind: type, history: int) -> None:
        callback = partial(self._on_companion, companion)
        self._companions[companion] = self._input(companion.value, kind, callback, history)

    def _follow_trigger(self) -> None:
        """A subscription needs the trigger's type, which only a publisher tells."""
        names = published_types(self._node, self.topics.names[Companion.TRIGGER.value])
        kinds = [kind for kind in _TRIGGER_TYPES if kind.__name__ in names]
        current = self._companions.get(Companion.TRIGGER)
        if kinds and (current is None or current.kind not in kinds):
            if current is not None:
                current.close()
            self._subscribe(Companion.TRIGGER, kinds[0], _POSE_HISTORY)

    def _is_published(self, companion: Companion) -> bool:
        return companion in self._companions and self._companions[companion].is_published

    def _on_companion(self, companion: Companion, message: Any) -> None:
        if companion is Companion.ODOMETRY or (
            hasattr(message, "pose") and not self._is_published(Companion.ODOMETRY)
        ):
            self._world, self._body = message.header.frame_id, getattr(message, "child_frame_id", "")
        self._joiner.add(companion, message)
        self._pass_on(self._joiner.ready())

    def _on_features(self, message: PointCloud2) -> None:
        self._add(message, self._features)

    def _on_image(self, message: Any) -> None:
        self._add(message, self._images)

    def _add(self, message: Any, source: Input) -> None:
        if not self._is_followed:  # the first frame may come before the timer has seen its companions
            self._is_followed = True
            self.follow_publishers()
        if source is self._images and self._features.is_published:
            self._health.count("received")
            self._health.count("ignored")
            return
        self._last_arrival = time.monotonic()
        self._health.solved(f"silence {self.topics.base}")
        frame = frame_from(message)
        self._health.received(self.topics.base, frame, source.is_lossy and not self._config.all_frames)
        if self._admit(message.header):
            self._waiting.append((self._last_arrival, message.header))
            self._joiner.add_frame(frame)
            self._pass_on(self._joiner.ready())

    def _pass_on(self, frames: list[Frame]) -> None:
        for frame in frames:
            # Some stacks name their world as the child, and its way to the camera is no mounting.
            has_body = frame.odometry is not None and self._body not in ("", self._world)
            if has_body and frame.mounting is None and not self._config.mounting:
                frame = replace(frame, mounting=self._transforms.moving(self._body, frame))
            self._deliver(Joined(frame, self._waiting.popleft()[1], self._world))

    def _explain_silence(self) -> str:
        if self._features.is_published:
            return f"{self._features.topic} has a publisher and takes its place, but nothing arrives"
        chosen = self._config.image_transport
        for transport in sorted(IMAGE_TYPES, key=lambda name: name != chosen):
            kind = IMAGE_TYPES[transport].__name__
            for topic in (image_topic(self.topics.base, transport), self.topics.base):
                if kind not in published_types(self._node, topic):
                    continue
                if transport != chosen:
                    return f"{topic} carries {kind}; set image_transport to {transport}"
                if topic == self._images.topic:
                    return "it has a publisher, but nothing arrives"
        return "nothing publishes images there; remap `image`, or launch with image:=TOPIC"

    def _check_companions(self) -> None:
        """Warn of a companion that the user named and that cannot arrive."""
        for companion in Companion:
            if companion.value in self.topics.remapped and not self._is_published(companion):
                topic = self.topics.names[companion.value]
                others = " and ".join(sorted(published_types(self._node, topic)))
                problem = f"carries {others}, which is the wrong type" if others else "has no publisher"
                self._health.warn(f"missing {topic}", f"{companion.value}: {topic} {problem}")
