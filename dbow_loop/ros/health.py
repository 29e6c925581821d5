"""What the node says about itself: its log and /diagnostics."""

import time
import traceback
from collections import deque
from dataclasses import dataclass
from statistics import fmean, median
from threading import Lock

from diagnostic_msgs.msg import DiagnosticArray, DiagnosticStatus, KeyValue
from rclpy.node import Node

from dbow_loop.frame import Frame
from dbow_loop.result import KeyframeInfo, Loop, Result, Stage

QUIET_SECONDS = 5.0  # between two log lines of one kind; also how long a problem stays in /diagnostics
_WARN, _ERROR = DiagnosticStatus.WARN, DiagnosticStatus.ERROR
_COUNTS = (
    "received",
    "processed",
    "dropped",
    "unusable",
    "late",
    "failed",
    "stamp gaps",
    "keyframes",
    "loops",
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
        self._counts = dict.fromkeys(_COUNTS, 0)  # each is written by one thread only
        self._lock = Lock()  # guards the problems and the times
        self._problems: dict[str, _Problem] = {}
        self._seconds: deque[float] = deque(maxlen=100)
        self._gaps = StampGaps()
        self._last_arrival = time.monotonic()
        self._last_reason = ""
        self._session: int | None = None

    @property
    def silent_seconds(self) -> float:
        return time.monotonic() - self._last_arrival

    def received(self, frame: Frame, is_lossy: bool) -> None:
        self._last_arrival = time.monotonic()
        self._counts["received"] += 1
        with self._lock:
            self._problems.pop("silence", None)
        if self._gaps.precede(frame):
            self._counts["stamp gaps"] += 1
            if is_lossy:
                advice = "a best-effort camera may be losing frames; see config/fastdds.xml"
                self._report("gaps", _WARN, f"gaps in the stamps ({self._counts['stamp gaps']}): {advice}")

    def dropped(self) -> None:
        self._counts["dropped"] += 1
        count = self._counts["dropped"]
        self._report("overload", _WARN, f"frames arrive faster than they are processed: {count} dropped")

    def silent(self, topic: str, advice: str) -> None:
        self._report("silence", _WARN, f"no image on {topic} for {self.silent_seconds:.0f} s: {advice}")

    def failed(self, error: Exception) -> None:
        self._counts["failed"] += 1
        self._report("failure", _ERROR, "internal error: " + "".join(traceback.format_exception(error)))

    def processed(self, result: Result, seconds: float) -> None:
        self._counts["processed"] += 1
        with self._lock:
            self._seconds.append(seconds)
        if result.keyframe is not None:
            self._judged(result, result.keyframe)
        elif (reason := result.reason) is not None:
            camera = f"camera {result.frame_id!r}"
            if reason.stage is Stage.STALLED:
                self._counts["late"] += 1
                self._report("stalled", _ERROR, f"the stamps of {camera} do not advance: {reason}")
            elif reason.stage in (Stage.INPUT, Stage.LATE):
                kind = "late" if reason.stage is Stage.LATE else "unusable"
                self._counts[kind] += 1
                self._report(
                    kind, _WARN, f"skipped a frame of {camera} at {_time(result.stamp_ns)}: {reason}"
                )

    def publish(self, **more: object) -> None:
        """Publish the counts, `more` and the recent problems on /diagnostics."""
        with self._lock:
            recent = [p for p in self._problems.values() if time.monotonic() - p.seen < QUIET_SECONDS]
            milliseconds = 1000 * fmean(self._seconds or [0])
        values = {
            **self._counts,
            **more,
            "ms per frame": f"{milliseconds:.1f}",
            "last reason": self._last_reason,
        }
        status = DiagnosticStatus(
            level=max((p.level for p in recent), default=DiagnosticStatus.OK),
            name=f"{self._node.get_fully_qualified_name()[1:]}: loop closure",
            message="; ".join(p.text for p in recent) or "OK",
            hardware_id="none",
            values=[KeyValue(key=key, value=str(value)) for key, value in values.items()],
        )
        message = DiagnosticArray(status=[status])
        message.header.stamp = self._node.get_clock().now().to_msg()
        self._publisher.publish(message)

    def _judged(self, result: Result, keyframe: KeyframeInfo) -> None:
        self._counts["keyframes"] += 1
        self._counts["loops"] += len(result.loops)
        if keyframe.session != self._session:
            self._session = keyframe.session
            self._log.info(f"session {keyframe.session} starts at {_time(keyframe.stamp_ns)}")
        for loop in result.loops:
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

    _CAMERAS = 32  # bounds memory if a driver gives every frame another frame_id

    def __init__(self) -> None:
        self._cameras: dict[str, tuple[int, deque[int]]] = {}

    def precede(self, frame: Frame) -> bool:
        """Note the frame, and return whether frames seem to be missing before it."""
        last, intervals = self._cameras.pop(frame.camera, (frame.stamp_ns, deque(maxlen=15)))
        self._cameras[frame.camera] = (frame.stamp_ns, intervals)
        if len(self._cameras) > self._CAMERAS:
            del self._cameras[next(iter(self._cameras))]
        interval = frame.stamp_ns - last
        if interval <= 0:
            return False
        intervals.append(interval)
        return interval > 1.75 * median(intervals)


def _describe(loop: Loop) -> str:
    query, match = loop.query, loop.match
    session = "" if match.session == query.session else f" of session {match.session}"
    return (
        f"loop: keyframe {query.id} at {_time(query.stamp_ns)} revisits keyframe {match.id} at "
        f"{_time(match.stamp_ns)}{session}; score {loop.score:.2f}, {loop.inliers} inliers, "
        f"by {loop.evidence.name.lower()}"
    )


def _time(stamp_ns: int) -> str:
    return f"{stamp_ns / 1e9:.3f} s"
