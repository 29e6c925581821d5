"""The keyframes of one camera in one session, in the order they were seen."""

from bisect import bisect_left, bisect_right
from typing import NamedTuple

from dbow_loop.result import KeyframeInfo


class Stop(NamedTuple):
    """What is kept in memory of every keyframe."""

    info: KeyframeInfo
    travel: float
    clock: int

    def steps_from(self, other: "Stop") -> float:
        """Signed travel from `other`; infinite if that is on another route."""
        same_route = (self.info.session, self.info.camera) == (other.info.session, other.info.camera)
        return self.travel - other.travel if same_route else float("inf")


class Route:
    def __init__(self) -> None:
        self.stops: list[Stop] = []

    def remove(self, key: int) -> None:
        del self.stops[bisect_left(self.stops, key, key=lambda stop: stop.info.id)]

    def nearest(self, travel: float) -> Stop:
        after = bisect_left(self.stops, travel, key=lambda stop: stop.travel)
        return min(self.stops[max(after - 1, 0) : after + 1], key=lambda stop: abs(stop.travel - travel))

    def beside(self, stop: Stop, steps: float) -> Stop:
        """The stop about `steps` away, or else the very next one that way; `stop` itself at an end."""
        found = self.nearest(stop.travel + steps)
        if found.travel != stop.travel:
            return found
        find, back = (bisect_right, 0) if steps > 0 else (bisect_left, 1)
        position = find(self.stops, stop.travel, key=lambda stop: stop.travel) - back
        return self.stops[position] if 0 <= position < len(self.stops) else stop

    def since_clock(self, clock: int) -> list[Stop]:
        return self.stops[bisect_left(self.stops, clock, key=lambda stop: stop.clock) :]

    def between_stamps(self, start: int, end: int) -> list[Stop]:
        first, last = (
            bisect_right(self.stops, at, key=lambda stop: stop.info.stamp_ns) for at in (start, end)
        )
        return self.stops[first:last]
