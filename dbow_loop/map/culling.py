"""Which keyframe the map would miss least.

A keyframe is worth the stretch of its trajectory that would be bare without it, so all thin out evenly.
One that closed a loop is worth far less, for as long as an older keyframe covers its place.
"""

import heapq
import math
from collections import deque
from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

from dbow_loop.keyframe import KeyframeEntry
from dbow_loop.map.trajectory import Trajectory
from dbow_loop.result import Loop

_DISCOUNT = 2.0  # of a covered keyframe's worth, for each unit of its loop's score
_ROUNDING = 1e-6  # steps
_STARTING = 4  # cameras


class Coverage(NamedTuple):
    span: float  # the steps of travel, up to the keyframe, that it stands for
    cover: int | None = None  # an older keyframe of the same place
    cover_score: float = 0.0


@dataclass(eq=False, slots=True)
class _Link:
    """An active keyframe, in the chain of its camera's."""

    entry: KeyframeEntry
    coverage: Coverage
    before: "_Link | None"
    after: "_Link | None" = None
    worth: float = math.inf

    @property
    def successor(self) -> "_Link | None":
        """The next keyframe, if its stretch begins at this one."""
        after = self.after
        return (
            after if after and after.entry.steps_from(self.entry) <= after.coverage.span + _ROUNDING else None
        )


class Redundancy:
    def __init__(self) -> None:
        self._links: dict[int, _Link] = {}
        self._newest: dict[int, _Link] = {}  # by camera
        # The last few that were their camera's first. Older ones that are still alone get no protection.
        self._starting: deque[int] = deque()
        self._heap: list[tuple[float, int]] = []  # (worth, -id), with outdated entries among them

    def __len__(self) -> int:
        return len(self._links)

    def __contains__(self, key: int) -> bool:
        return key in self._links

    def assess(self, entry: KeyframeEntry, trajectory: Trajectory, loops: Sequence[Loop]) -> Coverage:
        """The standing of a keyframe that is about to join the end of `trajectory`."""
        span = min(1.0, entry.distance - trajectory.entries[-1].distance) if trajectory.entries else 1.0
        own = [loop for loop in loops if loop.query.id == entry.info.id and loop.match.id in self._links]
        if not own:
            return Coverage(span)
        # The first keyframe of a place outlasts those that repeat it.
        match = self._links[own[0].match.id]
        return Coverage(
            span, match.coverage.cover if self._covered(match) else match.entry.info.id, own[0].score
        )

    def add(self, entry: KeyframeEntry, coverage: Coverage) -> None:
        link = _Link(entry, coverage, self._newest.get(entry.info.camera))
        self._links[entry.info.id] = self._newest[entry.info.camera] = link
        if link.before:
            link.before.after = link
        else:
            self._starting.append(entry.info.id)
            if len(self._starting) > _STARTING:
                self._revalue(self._links.get(self._starting.popleft()))
        self._revalue(link.before)

    def uncover(self, key: int) -> None:
        """The loop by which a keyframe seemed to repeat a place was false."""
        if link := self._links.get(key):
            link.coverage = Coverage(link.coverage.span)
            self._revalue(link)

    def most_redundant(self) -> int | None:
        """Of equals, the newest; a camera's very newest, which new ground is handed on to, only at last."""
        while self._heap:
            worth, key = self._heap[0]
            link = self._links.get(-key)
            if link and worth == link.worth == self._worth(link):
                return -key
            heapq.heappop(self._heap)
            self._revalue(link)  # it may have lost its cover
        return min((link.entry.info.id for link in self._newest.values()), default=None)

    def remove(self, key: int) -> dict[int, float]:
        """Take a keyframe out, and return the new span of the one that takes over from it, if any does."""
        link = self._links.pop(key)
        successor = None if self._covered(link) else link.successor
        if successor:
            successor.coverage = successor.coverage._replace(
                span=successor.coverage.span + link.coverage.span
            )
        if link.before:
            link.before.after = link.after
        if link.after:
            link.after.before = link.before
        elif link.before:
            self._newest[link.entry.info.camera] = link.before
        else:
            del self._newest[link.entry.info.camera]
        self._revalue(link.before)
        self._revalue(link.after)
        return {successor.entry.info.id: successor.coverage.span} if successor else {}

    def _covered(self, link: _Link) -> bool:
        cover = link.coverage.cover
        return cover is not None and cover < link.entry.info.id and cover in self._links

    def _worth(self, link: _Link) -> float:
        if link.after is None and (link.before or link.entry.info.id in self._starting):
            return math.inf
        bare = link.coverage.span + (link.successor or link).coverage.span
        return bare / (1 + _DISCOUNT * link.coverage.cover_score) if self._covered(link) else bare

    def _revalue(self, link: _Link | None) -> None:
        if link is None or link.worth == (worth := self._worth(link)):
            return
        link.worth = worth
        if worth < math.inf:
            heapq.heappush(self._heap, (worth, -link.entry.info.id))
        if len(self._heap) > 2 * len(self) + 100:
            self._heap = [(other.worth, -key) for key, other in self._links.items() if other.worth < math.inf]
            heapq.heapify(self._heap)
