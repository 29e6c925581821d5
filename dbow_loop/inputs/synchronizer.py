"""Joins the frames of one topic with their auxiliary topics and TF, by stamp. It reads no clock.

This is the one path from messages to frames: the node and the replay of a bag only feed it.
"""

from collections import deque
from collections.abc import Callable, Iterable, Sequence
from dataclasses import replace
from typing import Any, NamedTuple

from dbow_loop.config import Config
from dbow_loop.frame import Frame
from dbow_loop.inputs.body import Body, OdometryPose
from dbow_loop.inputs.messages import stamp_of
from dbow_loop.inputs.optics import Optics
from dbow_loop.inputs.poses import MAX_POSES
from dbow_loop.inputs.stamped import Stream, remember
from dbow_loop.inputs.topics import INFOS, Auxiliary, CameraTopics, Timing
from dbow_loop.inputs.transforms import TransformBuffer

MAX_WAITING = 128  # frames
_RECENT = 16  # frames, of which more than three quarters make a camera its topic's only one
_OF_THE_BODY = (Auxiliary.ODOMETRY, Auxiliary.TRIGGER)


class Joined(NamedTuple):
    frame: Frame
    world: str  # the frame_id that its odometry is given in


class _Waiting(NamedTuple):
    frame: Frame
    by_stamp: bool  # False if its stamp repeats or is out of line, and would join it with another moment
    undecided: bool = False  # stamped in the past: the camera's next frame tells if the clock was set back


class Synchronizer:
    """Every frame that goes in comes out once, in order, with the auxiliary inputs that came in time.

    A frame waits only for auxiliary inputs that were expected or have been seen, and for at most `sync_wait`
    seconds of later frames. Call `ready` after each addition, and `flush` when input has paused or ended.
    """

    def __init__(
        self,
        config: Config,
        cameras: Sequence[CameraTopics],
        position: int,
        owners: dict[str, str],
        warn: Callable[[str], None],
    ) -> None:
        """Use `synchronizers`. `owners` is shared, and holds the topic that first used each frame_id."""
        self.on_odometry: Callable[[OdometryPose], None] = lambda pose: None  # with each pose as it arrives
        self.expects_tf = False  # whether the first frames wait for it
        self.topics = cameras[position]
        self._config, self._timing, self._warn = config, Timing.of(config), warn
        self._is_first, self._is_alone, self._owners = position == 0, len(cameras) == 1, owners
        self._transforms = TransformBuffer(self._timing.span)
        self._waiting, self._released = deque[_Waiting](), deque[Joined]()
        self.reset()

    def __len__(self) -> int:
        """The frames that have not come out yet."""
        return len(self._waiting) + len(self._released)

    @property
    def needs_tf(self) -> bool:
        """False once the odometry, the mounting and the depth's place are known without /tf."""
        is_depth_placed = bool(self._recent) and self._optics.places_depth(self._recent[-1])
        return self._body.needs_tf or (Auxiliary.DEPTH in self._expected and not is_depth_placed)

    @property
    def has_tf_odometry(self) -> bool:
        return self._body.has_tf_odometry

    def reset(self) -> None:
        """Forget all messages but the static transforms, which are not sent again."""
        self._release_all()
        self._transforms.forget_motion()
        self._optics = Optics(self._config, self.topics, self._transforms, self._warn, self._is_first)
        self._body = Body(self._config, self.topics, self._transforms, self._is_alone)
        self._body.on_odometry = lambda pose: self.on_odometry(pose)
        self._expected: set[Auxiliary] = set()
        self._triggers = Stream[None](MAX_POSES, self._timing.span)
        self._answered: dict[str, int] = {}  # each camera's last trigger
        self._clocks: dict[str, Stream[None]] = {}  # each camera's last stamps
        self._recent = deque[str](maxlen=_RECENT)
        self._first_stamps: list[int] = []  # two, since one may be wrong

    def expect(self, auxiliary: Auxiliary) -> None:
        """Wait for an auxiliary input before its first message, because its topic is known to exist."""
        self._expected.add(auxiliary)
        self._body.expects_topic = Auxiliary.ODOMETRY in self._expected

    def forget(self, auxiliary: Auxiliary) -> None:
        """Stop waiting for an auxiliary input whose publisher has gone, until it sends again."""
        self._expected.discard(auxiliary)
        self._body.expects_topic = Auxiliary.ODOMETRY in self._expected

    def add_frame(self, frame: Frame, is_damaged: bool = False) -> None:
        """A damaged message's frame only keeps its place: its stamp and frame_id are guesses."""
        waiting = _Waiting(frame, False) if is_damaged else self._follow_clock(frame)
        if not is_damaged:
            self._recent.append(frame.camera)
            if (
                not self._is_alone
                and self._owners.get(frame.camera, self.topics.frames) == self.topics.frames
            ):
                remember(self._owners, frame.camera, self.topics.frames)
        if waiting.by_stamp and len(self._first_stamps) < 2:
            self._first_stamps.append(frame.stamp_ns)
        self._waiting.append(waiting)

    def add(self, auxiliary: Auxiliary, message: Any) -> None:
        """Take in an auxiliary input's ROS message. A trigger is a Header, a PoseStamped or an Odometry."""
        self.expect(auxiliary)
        if auxiliary is Auxiliary.TRIGGER:
            self._triggers.add(stamp_of(message), None)
        if auxiliary not in _OF_THE_BODY:
            self._optics.add(auxiliary, message)
        elif hasattr(message, "pose"):
            self._body.add(auxiliary, message)

    def add_transforms(self, transforms: Iterable[Any], topic: str) -> None:
        """Take in TransformStamped messages. They are static if the topic's name ends in tf_static."""
        self._body.add_transforms(transforms, topic)

    def ready(self) -> list[Joined]:
        """The frames that have all their auxiliary inputs, or have waited long enough."""
        while self._waiting and (self._is_overdue() or not self._lacks_auxiliaries(*self._waiting[0])):
            self._release()
        return [self._released.popleft() for _ in range(len(self._released))]

    def release_oldest(self) -> Joined:
        """The frame that has waited longest, with whatever it has."""
        if not self._released:
            self._release()
        return self._released.popleft()

    def flush(self) -> list[Joined]:
        self._release_all()
        return self.ready()

    def _follow_clock(self, frame: Frame) -> _Waiting:
        """Return the frame, with whether its stamp can be trusted."""
        clock = self._clocks.get(frame.camera) or Stream[None](2)
        remember(self._clocks, frame.camera, clock)
        before, restarts = clock.stamps[-1:], clock.restarts
        is_repeat, was_in_line = frame.stamp_ns in before, not clock.has_stray
        by_stamp = not is_repeat and clock.add(frame.stamp_ns, None)
        if clock.restarts > restarts:
            while self._waiting and not self._waiting[0].undecided:  # the old time's
                self._release()
            self._waiting = deque(_Waiting(each.frame, each.undecided) for each in self._waiting)
            streams: list[Stream[Any]] = [self._triggers, *self._optics.streams, *self._body.histories]
            for stream in streams:
                stream.rewind(before[-1], clock.stamps[0])
            self._first_stamps, self._answered = [], {}
            self._clocks = {frame.camera: clock}
        elif any(each.undecided for each in self._waiting):
            self._waiting = deque(
                each._replace(undecided=False) if each.frame.camera == frame.camera else each
                for each in self._waiting
            )
        return _Waiting(frame, by_stamp, undecided=was_in_line and clock.has_stray)

    def _is_overdue(self) -> bool:
        # Two later frames count: one stamp may be wrong, and a sparse camera's depth may be a frame late.
        if len(self._waiting) < 3:
            return False
        first, *later = (self._waiting[position].frame.stamp_ns for position in (0, -2, -1))
        return len(self._waiting) > MAX_WAITING or all(abs(s - first) >= self._timing.wait for s in later)

    def _is_sole(self, frame: Frame) -> bool:
        return 4 * self._recent.count(frame.camera) > 3 * len(self._recent)

    def _lacks_auxiliaries(self, frame: Frame, by_stamp: bool, undecided: bool) -> bool:
        if not by_stamp:
            return undecided and bool(self._expected.difference(INFOS) or self._body.has_tf_odometry)
        stamp, tolerance = frame.stamp_ns, self._timing.tolerance
        if Auxiliary.TRIGGER in self._expected:
            trigger = self._triggers.nearest(stamp, tolerance)
            if trigger is None:
                return not self._triggers.stamps or self._triggers.stamps[-1] < stamp
            if trigger[0] > stamp + tolerance // 4 and not self._next_stamps(frame):
                return True  # the next frame may be nearer to it
        is_starting = any(abs(stamp - first) <= self._timing.wait for first in self._first_stamps)
        return self._body.lacks(frame, is_starting, self.expects_tf) or any(
            self._optics.lacks(auxiliary, frame, self._is_sole(frame), is_starting)
            for auxiliary in self._expected.difference(_OF_THE_BODY)
        )

    def _next_stamps(self, frame: Frame) -> list[int]:
        frames = (each.frame for each in self._waiting if each.frame.camera == frame.camera)
        return [later.stamp_ns for later in frames if later.stamp_ns > frame.stamp_ns]

    def _release_all(self) -> None:
        while self._waiting:
            self._release()

    def _release(self) -> None:
        frame, by_stamp, _ = self._waiting.popleft()
        found: dict[str, Any] = {"primary": self._is_first}
        if Auxiliary.TRIGGER in self._expected:
            # The frame takes the trigger's stamp, which names the SLAM system's own keyframe.
            trigger = self._trigger(frame) if by_stamp else None
            frame = replace(frame, keyframe=trigger is not None)
            found["stamp_ns"] = frame.stamp_ns if trigger is None else trigger
        found |= self._optics.fields(frame, self._is_sole(frame), by_stamp)
        found |= self._body.fields(frame, by_stamp, found.get("stamp_ns", frame.stamp_ns))
        if self._owners.get(frame.camera, self.topics.frames) != self.topics.frames:
            found["camera"] = f"{self.topics.frames}:{frame.camera}"
        self._released.append(Joined(replace(frame, **found), self._body.world(frame.camera)))

    def _trigger(self, frame: Frame) -> int | None:
        """The stamp of the trigger that picks this frame, as the nearest to it."""
        trigger = self._triggers.nearest(frame.stamp_ns, self._timing.tolerance)
        if trigger is None or (stamp := trigger[0]) == self._answered.get(frame.camera):
            return None
        if any(abs(later - stamp) < abs(frame.stamp_ns - stamp) for later in self._next_stamps(frame)):
            return None
        remember(self._answered, frame.camera, stamp)
        return stamp


def synchronizers(
    config: Config, cameras: Sequence[CameraTopics], warn: Callable[[str], None] = lambda text: None
) -> list[Synchronizer]:
    """One for each camera topic. `calibration` and an unnamed `mounting` are for the first."""
    owners: dict[str, str] = {}
    return [Synchronizer(config, cameras, position, owners, warn) for position in range(len(cameras))]
