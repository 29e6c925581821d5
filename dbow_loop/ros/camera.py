"""One camera topic and its auxiliary inputs, joined into frames. It lives on the executor's thread."""

import time
from collections import deque
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from functools import partial
from typing import Any

from geometry_msgs.msg import PoseStamped
from nav_msgs.msg import Odometry
from rclpy.node import Node
from sensor_msgs.msg import CameraInfo, PointCloud2
from std_msgs.msg import Header

from dbow_loop.config import Config
from dbow_loop.frame import Frame
from dbow_loop.inputs.messages import frame_from
from dbow_loop.inputs.synchronizer import Synchronizer
from dbow_loop.inputs.topics import INFOS, Auxiliary
from dbow_loop.ros.health import QUIET_SECONDS, Health
from dbow_loop.ros.inputs import Input, published_types
from dbow_loop.ros.messages import IMAGE_TYPES, depth_type, image_topic
from dbow_loop.ros.topics import FEATURES, IMAGE, Topics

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
        synchronizer: Synchronizer,
        health: Health,
        admit: Callable[[Header], bool],
        deliver: Callable[[Joined], None],
    ) -> None:
        self.topics = topics
        self._node, self._config, self._health = node, config, health
        self._admit, self._deliver = admit, deliver
        self.synchronizer = synchronizer
        self._waiting: deque[tuple[float, Header]] = deque()  # the synchronizer's frames, with their arrival
        self._last_arrival = time.monotonic()
        self._is_followed = False

        # The executor serves subscriptions in this order, so auxiliary inputs that are there go in first.
        image_type = IMAGE_TYPES[config.image_transport]
        self._auxiliaries: dict[Auxiliary, Input] = {}
        for info in INFOS:
            self._subscribe(info, CameraInfo, _IMAGE_HISTORY)
        self._subscribe(Auxiliary.DEPTH, depth_type(topics.names[Auxiliary.DEPTH.value]), _IMAGE_HISTORY)
        self._subscribe(Auxiliary.RIGHT, image_type, _IMAGE_HISTORY)
        self._subscribe(Auxiliary.ODOMETRY, Odometry, _POSE_HISTORY)
        self._features = self._subscribe_to_frames(FEATURES, PointCloud2, self._on_features)
        self._images = self._subscribe_to_frames(IMAGE, image_type, self._on_image)

    def follow_publishers(self) -> None:
        """Wait for the auxiliary inputs that have a publisher, and for no others."""
        trigger = Auxiliary.TRIGGER
        self._follow_trigger()
        self._follow_odometry()
        for source in (self._images, self._features, *self._auxiliaries.values()):
            source.follow_publishers()
        for auxiliary in Auxiliary:
            # A user who names a trigger wants no other keyframes, also before the stack has started.
            if self._is_published(auxiliary) or (auxiliary is trigger and "trigger" in self.topics.remapped):
                self.synchronizer.expect(auxiliary)
            else:
                self.synchronizer.forget(auxiliary)

    def check(self) -> None:
        """Release what has waited too long, and report what is missing. Call it once a second."""
        self.follow_publishers()
        self._pass_on(self.synchronizer.ready())
        # The synchronizer counts time in later frames' stamps, and those stop coming when the camera does.
        while self._waiting and time.monotonic() - self._waiting[0][0] > self._config.sync_wait:
            self._pass_on([self.synchronizer.release_oldest()])
        silence = time.monotonic() - self._last_arrival
        if silence > QUIET_SECONDS - 0.5:
            self._health.warn(
                f"silence {self.topics.base}",
                f"no image on {self._images.topic} for {silence:.0f} s: {self._explain_silence()}",
            )
        elif self._is_followed:
            self._check_auxiliaries()

    def reset(self) -> None:
        """Pass on the frames that wait, and forget every auxiliary input's messages."""
        self._pass_on(self.synchronizer.flush())
        self.synchronizer.reset()
        self.follow_publishers()

    def add_transforms(self, transforms: Iterable[Any], topic: str) -> None:
        self.synchronizer.add_transforms(transforms, topic)
        self._pass_on(self.synchronizer.ready())

    def _subscribe_to_frames(self, role: str, kind: type, callback: Callable[[Any], None]) -> Input:
        topic, guarded = self.topics.names[role], self._health.guarded(callback)
        return Input(self._node, kind, topic, guarded, _IMAGE_HISTORY, self._health.lost)

    def _subscribe(self, auxiliary: Auxiliary, kind: type, history: int, topic: str = "") -> None:
        topic = topic or self.topics.names[auxiliary.value]
        callback = self._health.guarded(partial(self._on_auxiliary, auxiliary))
        source = Input(self._node, kind, topic, callback, history, may_be_latched=auxiliary in INFOS)
        self._auxiliaries[auxiliary] = source

    def _follow_trigger(self) -> None:
        """A subscription needs the trigger's type, which only a publisher tells."""
        names = published_types(self._node, self.topics.names[Auxiliary.TRIGGER.value])
        kinds = [kind for kind in _TRIGGER_TYPES if kind.__name__ in names]
        current = self._auxiliaries.get(Auxiliary.TRIGGER)
        if kinds and (current is None or current.kind not in kinds):
            if current is not None:
                current.close()
            self._subscribe(Auxiliary.TRIGGER, kinds[0], _POSE_HISTORY)

    def _follow_odometry(self) -> None:
        """Unless `odom` is remapped, robot_localization's topic stands in while nobody publishes it."""
        role, current = Auxiliary.ODOMETRY.value, self._auxiliaries[Auxiliary.ODOMETRY]
        if role in self.topics.remapped or "Odometry" in published_types(self._node, current.topic):
            return
        usual = self.topics.names[role]
        for topic in (usual, f"{usual.removesuffix(role)}odometry/filtered"):
            if "Odometry" in published_types(self._node, topic):
                current.close()
                self._subscribe(Auxiliary.ODOMETRY, Odometry, _POSE_HISTORY, topic)
                return

    def _is_published(self, auxiliary: Auxiliary) -> bool:
        return auxiliary in self._auxiliaries and self._auxiliaries[auxiliary].is_published

    def _on_auxiliary(self, auxiliary: Auxiliary, message: Any) -> None:
        self.synchronizer.add(auxiliary, message)
        self._pass_on(self.synchronizer.ready())

    def _on_features(self, message: PointCloud2) -> None:
        self._add(message, self._features)

    def _on_image(self, message: Any) -> None:
        self._add(message, self._images)

    def _add(self, message: Any, source: Input) -> None:
        if not self._is_followed:  # the first frame may come before the timer has seen its auxiliary inputs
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
            self.synchronizer.add_frame(frame)
            self._pass_on(self.synchronizer.ready())

    def _pass_on(self, frames: Iterable[tuple[Frame, str]]) -> None:
        for frame, world in frames:
            self._deliver(Joined(frame, self._waiting.popleft()[1], world))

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
        for topic, _ in self._node.get_topic_names_and_types():
            folder, _, transport = topic.rpartition("/")
            if (
                folder == self.topics.base
                and transport != "camera_info"
                and self._node.count_publishers(topic)
            ):
                return (
                    f"its transport {transport} is not supported; republish it as {' or '.join(IMAGE_TYPES)}"
                )
        return "nothing publishes images there; remap `image`, or launch with image:=TOPIC"

    def _check_auxiliaries(self) -> None:
        """Warn of an auxiliary input that the user named and that cannot arrive."""
        for auxiliary in Auxiliary:
            if auxiliary.value in self.topics.remapped and not self._is_published(auxiliary):
                topic = self.topics.names[auxiliary.value]
                others = " and ".join(sorted(published_types(self._node, topic)))
                problem = f"carries {others}, which is the wrong type" if others else "has no publisher"
                self._health.warn(f"missing {topic}", f"{auxiliary.value}: {topic} {problem}")
