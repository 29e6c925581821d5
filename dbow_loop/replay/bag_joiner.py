"""Runs the node's joiner for each camera of a bag, and keeps the frames in the order of recording."""

from collections import deque
from collections.abc import Callable, Iterator, Sequence
from dataclasses import fields, replace
from typing import Any

from dbow_loop.config import Config
from dbow_loop.frame import Frame
from dbow_loop.joiner import MAX_WAITING, Companion, Joiner
from dbow_loop.mountings import StaticTransforms
from dbow_loop.replay.bag_topics import CameraTopics
from dbow_loop.replay.recording import Record
from dbow_loop.replay.salvage import Topic

_COMPANIONS = [field.name for field in fields(Frame) if field.kw_only]
_BY_STAMP = ("depth", "right", "odometry")


class BagJoiner:
    def __init__(
        self,
        cameras: Sequence[CameraTopics],
        config: Config,
        transforms: StaticTransforms,
        warn: Callable[[str], None],
    ) -> None:
        self._cameras = cameras
        self._joiners: dict[Topic, Joiner] = {}
        for topic, companions in cameras:
            source = companions.get(Companion.ODOMETRY) or companions.get(Companion.TRIGGER)
            rig = source.name if source else ""
            self._joiners[topic] = Joiner(config, topic.name, rig, transforms.lookup, warn)
            for companion in companions:
                self._joiners[topic].expect(companion)
        self._records = deque[tuple[Topic, Record]]()
        self._joined = {topic: deque[Frame]() for topic in self._joiners}
        self._owners: dict[str, Topic] = {}  # of each frame_id
        self._stamps: dict[str, int] = {}  # each camera's last

    def add_record(self, topic: Topic, record: Record) -> None:
        self._records.append((topic, record))
        self._joiners[topic].add_frame(record.frame())

    def add_companion(self, topic: Topic, message: Any) -> None:
        for camera, companions in self._cameras:
            for companion in (kind for kind, source in companions.items() if source == topic):
                self._joiners[camera].add(companion, message)

    def ready(self) -> Iterator[Record]:
        for topic, joiner in self._joiners.items():
            self._joined[topic].extend(joiner.ready())
        # A camera that has stopped must not hold up the others for ever.
        limit = MAX_WAITING * len(self._joiners)
        while self._records and (self._joined[self._records[0][0]] or len(self._records) > limit):
            yield self._next()

    def flush(self) -> Iterator[Record]:
        while self._records:
            yield self._next()

    def _next(self) -> Record:
        topic, record = self._records.popleft()
        joined = self._joined[topic]
        frame = joined.popleft() if joined else self._joiners[topic].release_oldest()
        own = self._owners.setdefault(frame.camera, topic) == topic
        camera = frame.camera if own else f"{topic.name}:{frame.camera}"
        companions = {name: getattr(frame, name) for name in _COMPANIONS}
        if frame.stamp_ns == self._stamps.get(camera):  # a clock that stands joins anything with anything
            companions |= dict.fromkeys(_BY_STAMP)
        self._stamps[camera] = frame.stamp_ns
        return replace(record, stamp_ns=frame.stamp_ns, camera=camera, companions=companions)
