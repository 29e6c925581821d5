"""A bounded buffer of one topic's values, looked up by stamp."""

from bisect import bisect_left
from collections.abc import Iterable
from typing import Generic, TypeVar

import numpy as np

from dbow_loop.support import rigid

Value = TypeVar("Value")

_MAX_POSE_GAP_NS = 500_000_000  # between poses further apart, the path is anyone's guess


class Stamped(Generic[Value]):
    """Beyond `limit` values, the oldest go."""

    def __init__(self, limit: int) -> None:
        self.stamps: list[int] = []
        self.values: list[Value] = []
        self._limit = limit

    @classmethod
    def of(cls, ordered: Iterable[tuple[int, Value]]) -> "Stamped[Value]":
        """All of a file's values."""
        rows = list(ordered)
        whole = cls(len(rows))
        whole.stamps, whole.values = [row[0] for row in rows], [row[1] for row in rows]
        return whole

    def add(self, stamp_ns: int, value: Value) -> None:
        position = bisect_left(self.stamps, stamp_ns)
        self.stamps.insert(position, stamp_ns)
        self.values.insert(position, value)
        del self.stamps[: -self._limit], self.values[: -self._limit]

    def keep(self, start_ns: int, end_ns: int) -> None:
        """Drop what is stamped before `start_ns`, or from `end_ns` on."""
        kept = slice(bisect_left(self.stamps, start_ns), bisect_left(self.stamps, end_ns))
        self.stamps, self.values = self.stamps[kept], self.values[kept]

    def nearest(self, stamp_ns: int, tolerance_ns: int) -> tuple[int, Value] | None:
        after = bisect_left(self.stamps, stamp_ns)
        around = range(max(after - 1, 0), min(after + 1, len(self.stamps)))
        best = min(around, key=lambda i: abs(self.stamps[i] - stamp_ns), default=None)
        if best is None or abs(self.stamps[best] - stamp_ns) > tolerance_ns:
            return None
        return self.stamps[best], self.values[best]


def pose_at(poses: Stamped[np.ndarray], stamp_ns: int, tolerance_ns: int) -> np.ndarray | None:
    """Interpolate between the poses around a stamp, or else take one within the tolerance."""
    after = bisect_left(poses.stamps, stamp_ns)
    if 0 < after < len(poses.stamps):
        start, end = poses.stamps[after - 1 : after + 1]
        if end != stamp_ns and end - start <= _MAX_POSE_GAP_NS:
            share = (stamp_ns - start) / (end - start)
            return rigid.interpolate(poses.values[after - 1], poses.values[after], share)
    found = poses.nearest(stamp_ns, tolerance_ns)
    return None if found is None else found[1]
