"""The loop detector: frames in, verdicts out."""

from collections.abc import Iterable, Iterator
from copy import copy

import numpy as np

from dbow_loop.errors import InputError
from dbow_loop.frame import Frame
from dbow_loop.intake import Arrival
from dbow_loop.result import Result
from dbow_loop.search import find_loops
from dbow_loop.warm_up import REHEARSAL, rehearsal_frames
from dbow_loop.workspace import Workspace


class LoopDetector(Workspace):
    """Finds the places that a camera has seen before. For one thread at a time."""

    def process(self, frame: Frame | np.ndarray, stamp_ns: int | None = None) -> Result:
        """Judge a Frame, or an image with its stamp in nanoseconds."""
        if not isinstance(frame, Frame):
            frame = Frame(frame, stamp_ns)  # type: ignore[arg-type]  # Frame says what is wrong with None
        elif stamp_ns is not None:
            raise InputError("a Frame has its own stamp")
        return self.conclude(self._intake.take(frame))

    def process_all(self, frames: Iterable[Frame]) -> Iterator[Result]:
        """`process` each frame in turn, while threads decode and describe the next few."""
        return map(self.conclude, self.describe_all(frames))

    def describe_all(self, frames: Iterable[Frame]) -> Iterator[Arrival]:
        """The first half of processing, which needs no map: decode, select keyframes, extract."""
        return self._intake.take_all(frames)

    def conclude(self, arrival: Arrival) -> Result:
        """The second half. When it returns, the keyframe and its loops are committed, unless localising."""
        frame, timed = arrival.frame, arrival.timed
        if arrival.reason:
            return Result(frame.stamp_ns, frame.camera, reason=arrival.reason, seconds=timed.seconds)
        with timed("words"):
            sequence = self._sequence(frame.camera, arrival.session)
            query = sequence.advance(self._as_seen(arrival), self.config)
        verdict = find_loops(query, arrival.place, sequence, self._keyframes, self.config, timed)
        with timed("storing"):
            self._keyframes.add(query, arrival.place, self._pictures(arrival), verdict.loops)
        loops, candidates, reason = verdict.loops, verdict.candidates, verdict.reason
        return Result(frame.stamp_ns, frame.camera, query.info, loops, candidates, reason, timed.seconds)

    def warm_up(self) -> None:
        """Compile or load every kernel now, so that no frame waits for one."""
        with copy(self)._open(REHEARSAL) as understudy:
            for frame in rehearsal_frames():
                understudy.process(frame)
