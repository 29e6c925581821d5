"""Runs the node's synchronizer for each camera of a bag, and keeps the frames in the order of recording."""

from collections import deque
from collections.abc import Callable, Iterator, Sequence
from dataclasses import fields, replace
from typing import Any

from dbow_loop.config import Config
from dbow_loop.frame import Frame
from dbow_loop.inputs.synchronizer import MAX_WAITING, Auxiliary, Synchronizer
from dbow_loop.inputs.transforms import StaticTransforms
from dbow_loop.replay.bag_topics import CameraTopics
from dbow_loop.replay.recording import Record
from dbow_loop.replay.salvage import Topic

_AUXILIARIES = [field.name for field in fields(Frame) if field.kw_only]
_BY_STAMP = ("depth", "right", "odometry")


class BagSynchronizer:
    def __init__(
        self,
        cameras: Sequence[CameraTopics],
        config: Config,
        transforms: StaticTransforms,
        warn: Callable[[str], None],
    ) -> None:
        self._cameras = cameras
        self._synchronizers: dict[Topic, Synchronizer] = {}
        for topic, auxiliaries in cameras:
            source = auxiliaries.get(Auxiliary.ODOMETRY) or auxiliaries.get(Auxiliary.TRIGGER)
            rig = source.name if source else ""
            self._synchronizers[topic] = Synchronizer(config, topic.name, rig, transforms.lookup, warn)
            for auxiliary in auxiliaries:
                self._synchronizers[topic].expect(auxiliary)
        self._records = deque[tuple[Topic, Record]]()
        self._joined = {topic: deque[Frame]() for topic in self._synchronizers}
        self._owners: dict[str, Topic] = {}  # of each frame_id
        self._stamps: dict[str, int] = {}  # each camera's last

    def add_record(self, topic: Topic, record: Record) -> None:
        self._records.append((topic, record))
        self._synchronizers[topic].add_frame(record.frame())

    def add_auxiliary(self, topic: Topic, message: Any) -> None:
        for camera, auxiliaries in self._cameras:
            for auxiliary in (kind for kind, source in auxiliaries.items() if source == topic):
                self._synchronizers[camera].add(auxiliary, message)

    def ready(self) -> Iterator[Record]:
        for topic, synchronizer in self._synchronizers.items():
            self._joined[topic].extend(synchronizer.ready())
        # A camera that has stopped must not hold up the others for ever.
        limit = MAX_WAITING * len(self._synchronizers)
        while self._records and (self._joined[self._records[0][0]] or len(self._records) > limit):
            yield self._next()

    def flush(self) -> Iterator[Record]:
        while self._records:
            yield self._next()

    def _next(self) -> Record:
        topic, record = self._records.popleft()
        joined = self._joined[topic]
        frame = joined.popleft() if joined else self._synchronizers[topic].release_oldest()
        own = self._owners.setdefault(frame.camera, topic) == topic
        camera = frame.camera if own else f"{topic.name}:{frame.camera}"
        auxiliaries = {name: getattr(frame, name) for name in _AUXILIARIES}
        if frame.stamp_ns == self._stamps.get(camera):  # a clock that stands joins anything with anything
            auxiliaries |= dict.fromkeys(_BY_STAMP)
        self._stamps[camera] = frame.stamp_ns
        return replace(record, stamp_ns=frame.stamp_ns, camera=camera, auxiliaries=auxiliaries)
