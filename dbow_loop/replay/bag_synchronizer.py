"""Feeds a bag's messages to the synchronizers, and keeps the cameras' frames in the order of recording."""

from collections import Counter, deque
from collections.abc import Callable, Iterator, Sequence
from dataclasses import fields
from functools import partial
from typing import Any, NoReturn

from dbow_loop.config import Config
from dbow_loop.errors import FrameError
from dbow_loop.frame import Frame
from dbow_loop.inputs.messages import StoredImage, frame_from, stored_image
from dbow_loop.inputs.synchronizer import MAX_WAITING, Joined, synchronizers
from dbow_loop.inputs.transforms import is_static
from dbow_loop.replay.bag_topics import BagCamera
from dbow_loop.replay.recording import Record
from dbow_loop.replay.salvage import Topic

_AUXILIARIES = [field.name for field in fields(Frame) if field.kw_only]


class BagSynchronizer:
    def __init__(self, cameras: Sequence[BagCamera], config: Config, warn: Callable[[str], None]) -> None:
        self._cameras = cameras
        made = synchronizers(config, [camera.names for camera in cameras], warn)
        self._synchronizers = {camera.frames: each for camera, each in zip(cameras, made, strict=True)}
        for camera, synchronizer in zip(cameras, made, strict=True):
            synchronizer.expects_tf = not all(is_static(topic.name) for topic in camera.transforms)
            for auxiliary in camera.auxiliaries:
                synchronizer.expect(auxiliary)
        self._order = deque[tuple[Topic, str, Callable[[], StoredImage]]]()  # with its name and image
        self._joined = {topic: deque[Joined]() for topic in self._synchronizers}
        self._last = dict.fromkeys(self._synchronizers, Frame(None, 0))
        self._counts = Counter[Topic]()

    def add(self, topic: Topic, message: Any) -> None:
        """A damaged message is None."""
        for camera in self._cameras if message is not None else ():
            synchronizer = self._synchronizers[camera.frames]
            if topic in camera.transforms and (is_static(topic.name) or synchronizer.needs_tf):
                synchronizer.add_transforms(message.transforms, topic.name)
            for auxiliary in (kind for kind, source in camera.auxiliaries.items() if source == topic):
                synchronizer.add(auxiliary, message)
        if topic in self._synchronizers:
            self._add_frame(topic, message)

    def has_tf_odometry(self, camera: BagCamera) -> bool:
        return self._synchronizers[camera.frames].has_tf_odometry

    def ready(self) -> Iterator[Record]:
        for topic, synchronizer in self._synchronizers.items():
            self._joined[topic].extend(synchronizer.ready())
        # A camera that has stopped must not hold up the others for ever.
        limit = MAX_WAITING * len(self._synchronizers)
        while self._order and (self._joined[self._order[0][0]] or len(self._order) > limit):
            yield self._next()

    def flush(self) -> Iterator[Record]:
        while self._order:
            yield self._next()

    def _add_frame(self, topic: Topic, message: Any) -> None:
        name = f"message {self._counts[topic]}" + (f" of {topic.name}" if len(self._cameras) > 1 else "")
        self._counts[topic] += 1
        load: Callable[[], StoredImage]
        if message is None:  # its stamp is lost, and any other guess could pass for a jump in time
            frame = Frame(None, self._last[topic].stamp_ns + 1, self._last[topic].camera)
            load = partial(_refuse, "the message is damaged")
        elif (frame := frame_from(message)).features is None:
            load = partial(stored_image, message)
        else:
            load = partial(_refuse, "the frame has features and no image")
        self._last[topic] = frame
        self._order.append((topic, name, load))
        self._synchronizers[topic].add_frame(frame, is_damaged=message is None)

    def _next(self) -> Record:
        topic, name, load = self._order.popleft()
        joined = self._joined[topic]
        frame = (joined.popleft() if joined else self._synchronizers[topic].release_oldest()).frame
        auxiliaries = {field: getattr(frame, field) for field in _AUXILIARIES}
        return Record(name, frame.stamp_ns, frame.camera, load, auxiliaries)


def _refuse(reason: str) -> NoReturn:
    raise FrameError(reason)
