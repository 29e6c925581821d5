"""Which keyframe the map would miss least.

A keyframe is worth the stretch of its route that would be left bare without it, so routes thin out evenly.
One that closed a loop is worth far less, for as long as an older keyframe covers its place.
"""

import heapq
import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

from dbow_loop.database.route import Route, Stop
from dbow_loop.result import Loop

_DISCOUNT = 2.0  # of a covered keyframe's worth, for each unit of its loop's score
_ROUNDING = 1e-6  # steps


class Standing(NamedTuple):
    span: float  # the steps of travel, up to the keyframe, that it stands for
    cover: int | None = None  # an older keyframe of the same place
    cover_score: float = 0.0


@dataclass(eq=False, slots=True)
class _Link:
    """An active keyframe, in the chain of its camera's."""

    stop: Stop
    standing: Standing
    before: "_Link | None"
    after: "_Link | None" = None
    worth: float = math.inf

    @property
    def heir(self) -> "_Link | None":
        """The next keyframe, if its stretch begins at this one."""
        after = self.after
        return (
            after if after and after.stop.steps_from(self.stop) <= after.standing.span + _ROUNDING else None
        )


class Redundancy:
    def __init__(self) -> None:
        self._links: dict[int, _Link] = {}
        self._newest: dict[int, _Link | None] = {}  # by camera
        self._heap: list[tuple[float, int]] = []  # (worth, -id), with outdated entries among them

    def __len__(self) -> int:
        return len(self._links)

    def __contains__(self, key: int) -> bool:
        return key in self._links

    def assess(self, stop: Stop, route: Route, loops: Sequence[Loop]) -> Standing:
        """The standing of a keyframe that is about to join the end of `route`."""
        span = min(1.0, stop.travel - route.stops[-1].travel) if route.stops else 1.0
        if not loops:
            return Standing(span)
        # The first keyframe of a place outlasts those that repeat it.
        match = self._links[loops[0].match.id]
        return Standing(
            span, match.standing.cover if self._covered(match) else match.stop.info.id, loops[0].score
        )

    def add(self, stop: Stop, standing: Standing) -> None:
        link = _Link(stop, standing, self._newest.get(stop.info.camera))
        self._links[stop.info.id] = self._newest[stop.info.camera] = link
        if link.before:
            link.before.after = link
        self._revalue(link.before)

    def most_redundant(self) -> int | None:
        """Of equals, the newest; but never a camera's very newest, which new ground is handed on to."""
        while self._heap:
            worth, key = self._heap[0]
            link = self._links.get(-key)
            if link and worth == link.worth == self._worth(link):
                return -key
            heapq.heappop(self._heap)
            self._revalue(link)  # it may have lost its cover
        return None

    def remove(self, key: int) -> dict[int, float]:
        """Take a keyframe out, and return the new span of the one that takes over from it, if any does."""
        link = self._links.pop(key)
        heir = None if self._covered(link) else link.heir
        if heir:
            heir.standing = heir.standing._replace(span=heir.standing.span + link.standing.span)
        if link.before:
            link.before.after = link.after
        if link.after:
            link.after.before = link.before
        else:
            self._newest[link.stop.info.camera] = link.before
        self._revalue(link.before)
        self._revalue(link.after)
        return {heir.stop.info.id: heir.standing.span} if heir else {}

    def _covered(self, link: _Link) -> bool:
        cover = link.standing.cover
        return cover is not None and cover < link.stop.info.id and cover in self._links

    def _worth(self, link: _Link) -> float:
        if link.after is None:
            return math.inf
        bare = link.standing.span + (link.heir or link).standing.span
        return bare / (1 + _DISCOUNT * link.standing.cover_score) if self._covered(link) else bare

    def _revalue(self, link: _Link | None) -> None:
        if link is None or link.worth == (worth := self._worth(link)):
            return
        link.worth = worth
        if link.after:
            heapq.heappush(self._heap, (worth, -link.stop.info.id))
        if len(self._heap) > 2 * len(self) + 100:
            self._heap = [(other.worth, -key) for key, other in self._links.items() if other.after]
            heapq.heapify(self._heap)
