"""The node: images in, loops out.

The executor's thread only receives, joins, queues and answers. Everything that touches the detector is a job
of the worker, so frames and commands take effect in the order in which they arrived.
"""

import json
from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial
from typing import Any, NoReturn

from rclpy.parameter import Parameter
from rclpy.publisher import Publisher, PublisherEventCallbacks
from std_msgs.msg import Header
from std_srvs.srv import SetBool, Trigger

from dbow_loop.errors import FrameError
from dbow_loop.frame import Frame
from dbow_loop.inputs.messages import stamp_of
from dbow_loop.inputs.synchronizer import synchronizers
from dbow_loop.ros.camera import Camera, Joined
from dbow_loop.ros.health import Health
from dbow_loop.ros.inputs import Input
from dbow_loop.ros.jobs import Jobs
from dbow_loop.ros.markers import Markers
from dbow_loop.ros.messages import fits_header
from dbow_loop.ros.outputs import HISTORY
from dbow_loop.ros.parameters import ConfiguredNode
from dbow_loop.ros.poses import Broadcaster
from dbow_loop.ros.topics import IMAGE, camera_topics
from dbow_loop.ros.tracking import Tracking
from dbow_loop.ros.transforms import Transforms
from dbow_loop.ros.worker import Worker

TICK_SECONDS = 1.0  # between looks at the publishers, diagnostics and markers


class LoopNode(ConfiguredNode):
    """Runs a `LoopDetector` on the cameras' topics."""

    def __init__(self, arguments: Sequence[str]) -> None:
        super().__init__(arguments)
        all_topics = camera_topics(self, self.config)  # a bad name should not cost the map a session
        self._health, self._markers = Health(self), Markers(self)
        self._broadcaster = Broadcaster(self, self.config) if self.config.publish_tf else None
        self._tracking = Tracking(self, self.config, self._health, self._broadcaster)
        self._worker = Worker()
        self._jobs = Jobs(self, self.config, self._health, self._markers, self._tracking, self._queue)
        self._worker.start()
        if self._broadcaster:
            self._broadcaster.start()
        self._is_paused = False

        joining = synchronizers(self.config, [t.camera for t in all_topics], self._warn_of_joining)
        self._cameras = [
            Camera(self, self.config, topics, synchronizer, self._health, self._admit, self._deliver)
            for topics, synchronizer in zip(all_topics, joining, strict=True)
        ]
        self._transforms = Transforms(self, self._cameras, self._health)
        erase = partial(self._queue, self._jobs.erase)
        self._erasures = Input(self, Header, self.resolve_topic_name("~/erase"), erase, HISTORY)
        self._serve("reset", self._reset)
        self._serve("pause", partial(self._set_paused, True))
        self._serve("resume", partial(self._set_paused, False))
        self._serve("topics", self._list_topics)
        self.create_service(SetBool, "~/localization", self._on_localization)
        self.create_timer(TICK_SECONDS, self._health.guarded(self._on_timer))
        self.get_logger().info(f"listening on {', '.join(topics.names[IMAGE] for topics in all_topics)}")

    def close(self) -> None:
        self._worker.stop()
        self._tracking.close()
        self._jobs.close()
        self.destroy_node()

    def create_publisher(self, *arguments: Any, **options: Any) -> Publisher:
        """Without rclpy's default event handlers, each of which the executor would poll for every message."""
        events = PublisherEventCallbacks(use_default_callbacks=False)
        return super().create_publisher(*arguments, **options, event_callbacks=events)

    def on_config(self) -> None:
        self._queue(self._jobs.configure, self.config)

    def _queue(self, job: Callable[..., None], *arguments: object, holds_frame: bool = False) -> None:
        self._worker.add(partial(self._health.guarded(job), *arguments), holds_frame)

    def _admit(self, header: Header) -> bool:
        if self._broadcaster:
            self._broadcaster.hear(stamp_of(header))
        # Frames are dropped on arrival, so that a burst which a late auxiliary input sets free loses none.
        if self._is_paused:
            self._health.count("paused")
            self._queue(self._jobs.acknowledge, header)
        elif self._worker.waiting >= self.config.queue_size:
            self._health.dropped()
        else:
            return True
        return False

    def _warn_of_joining(self, text: str) -> None:
        self._health.warn(f"joining {text.partition(':')[0]}", text)

    def _deliver(self, joined: Joined) -> None:
        frame = joined.frame
        if not fits_header(frame.stamp_ns):  # no output could name it
            frame = Frame(_refuse_stamp, frame.stamp_ns, frame.camera)
        if frame.keyframe is False:  # it is only counted, so its data need not wait
            frame = replace(frame, image=None, features=None, depth=None, right=None)
        self._queue(self._jobs.process, replace(joined, frame=frame), holds_frame=frame.keyframe is not False)

    def _on_timer(self) -> None:
        for camera in self._cameras:
            camera.check()
        self._transforms.follow_publishers()
        self._erasures.follow_publishers()
        self._health.publish(self._worker.waiting, self._is_paused)
        self._markers.publish()
        self._queue(self._jobs.tick)

    def _serve(self, name: str, action: Callable[[], str]) -> None:
        self.create_service(Trigger, f"~/{name}", lambda *_: Trigger.Response(success=True, message=action()))

    def _reset(self) -> str:
        for camera in self._cameras:
            camera.reset()
        self._transforms.follow_publishers()
        self._queue(self._jobs.reset)
        kept = "; the map file keeps its keyframes" if self.config.map else " with an empty map"
        return f"the next frame starts a new session{kept}"

    def _set_paused(self, is_paused: bool) -> str:
        self._is_paused = is_paused
        text = "paused: frames are ignored" if is_paused else "resumed"
        self.get_logger().info(text)
        return text

    def _list_topics(self) -> str:
        # A caller that has just advertised an auxiliary input can now rely on it.
        for camera in self._cameras:
            camera.follow_publishers()
        self._transforms.follow_publishers()
        return json.dumps([camera.topics.names for camera in self._cameras])

    def _on_localization(self, request: SetBool.Request, _: SetBool.Response) -> SetBool.Response:
        result = self.set_parameters_atomically([Parameter("localization", value=request.data)])
        text = f"the next frames query the map{' without adding' if request.data else ' and add'} to it"
        return SetBool.Response(success=result.successful, message=result.reason or text)


def _refuse_stamp() -> NoReturn:
    raise FrameError("its nanoseconds carry the stamp past the last second that ROS has")
