"""Values that are looked up by stamp: all of a file's, or the recent ones of a topic."""

from bisect import bisect_left, bisect_right
from collections.abc import Iterable
from typing import Generic, TypeVar

Value = TypeVar("Value")

MAX_CAMERAS = 64  # frame_ids on one topic
_JITTER_NS = 20_000_000  # a stamp that is no further back is only out of order
_FAR_AHEAD_NS = 1_000_000_000


class Stamped(Generic[Value]):
    def __init__(self) -> None:
        self.stamps: list[int] = []
        self.values: list[Value] = []

    @staticmethod
    def of(ordered: Iterable[tuple[int, Value]]) -> "Stamped[Value]":
        rows, whole = list(ordered), Stamped[Value]()
        whole.stamps, whole.values = [row[0] for row in rows], [row[1] for row in rows]
        return whole

    def nearest(self, stamp_ns: int, tolerance_ns: int) -> tuple[int, Value] | None:
        after = bisect_left(self.stamps, stamp_ns)
        around = range(max(after - 1, 0), min(after + 1, len(self.stamps)))
        best = min(around, key=lambda i: abs(self.stamps[i] - stamp_ns), default=None)
        if best is None or abs(self.stamps[best] - stamp_ns) > tolerance_ns:
            return None
        return self.stamps[best], self.values[best]


class Stream(Stamped[Value]):
    """One topic's values since its clock last went back: at most `limit`, of the last `span_ns`.

    One stamp that is out of line costs its own value. Two in a row show that the clock was set back.
    """

    def __init__(self, limit: int, span_ns: int = 2**63) -> None:
        super().__init__()
        self.restarts = 0  # times that its own stamps showed the clock to be set back
        self._restarted_at = 0
        self._limit, self._span = limit, span_ns
        self._stray: tuple[int, Value] | None = None  # stamped in the past; the next value tells why
        self._old_time = range(0)  # stamps that may still be under way from before the clock went back

    @property
    def has_stray(self) -> bool:
        """Whether the last value was stamped in the past, and nothing has told why yet."""
        return self._stray is not None

    def add(self, stamp_ns: int, value: Value) -> bool:
        """Return whether the stamp is in line with those before."""
        if stamp_ns in self._old_time:
            return False
        stray, self._stray, self._old_time = self._stray, None, range(0)
        if self.stamps and stamp_ns < self.stamps[-1] - _JITTER_NS:
            if len(self.stamps) > 1 and stamp_ns > self.stamps[-2]:  # the last was stamped in the future
                del self.stamps[-1], self.values[-1]
            elif stray and stray[0] < stamp_ns:
                self.restarts, self._restarted_at = self.restarts + 1, stray[0]
                self.clear()
                self._insert(*stray)
            else:
                self._stray = stamp_ns, value
                return False
        self._insert(stamp_ns, value)
        # Not from the newest, whose stamp no later one has confirmed yet.
        self.drop_before(self.stamps[-2:][0] - self._span)
        del self.stamps[: -self._limit], self.values[: -self._limit]
        return True

    def has_reached(self, stamp_ns: int) -> bool:
        """Whether it is useless to wait for a value at this stamp. One that is far ahead may be wrong."""
        later = self.stamps[bisect_left(self.stamps, stamp_ns) :][:2]
        return len(later) == 2 or (len(later) == 1 and later[0] - stamp_ns <= _FAR_AHEAD_NS)

    def rewind(self, from_ns: int, to_ns: int) -> None:
        """Another topic shows that the clock went back. Drop the old time's values, if any are left."""
        if not self.stamps or (self.restarts and self.stamps[-1] - self._restarted_at < _FAR_AHEAD_NS):
            return
        if self.stamps[-1] > (middle := (from_ns + to_ns) // 2):
            stray = self._stray
            self.clear()
            if stray:
                self._insert(*stray)
            else:
                self._old_time = range(middle, from_ns + _FAR_AHEAD_NS)

    def drop_before(self, stamp_ns: int) -> None:
        old = bisect_left(self.stamps, stamp_ns)
        del self.stamps[:old], self.values[:old]

    def clear(self) -> None:
        self.stamps, self.values, self._stray = [], [], None

    def _insert(self, stamp_ns: int, value: Value) -> None:
        position = bisect_right(self.stamps, stamp_ns)
        self.stamps.insert(position, stamp_ns)
        self.values.insert(position, value)


def remember(by_name: dict[str, Value], name: str, value: Value) -> None:
    """Keep a value for a frame_id. The latest comes last, and the longest silent makes room."""
    by_name.pop(name, None)
    by_name[name] = value
    if len(by_name) > MAX_CAMERAS:
        del by_name[next(iter(by_name))]
