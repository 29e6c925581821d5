"""What the node says about itself: its log and /diagnostics."""

import time
import traceback
from collections import deque
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from statistics import fmean, median
from threading import Lock
from typing import Any

from diagnostic_msgs.msg import DiagnosticArray, DiagnosticStatus, KeyValue
from rclpy.node import Node

from dbow_loop.frame import Frame
from dbow_loop.result import KeyframeInfo, Loop, PoseKind, Result, Stage

QUIET_SECONDS = 5.0  # between two log lines of one kind; also how long a problem stays in /diagnostics
_WARN, _ERROR = DiagnosticStatus.WARN, DiagnosticStatus.ERROR
_BEST_EFFORT_ADVICE = "a best-effort camera may be losing frames; see config/fastdds.xml"
_CAMERAS = 32  # bounds memory if a driver gives every frame another frame_id
_AUXILIARIES = ("calibration", "depth", "right", "odometry", "mounting")  # fields of Frame
COUNTS = (
    *("lost", "received", "processed", "dropped", "paused", "ignored", "failed"),
    *("unusable", "late", "stamp gaps"),
    *(f"with {name}" for name in _AUXILIARIES),
    *("keyframes", "erased", "loops", "metric loops", "retracted"),
)


@dataclass(frozen=True)
class _Problem:
    level: bytes
    text: str
    seen: float
    logged: float


class Health:
    """Counts what happens to frames and reports it. The executor and the worker both call it."""

    def __init__(self, node: Node) -> None:
        self._node, self._log = node, node.get_logger()
        self._publisher = node.create_publisher(DiagnosticArray, "/diagnostics", 10)
        self._lock = Lock()  # guards the counts, the problems and the times
        self._counts = dict.fromkeys(COUNTS, 0)
        self._problems: dict[str, _Problem] = {}
        self._seconds: deque[float] = deque(maxlen=100)
        self._gaps = StampGaps()
        self._last_reason, self._pose = "", "none"
        self._map: dict[str, object] = {}
        self._fault: str | None = None

    def count(self, key: str, number: int = 1) -> int:
        with self._lock:
            self._counts[key] += number
            return self._counts[key]

    def warn(self, kind: str, text: str) -> None:
        self._report(kind, _WARN, text)

    def solved(self, kind: str) -> None:
        with self._lock:
            self._problems.pop(kind, None)

    def guarded(self, function: Callable[..., None]) -> Callable[..., None]:
        """Return `function`, made to report an error that would otherwise end its thread."""

        def run(*arguments: Any) -> None:
            try:
                function(*arguments)
            except Exception:
                self.count("failed")
                self._report("failure", _ERROR, f"internal error: {traceback.format_exc()}")

        return run

    def received(self, topic: str, frame: Frame, is_lossy: bool) -> None:
        self.count("received")
        if self._gaps.precede((topic, frame.camera), frame.stamp_ns):
            count = self.count("stamp gaps")
            if is_lossy:
                self.warn("gaps", f"gaps in the stamps ({count}): {_BEST_EFFORT_ADVICE}")

    def lost(self, number: int, is_best_effort: bool) -> None:
        cause = _BEST_EFFORT_ADVICE if is_best_effort else "they come faster than the node can read them"
        self.warn("gaps", f"DDS has lost {self.count('lost', number)} frames: {cause}")

    def dropped(self) -> None:
        self.warn(
            "overload", f"frames arrive faster than they are processed: {self.count('dropped')} dropped"
        )

    def erased(self, frame_id: str, stamp_ns: int, was_held: bool) -> None:
        if was_held:
            self.count("erased")
        else:
            keyframe = f"keyframe of camera {frame_id!r} at {stamp_ns / 1e9:.9f} s"
            self.warn("erase", f"nothing erased: this session has no {keyframe}, or the map is only read")

    def map_is(self, mode: str, session: int, keyframes: int, fault: str | None) -> None:
        if session != self._map.get("session"):
            self._log.info(f"session {session} starts, with {keyframes} keyframes in the map")
        if fault and fault != self._fault:
            self._log.error(fault)
        self._map, self._fault = {"mode": mode, "session": session, "keyframes in map": keyframes}, fault

    def pose_is(self, is_localized: bool | None) -> None:
        """None means that there is no odometry, or no pose graph."""
        state = "none" if is_localized is None else "localised" if is_localized else "lost"
        if state not in (self._pose, "none"):
            self._log.info(f"the robot is {state}")
        self._pose = state

    def retracted(self, loops: Sequence[Loop]) -> None:
        self.count("retracted", len(loops))
        for loop in loops:
            self._log.info(f"retracted: the loop from keyframe {loop.query.id} to keyframe {loop.match.id}")

    def processed(self, frame: Frame, result: Result, is_stored: bool, seconds: float) -> None:
        with self._lock:
            self._seconds.append(seconds)
            for name in _AUXILIARIES:
                self._counts[f"with {name}"] += getattr(frame, name) is not None
        if result.keyframe is not None:
            self.count("keyframes", is_stored)
            self._judged(result, result.keyframe)
        elif (reason := result.reason) is not None:
            camera = f"camera {result.frame_id!r}"
            if reason.stage is Stage.STALLED:
                self.count("late")
                self._report("stalled", _ERROR, f"the stamps of {camera} do not advance: {reason}")
            elif reason.stage in (Stage.INPUT, Stage.LATE):
                kind = "late" if reason.stage is Stage.LATE else "unusable"
                self.count(kind)
                self.warn(kind, f"skipped a frame of {camera} at {_time(result.stamp_ns)}: {reason}")
        self.count("processed")  # last, so that the other counts cover every frame that this one does

    def publish(self, waiting: int, is_paused: bool) -> None:
        """Publish the counts, the map's state and the recent problems on /diagnostics."""
        with self._lock:
            problems = [
                (p.level, p.text)
                for p in self._problems.values()
                if time.monotonic() - p.seen < QUIET_SECONDS
            ]
            values: dict[str, object] = {
                **self._counts,
                "ms per frame": f"{1000 * fmean(self._seconds or [0]):.1f}",
            }
        values |= {**self._map, "pose": self._pose, "waiting": waiting, "last reason": self._last_reason}
        if is_paused:
            values["mode"] = "paused"
        if self._pose == "lost":
            problems.append((_WARN, "lost: no loops confirm where the robot is in the map"))
        if fault := self._fault:  # it stays for as long as it lasts
            problems.insert(0, (_ERROR, fault))
        status = DiagnosticStatus(
            level=max((level for level, _ in problems), default=DiagnosticStatus.OK),
            name=f"{self._node.get_fully_qualified_name()[1:]}: loop closure",
            message="; ".join(text for _, text in problems) or "OK",
            hardware_id="none",
            values=[KeyValue(key=key, value=str(value)) for key, value in values.items()],
        )
        message = DiagnosticArray(status=[status])
        message.header.stamp = self._node.get_clock().now().to_msg()
        self._publisher.publish(message)

    def _judged(self, result: Result, keyframe: KeyframeInfo) -> None:
        if result.sensor_fault:
            self.warn(
                f"sensors {keyframe.camera % _CAMERAS}", f"camera {result.frame_id!r}: {result.sensor_fault}"
            )
        for loop in result.loops:
            self.count("loops")
            self.count("metric loops", loop.pose.kind is PoseKind.METRIC)
            self._log.info(_describe(loop))
        if result.reason is not None:
            self._last_reason = str(result.reason)
            self._log.debug(f"keyframe {keyframe.id} has no loop: {result.reason}")

    def _report(self, kind: str, level: bytes, text: str) -> None:
        now = time.monotonic()
        with self._lock:
            before = self._problems.get(kind)
            logged = before.logged if before and now - before.logged < QUIET_SECONDS else None
            self._problems[kind] = _Problem(level, text, now, logged or now)
        if logged:
            return
        if level == _ERROR:  # rclpy ties each calling line to one severity
            self._log.error(text)
        else:
            self._log.warning(text)


class StampGaps:
    """Notices a stamp that comes much later than its camera's usual interval."""

    def __init__(self) -> None:
        self._cameras: dict[tuple[str, str], tuple[int, deque[int]]] = {}

    def precede(self, camera: tuple[str, str], stamp_ns: int) -> bool:
        """Note a frame of a topic and frame_id, and return whether frames seem to be missing before it."""
        last, intervals = self._cameras.pop(camera, (stamp_ns, deque(maxlen=15)))
        self._cameras[camera] = (stamp_ns, intervals)
        if len(self._cameras) > _CAMERAS:
            del self._cameras[next(iter(self._cameras))]
        interval = stamp_ns - last
        if interval <= 0:
            return False
        intervals.append(interval)
        return interval > 1.75 * median(intervals)


def _describe(loop: Loop) -> str:
    query, match = loop.query, loop.match
    session = "" if match.session == query.session else f" of session {match.session}"
    why = f" ({loop.pose.why})" if loop.pose.why else ""
    return (
        f"loop: keyframe {query.id} at {_time(query.stamp_ns)} revisits keyframe {match.id} at "
        f"{_time(match.stamp_ns)}{session}; score {loop.score:.2f}, {loop.inliers} inliers, "
        f"by {loop.evidence.name.lower()}; pose {loop.pose.kind.name.lower()}{why}"
    )


def _time(stamp_ns: int) -> str:
    return f"{stamp_ns / 1e9:.3f} s"
