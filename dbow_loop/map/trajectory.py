"""The keyframes of one camera in one session, in the order they were seen."""

from bisect import bisect_left, bisect_right
from itertools import takewhile

from dbow_loop.keyframe import KeyframeEntry


class Trajectory:
    def __init__(self) -> None:
        self.entries: list[KeyframeEntry] = []

    def remove(self, key: int) -> None:
        del self.entries[bisect_left(self.entries, key, key=lambda entry: entry.info.id)]

    def nearest(self, distance: float) -> KeyframeEntry:
        after = bisect_left(self.entries, distance, key=lambda entry: entry.distance)
        return min(
            self.entries[max(after - 1, 0) : after + 1], key=lambda entry: abs(entry.distance - distance)
        )

    def beside(self, entry: KeyframeEntry, steps: float) -> KeyframeEntry:
        """The entry about `steps` away, or else the very next one that way; `entry` itself at an end."""
        found = self.nearest(entry.distance + steps)
        if found.distance != entry.distance:
            return found
        find, back = (bisect_right, 0) if steps > 0 else (bisect_left, 1)
        position = find(self.entries, entry.distance, key=lambda entry: entry.distance) - back
        return self.entries[position] if 0 <= position < len(self.entries) else entry

    # A stamp from the future leaves a keyframe out of order, so these two walk back instead of bisecting.

    def since_clock(self, clock: int) -> list[KeyframeEntry]:
        return list(takewhile(lambda entry: entry.clock >= clock, reversed(self.entries)))

    def between_stamps(self, start: int, end: int) -> list[KeyframeEntry]:
        later = takewhile(lambda entry: entry.info.stamp_ns > start, reversed(self.entries))
        return [entry for entry in later if entry.info.stamp_ns <= end]
