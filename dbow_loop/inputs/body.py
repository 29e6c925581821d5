"""The body that carries a camera: its odometry, from a topic, a trigger or TF, and the camera's mounting."""

from collections.abc import Callable, Iterable
from typing import Any, NamedTuple

import numpy as np

from dbow_loop.config import Config
from dbow_loop.frame import Frame
from dbow_loop.inputs.messages import frame_name, pose_from, stamp_of, variances_from
from dbow_loop.inputs.poses import LossWatch, PoseHistory, Sample
from dbow_loop.inputs.topics import Auxiliary, CameraTopics, Timing
from dbow_loop.inputs.transforms import Chain, TransformBuffer, is_static

_HUGE_VARIANCE = 999.0  # m²; trackers that are lost send 9999 or more
_LEAP = 100.0  # times the last variance; a filter's own grows smoothly, and without bound


class OdometryPose(NamedTuple):
    """One pose of the odometry, as it arrives."""

    rig: str
    world: str  # the odometry's frame
    body: str  # empty if the messages name none
    stamp_ns: int
    pose: np.ndarray | None  # None while it is lost


class _PoseTopic:
    """The poses of an Odometry or PoseStamped topic."""

    def __init__(self, span_ns: int) -> None:
        self.history = PoseHistory(span_ns=span_ns)
        self.world = self.body = ""
        self._variance: float | None = None  # of the last pose that was not lost

    def add(self, message: Any) -> np.ndarray | None:
        pose = None if self._is_lost(message) else pose_from(message)
        names = frame_name(message.header.frame_id), frame_name(getattr(message, "child_frame_id", ""))
        if names != (self.world, self.body) and (pose is not None or self.history.latest is None):
            self.world, self.body = names
            self.history.cut()
        self.history.add_pose(stamp_of(message), pose)
        return pose

    def _is_lost(self, message: Any) -> bool:
        position, speed = variances_from(message)
        if position >= _HUGE_VARIANCE and (
            not 0 < speed < _HUGE_VARIANCE if self._variance is None else position > _LEAP * self._variance
        ):
            return True
        self._variance = position
        return False


class _Source(NamedTuple):
    rig: str
    world: str
    body: str
    history: PoseHistory
    chain: Chain | None = None  # from TF; `history` is then its first moving link

    def at(self, stamp_ns: int, tolerance_ns: int) -> Sample | None:
        if self.chain is None:
            return self.history.at(stamp_ns, tolerance_ns)
        return self.chain.at(stamp_ns, tolerance_ns, self.history)


class Body:
    """The odometry is that of a topic; or else the trigger's poses; or else TF's, if `topics` allows it."""

    def __init__(
        self, config: Config, topics: CameraTopics, transforms: TransformBuffer, is_alone: bool = True
    ) -> None:
        """`is_alone` says that there is no other camera topic, so TF's robot must be this camera's."""
        self.on_odometry: Callable[[OdometryPose], None] = lambda pose: None
        self.expects_topic = False
        self._config, self._topics, self._transforms = config, topics, transforms
        self._timing = Timing.of(config)
        self._is_alone = is_alone
        self._poses: dict[Auxiliary, _PoseTopic] = {}
        self._losses = LossWatch()
        self._camera = ""  # the latest frame's
        self._announced: int | None = None  # the stamp of TF's latest pose

    @property
    def histories(self) -> list[PoseHistory]:
        return [topic.history for topic in self._poses.values()] + self._transforms.histories

    @property
    def needs_tf(self) -> bool:
        """Whether /tf may still have something to add."""
        source = self._source(self._camera)
        if source is None:
            return self.expects_topic or bool(self._config.odom_frame and self._topics.tf_odometry)
        if source.chain is not None:
            return True
        if not source.body or (self._config.mounting and self._is_alone):
            return False
        chain = self._transforms.chain(source.body, self._camera)
        return chain is None or bool(chain.histories)

    @property
    def has_tf_odometry(self) -> bool:
        source = self._source(self._camera)
        return source is not None and source.chain is not None

    def add(self, auxiliary: Auxiliary, message: Any) -> None:
        """Take in an Odometry or a PoseStamped."""
        if auxiliary not in self._poses:
            self._poses[auxiliary] = _PoseTopic(self._timing.span)
        topic = self._poses[auxiliary]
        pose = topic.add(message)
        if (source := self._source(self._camera)) and source.history is topic.history:
            self.on_odometry(OdometryPose(*source[:3], stamp_of(message), pose))

    def add_transforms(self, transforms: Iterable[Any], topic: str) -> None:
        self._transforms.add(transforms, topic)
        source = None if is_static(topic) else self._source(self._camera)
        if source and source.chain and (stamps := source.history.stamps) and stamps[-1] != self._announced:
            self._announced = stamps[-1]
            sample = source.at(stamps[-1], self._timing.wait)  # other links may not have come so far yet
            self.on_odometry(OdometryPose(*source[:3], stamps[-1], sample.pose if sample else None))

    def lacks(self, frame: Frame, is_starting: bool, expects_tf: bool) -> bool:
        """Whether a pose for the frame may still come. At the start, so may those of a silent topic."""
        self._camera, stamp = frame.camera, frame.stamp_ns
        source = self._source(frame.camera)
        if source is None:
            return is_starting and (self.expects_topic or expects_tf)
        if self.expects_topic and not source.history.has_reached(stamp):
            return bool(source.history.stamps) or is_starting
        mounting = self._mounting(source, frame.camera)
        if mounting is None and source.body and is_starting and expects_tf:
            return True
        links = [source.history] if source.chain else []
        links += [h for chain in (source.chain, mounting) if chain for h in chain.histories if h.has_moved]
        # Nothing tells that a link's publisher has gone, except its silence.
        alive = [link for link in links if link.stamps and stamp - link.stamps[-1] <= self._timing.wait]
        return not all(link.has_reached(stamp) for link in alive)

    def world(self, camera: str) -> str:
        """The frame that the camera's odometry is given in."""
        return source.world if (source := self._source(camera)) else ""

    def fields(self, frame: Frame, by_stamp: bool, trigger_ns: int) -> dict[str, Any]:
        """What it adds to the frame. Without `by_stamp`, only what holds at any time."""
        source, tolerance = self._source(frame.camera), self._timing.tolerance
        if source is None:
            return {"rig": self._topics.rig}
        found: dict[str, Any] = {"rig": source.rig}
        triggers = self._poses.get(Auxiliary.TRIGGER)
        if triggers and source.history is triggers.history:  # a trigger's pose is its own frame's alone
            sample = source.at(trigger_ns, 0) if frame.keyframe else None
        else:
            sample = source.at(frame.stamp_ns, tolerance) if by_stamp else None
        found["odometry"] = sample.pose if sample else None
        if by_stamp and frame.keyframe is not False:  # the detector does not look at the others
            found["odometry_lost"] = self._losses.was_lost(frame.camera, sample, source.history)
        chain = self._mounting(source, frame.camera)
        if chain and (by_stamp or not chain.histories) and (sample := chain.at(frame.stamp_ns, tolerance)):
            found["mounting"] = sample.pose
        return found

    def _source(self, camera: str) -> _Source | None:
        topic = self._poses.get(Auxiliary.ODOMETRY)
        if topic is None and not self.expects_topic:
            topic = self._poses.get(Auxiliary.TRIGGER)
            if topic is None:
                return self._tf_source(camera)
        return None if topic is None else _Source(self._topics.rig, topic.world, topic.body, topic.history)

    def _tf_source(self, camera: str) -> _Source | None:
        world, body = frame_name(self._config.odom_frame), frame_name(self._config.base_frame)
        chain = self._transforms.chain(world, body) if world and self._topics.tf_odometry else None
        if chain is None or not chain.histories:  # a static one only stands in for odometry that is missing
            return None
        if not (self._is_alone or self._config.mounting or self._transforms.chain(body, camera)):
            return None
        links = chain.up + chain.down
        topic = next(link.topic for link in links if link.poses is chain.histories[0])
        return _Source(topic, world, body, chain.histories[0], chain)

    def _mounting(self, source: _Source, camera: str) -> Chain | None:
        chain = self._transforms.chain(source.body, camera) if source.body and camera else None
        if chain and chain.histories:
            # A way that leads through the world holds the robot's own motion, and is no mounting.
            on_the_way = {source.body, *(link.parent for link in chain.up + chain.down)}
            return None if source.world in on_the_way else chain
        return chain
