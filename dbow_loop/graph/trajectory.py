"""A pose for every frame of a run: that of a neighbouring keyframe, carried on by the odometry."""

from collections import defaultdict
from collections.abc import Iterator
from itertools import groupby
from typing import NamedTuple

import numpy as np

from dbow_loop.graph.odometry import Reading, flatten
from dbow_loop.graph.pose_graph import Solution
from dbow_loop.support import rigid


class _Frame(NamedTuple):
    session: int | None  # None before the rig's first usable frame
    reading: Reading
    key: int | None  # of a keyframe


class Row(NamedTuple):
    stamp_ns: int
    odometry: np.ndarray
    pose: np.ndarray


class Trajectory:
    def __init__(self, planar: bool) -> None:
        self.poses: dict[int, np.ndarray] = {}  # by keyframe
        self.unjoined = 0  # keyframes whose poses are not in the map frame
        self._planar = planar
        self._frames: dict[str, list[_Frame]] = defaultdict(list)  # by rig

    @property
    def rigs(self) -> list[str]:
        """In order of appearance."""
        return list(self._frames)

    def add(self, rig: str, session: int | None, reading: Reading, key: int | None) -> None:
        self._frames[rig].append(_Frame(session, reading, key))

    def place(self, solution: Solution) -> None:
        own = np.isin(
            solution.keys, [f.key for frames in self._frames.values() for f in frames if f.key is not None]
        )
        self.poses |= zip(solution.keys[own].tolist(), solution.poses[own], strict=True)
        self.unjoined = int(np.count_nonzero(solution.frames[own]))

    def rows(self, rig: str) -> Iterator[Row]:
        """Session by session, in order of time, with one row for a stamp that several cameras share."""
        frames = self._frames[rig]
        first = next((frame.session for frame in frames if frame.session is not None), None)
        for _, session in groupby(frames, lambda frame: first if frame.session is None else frame.session):
            rows = {row.stamp_ns: row for row in self._rows(list(session))}
            yield from (rows[stamp] for stamp in sorted(rows))

    def _rows(self, frames: list[_Frame]) -> Iterator[Row]:
        keyframes = [frame for frame in frames if frame.key is not None]
        passed = 0
        for frame in frames:
            passed += frame.key is not None
            around = [frame] if frame.key is not None else keyframes[max(passed - 1, 0) : passed + 1]
            if around and around[0].key in self.poses:  # or else the robot was not localised yet
                nearest = min(
                    (each for each in around if each.key in self.poses), key=lambda each: _apart(each, frame)
                )
                start, end = (
                    flatten(f.reading.pose) if self._planar else f.reading.pose for f in (nearest, frame)
                )
                pose = self.poses[nearest.key or 0] @ rigid.inverse(start) @ end
                yield Row(frame.reading.stamp_ns, frame.reading.pose, pose)


def _apart(keyframe: _Frame, frame: _Frame) -> tuple[bool, float]:
    """Whether a break lies between them, and how far their odometry differs."""
    ours, theirs = frame.reading, keyframe.reading
    is_broken = bool(ours.mileage and theirs.mileage and ours.mileage.jumps != theirs.mileage.jumps)
    return is_broken, float(np.linalg.norm(ours.pose - theirs.pose))
