"""Joins the frames of one topic with their auxiliary topics, by stamp. It reads no clock."""

from collections import deque
from collections.abc import Callable
from dataclasses import replace
from enum import Enum
from typing import Any

import numpy as np

from dbow_loop.config import Config
from dbow_loop.errors import InputError
from dbow_loop.features.calibration import Calibration
from dbow_loop.frame import Frame
from dbow_loop.frontend.timeline import SECOND
from dbow_loop.inputs.messages import calibration_from, depth_from, image_from, pose_from, stamp_of
from dbow_loop.inputs.stamped import Stamped, pose_at

MAX_WAITING = 128  # frames, and messages of each auxiliary input that is an image
_MAX_POSES = 8192
_MAX_CAMERAS = 64  # frame_ids on one topic
STEREO_SHARE = 4  # of the tolerance: the rig's motion between the two images would pass for disparity

# Gives the pose of a camera's frame in a body's frame, or None: (body, camera) -> 4×4.
MountingLookup = Callable[[str, str], np.ndarray | None]


class Auxiliary(Enum):
    """The values are the node's topic names."""

    CAMERA_INFO = "camera_info"
    DEPTH = "depth"
    RIGHT = "right/image"
    RIGHT_INFO = "right/camera_info"
    ODOMETRY = "odom"
    TRIGGER = "trigger"


class Synchronizer:
    """Every frame that goes in comes out once, in order, with the auxiliary inputs that came in time.

    A frame waits only for auxiliary inputs that were expected or have been seen, and for at most `sync_wait`
    seconds of later frames. Call `ready` after each addition, and `flush` when input has paused or ended.
    """

    def __init__(
        self,
        config: Config,
        topic: str = "",
        rig: str = "",
        mounting: MountingLookup = lambda body, camera: None,
        warn: Callable[[str], None] = lambda text: None,
    ) -> None:
        """`topic` is the frames' resolved name. `rig` is shared by the joiners of one odometry topic."""
        self._rectified = config.rectified(topic)
        self._tolerance, self._wait = round(config.sync_tolerance * SECOND), round(config.sync_wait * SECOND)
        self._topic, self._rig, self._mounting, self._warn = topic, rig, mounting, warn
        self._waiting = deque[Frame]()
        self._newest: dict[Auxiliary, int | None] = {}  # stamps; None for one that is only expected
        self._first: int | None = None  # the first frame's stamp
        self._cameras: dict[str, int | None] = {}  # with the last trigger that each has answered
        self._calibrations: dict[str, Calibration | None] = {}
        self._right_calibration: Calibration | None = None
        self._body = ""  # the odometry's child frame
        self._buffers: dict[tuple[Auxiliary, str], Stamped[Any]] = {}  # depth is kept by frame_id

    def __len__(self) -> int:
        """The frames that wait."""
        return len(self._waiting)

    def expect(self, auxiliary: Auxiliary) -> None:
        """Wait for an auxiliary input before its first message, because its topic is known to exist."""
        self._newest.setdefault(auxiliary, None)

    def forget(self, auxiliary: Auxiliary) -> None:
        """Stop waiting for an auxiliary input whose publisher has gone, until it sends again."""
        self._newest.pop(auxiliary, None)

    def add_frame(self, frame: Frame) -> None:
        self._first = frame.stamp_ns if self._first is None else self._first
        if len(self._cameras) < _MAX_CAMERAS:
            self._cameras.setdefault(frame.camera, None)
        self._waiting.append(frame)

    def add(self, auxiliary: Auxiliary, message: Any) -> None:
        """Take in an auxiliary input's ROS message. A trigger is a Header, a PoseStamped or an Odometry."""
        stamp = self._newest[auxiliary] = stamp_of(message)
        source = getattr(message, "header", message).frame_id.lstrip("/")
        if auxiliary in (Auxiliary.CAMERA_INFO, Auxiliary.RIGHT_INFO):
            self._add_calibration(auxiliary, source, message)
            return
        value: Any
        if auxiliary is Auxiliary.DEPTH:
            value = depth_from(message)
        elif auxiliary is Auxiliary.RIGHT:
            value = image_from(message)
        else:
            value = pose_from(message)
            if auxiliary is Auxiliary.ODOMETRY or Auxiliary.ODOMETRY not in self._newest:
                self._body = getattr(message, "child_frame_id", "")
            if value is None and auxiliary is Auxiliary.ODOMETRY:
                return
        buffer = self._buffer(auxiliary, source if auxiliary is Auxiliary.DEPTH else "")
        buffer.add(stamp, value)
        buffer.keep(stamp - 2 * self._wait - 10 * SECOND, stamp + 3 * SECOND)  # time may jump back

    def ready(self) -> list[Frame]:
        """The frames that have all their auxiliary inputs, or have waited long enough."""
        frames = []
        while self._waiting and (self._overdue() or not self._lacks_auxiliaries(self._waiting[0])):
            frames.append(self.release_oldest())
        return frames

    def release_oldest(self) -> Frame:
        """The frame that has waited longest, with whatever it has."""
        return self._joined(self._waiting.popleft())

    def flush(self) -> list[Frame]:
        return [self.release_oldest() for _ in range(len(self._waiting))]

    def _add_calibration(self, auxiliary: Auxiliary, source: str, info: Any) -> None:
        try:
            calibration = calibration_from(info, self._rectified)
        except InputError as error:
            calibration = None
            self._warn(f"{auxiliary.value} of {self._topic} is not used: {error}")
        if auxiliary is Auxiliary.RIGHT_INFO:
            self._right_calibration = calibration
        elif source in self._calibrations or len(self._calibrations) < _MAX_CAMERAS:
            self._calibrations[source] = calibration

    def _buffer(self, auxiliary: Auxiliary, source: str = "") -> Stamped[Any]:
        new: Stamped[Any] = Stamped(
            MAX_WAITING if auxiliary in (Auxiliary.DEPTH, Auxiliary.RIGHT) else _MAX_POSES
        )
        if len(self._buffers) >= _MAX_CAMERAS:
            return self._buffers.get((auxiliary, source), new)
        return self._buffers.setdefault((auxiliary, source), new)

    def _overdue(self) -> bool:
        waited = abs(self._waiting[-1].stamp_ns - self._waiting[0].stamp_ns)
        # The second newest frame counts, so a sparse camera's other inputs may follow its next image.
        before = self._waiting[max(len(self._waiting) - 2, 0)]
        return len(self._waiting) > MAX_WAITING or (waited > self._wait and before is not self._waiting[0])

    def _lacks_auxiliaries(self, frame: Frame) -> bool:
        if Auxiliary.TRIGGER in self._newest:
            newest = self._newest[Auxiliary.TRIGGER]
            trigger = self._buffer(Auxiliary.TRIGGER).nearest(frame.stamp_ns, self._tolerance)
            if trigger is None:
                return newest is None or newest < frame.stamp_ns
            if trigger[0] > frame.stamp_ns + self._tolerance // 4 and not self._next_stamps(frame):
                return True  # the next frame may be nearer to it
        for auxiliary, newest in self._newest.items():
            if auxiliary is Auxiliary.TRIGGER:
                continue
            if newest is None:
                lacking = abs(frame.stamp_ns - (self._first or 0)) <= self._wait
            elif auxiliary is Auxiliary.CAMERA_INFO:
                lacking = self._calibration_key(frame) is None and newest <= frame.stamp_ns
            elif auxiliary is Auxiliary.RIGHT_INFO:
                lacking = False
            else:
                if auxiliary is Auxiliary.DEPTH and (own := self._depths(frame).stamps):
                    newest = own[-1]
                slack = 0 if auxiliary is Auxiliary.ODOMETRY else self._tolerance // 4
                lacking = newest < frame.stamp_ns - slack
            if lacking:
                return True
        return False

    def _next_stamps(self, frame: Frame) -> list[int]:
        return [f.stamp_ns for f in self._waiting if f.camera == frame.camera and f.stamp_ns > frame.stamp_ns]

    def _calibration_key(self, frame: Frame) -> str | None:
        if (name := frame.camera.lstrip("/")) in self._calibrations:
            return name
        # Drivers often leave CameraInfo's frame_id empty, which is harmless while there is one camera.
        return next(iter(self._calibrations)) if len(self._calibrations) == len(self._cameras) == 1 else None

    def _depths(self, frame: Frame) -> Stamped[Any]:
        """Registered depth is in the image's frame. Any other is seen from elsewhere."""
        for source in (frame.camera.lstrip("/"), *([""] if len(self._cameras) == 1 else [])):
            if (Auxiliary.DEPTH, source) in self._buffers:
                return self._buffers[Auxiliary.DEPTH, source]
        return Stamped(1)

    def _joined(self, frame: Frame) -> Frame:
        stamp, tolerance = frame.stamp_ns, self._tolerance
        found: dict[str, Any] = {"rig": self._rig, "rectified": self._rectified}
        depths, rights = self._depths(frame), self._buffer(Auxiliary.RIGHT)
        if depth := depths.nearest(stamp, tolerance):
            found["depth"] = depth[1]
        elif not depths.stamps and self._newest.get(Auxiliary.DEPTH) is not None and len(self._cameras) == 1:
            self._warn(f"depth is not used: it is not registered to the image's frame_id {frame.camera!r}")
        if len(self._cameras) == 1 and (right := rights.nearest(stamp, tolerance // STEREO_SHARE)):
            found["right"], found["right_calibration"] = right[1], self._right_calibration
        for images in (depths, rights):
            del images.stamps[: (old := sum(s < stamp - tolerance for s in images.stamps[:-1]))]
            del images.values[:old]
        if (key := self._calibration_key(frame)) is not None:
            found["calibration"] = self._calibrations[key]
        found["odometry"] = pose_at(self._buffer(Auxiliary.ODOMETRY), stamp, tolerance)
        if Auxiliary.TRIGGER in self._newest:
            found |= self._triggered(frame)
        if self._body and frame.camera:
            same = self._body.lstrip("/") == frame.camera.lstrip("/")
            found["mounting"] = np.eye(4) if same else self._mounting(self._body, frame.camera)
        return replace(frame, **found)

    def _triggered(self, frame: Frame) -> dict[str, Any]:
        """A trigger picks the nearest frame, which takes its stamp: that names the stack's own keyframe."""
        trigger = self._buffer(Auxiliary.TRIGGER).nearest(frame.stamp_ns, self._tolerance)
        if trigger is None or trigger[0] == self._cameras.get(frame.camera):
            return {"keyframe": False}
        stamp, pose = trigger
        if any(abs(later - stamp) < abs(frame.stamp_ns - stamp) for later in self._next_stamps(frame)):
            return {"keyframe": False}
        if frame.camera in self._cameras:
            self._cameras[frame.camera] = stamp
        own_pose = {} if Auxiliary.ODOMETRY in self._newest else {"odometry": pose}
        return {"keyframe": True, "stamp_ns": stamp, **own_pose}
