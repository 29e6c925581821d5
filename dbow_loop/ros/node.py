"""The node: images in, loops out.

The executor's thread only receives, queues and answers. Everything that touches the detector is a job of the
worker, so frames and commands take effect in the order in which they arrived.
"""

import time
from functools import partial

from numba.core import event
from rclpy.impl.rcutils_logger import RcutilsLogger
from sensor_msgs.msg import CompressedImage, Image
from std_msgs.msg import Header
from std_srvs.srv import Trigger

from dbow_loop.detector import LoopDetector
from dbow_loop.frame import Frame
from dbow_loop.ros.health import QUIET_SECONDS, Health
from dbow_loop.ros.inputs import Input
from dbow_loop.ros.messages import IMAGE_TYPES, image_topic, to_frame
from dbow_loop.ros.outputs import Outputs
from dbow_loop.ros.parameters import ConfiguredNode
from dbow_loop.ros.worker import Worker

_DDS_HISTORY = 30  # covers a pause of the executor; DDS would drop uncounted what does not fit


class LoopNode(ConfiguredNode):
    """Runs a `LoopDetector` on the `image` topic."""

    def __init__(self) -> None:
        super().__init__()
        with event.install_listener("numba:compile", _CompileNotice(self.get_logger())):
            self._detector = LoopDetector(config=self.config)
            self._detector.warm_up()
        self._health = Health(self)
        self._outputs = Outputs(self, self._detector.thumbnail)
        self._worker = Worker(self.config.queue_size, self._health.failed)
        self._map_state = self._describe_map()

        self._base_topic = self.resolve_topic_name("image")
        transport = self.config.image_transport
        topic = image_topic(self._base_topic, transport)
        self._images = Input(self, IMAGE_TYPES[transport], topic, self._on_image, _DDS_HISTORY)
        self.create_service(Trigger, "~/reset", self._on_reset)
        self.create_timer(1.0, self._on_timer)
        self.get_logger().info(f"listening on {topic}")

    def close(self) -> None:
        self._worker.stop()
        self._detector.close()
        self._outputs.flush()
        self.destroy_node()

    # On the executor's thread

    def _on_image(self, message: Image | CompressedImage) -> None:
        frame = to_frame(message)
        self._health.received(frame, self._images.is_lossy and not self.config.all_frames)
        if not self._worker.offer(partial(self._process, frame, message.header)):
            self._health.dropped()

    def _on_reset(self, _: Trigger.Request, response: Trigger.Response) -> Trigger.Response:
        self._worker.command(self._reset)
        response.success, response.message = True, "the next frame starts a new session with an empty map"
        return response

    def _on_timer(self) -> None:
        self._images.follow_publishers()
        if self._health.silent_seconds > QUIET_SECONDS - 0.5:
            self._health.silent(self._images.topic, self._explain_silence())
        self._health.publish(waiting=len(self._worker), **self._map_state)

    def _explain_silence(self) -> str:
        for transport in sorted(IMAGE_TYPES, key=lambda name: name != self.config.image_transport):
            kind = IMAGE_TYPES[transport].__name__
            for topic in (image_topic(self._base_topic, transport), self._base_topic):
                if kind not in self._images.published_types(topic):
                    continue
                if transport != self.config.image_transport:
                    return f"{topic} carries {kind}; set image_transport to {transport}"
                if topic == self._images.topic:
                    return "it has a publisher, but nothing arrives"
        return "nothing publishes images there; remap `image`, or launch with image:=TOPIC"

    # On the worker's thread

    def _process(self, frame: Frame, header: Header) -> None:
        try:
            started = time.perf_counter()
            if self._detector.config is not self.config:
                self._detector.config = self.config
            result = self._detector.process(frame)
            self._outputs.publish(result)
            self._health.processed(result, time.perf_counter() - started)
            self._map_state = self._describe_map()
        finally:
            self._outputs.acknowledge(header)

    def _reset(self) -> None:
        self._detector.reset()
        self._map_state = self._describe_map()
        self.get_logger().info("reset: the map is empty")

    def _describe_map(self) -> dict[str, int]:
        return {"session": self._detector.session, "keyframes in map": len(self._detector)}


class _CompileNotice(event.Listener):
    """Explains a slow start. numba raises the event only for a kernel that its cache lacks."""

    def __init__(self, log: RcutilsLogger) -> None:
        self._log = log

    def on_start(self, _: event.Event) -> None:
        self._log.warning("compiling kernels for this machine; later starts will be quick", once=True)

    def on_end(self, _: event.Event) -> None:
        pass
