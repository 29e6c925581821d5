"""A moving frame's poses over time: interpolation, and where the chain of poses is broken."""

from bisect import bisect_left
from typing import NamedTuple

import numpy as np

from dbow_loop.inputs.stamped import Stream, remember
from dbow_loop.support import rigid

MAX_POSES = 8192
_MAX_STEP_NS = 500_000_000  # between poses further apart, the path is anyone's guess
_GAP_PERIODS = 4  # a step is a gap if it is also this many times the usual one


class Sample(NamedTuple):
    """A pose, with counts of what came before it. Two samples tell what happened between them."""

    pose: np.ndarray | None  # None while the source is lost
    losses: int = 0
    gaps: int = 0
    steps: int = 0


class PoseHistory(Stream[Sample]):
    def __init__(self, limit: int = MAX_POSES, span_ns: int = 2**63) -> None:
        super().__init__(limit, span_ns)
        self.has_moved = False
        self.latest: np.ndarray | None = None  # the last valid pose to arrive
        self._losses = 0
        self._last = Sample(None)

    def add_pose(self, stamp_ns: int, pose: np.ndarray | None) -> bool:
        """None says that the source is lost. Return whether the stamp is in line with those before."""
        if pose is None:
            self.cut()
        else:
            self.has_moved = self.has_moved or not (self.latest is None or np.array_equal(pose, self.latest))
            self.latest = pose
        return self.add(stamp_ns, Sample(pose, self._losses))

    def cut(self) -> None:
        """Later poses do not continue the earlier ones."""
        self._losses += 1

    def at(self, stamp_ns: int, tolerance_ns: int) -> Sample | None:
        """Interpolate between the poses around a stamp, or else take one within the tolerance."""
        after = bisect_left(self.stamps, stamp_ns)
        if 0 < after < len(self.stamps):
            start, end = self.stamps[after - 1 : after + 1]
            first, second = self.values[after - 1 : after + 1]
            is_whole = end - start <= _MAX_STEP_NS and first.losses == second.losses
            if is_whole and end != stamp_ns and first.pose is not None and second.pose is not None:
                share = (stamp_ns - start) / (end - start)
                return first._replace(pose=rigid.interpolate(first.pose, second.pose, share))
        found = self.nearest(stamp_ns, tolerance_ns)
        return None if found is None or found[1].pose is None else found[1]

    def _insert(self, stamp_ns: int, value: Sample) -> None:
        before, is_gap = self.values[-1] if self.values else self._last, False
        if len(self.stamps) > 1 and (step := stamp_ns - self.stamps[-1]) > _MAX_STEP_NS:
            is_gap = bool(step > _GAP_PERIODS * np.median(np.diff(self.stamps[-10:])))
        self._last = value._replace(gaps=before.gaps + is_gap, steps=before.steps + 1)
        super()._insert(stamp_ns, self._last)


class _Seen(NamedTuple):
    source: object
    sample: Sample
    has_missed_frames: bool = False  # since then


class LossWatch:
    """Tells each camera whether its odometry was lost since its last frame that had a pose."""

    def __init__(self) -> None:
        self._last: dict[str, _Seen] = {}

    def was_lost(self, camera: str, sample: Sample | None, source: object = None) -> bool:
        """Call it with each frame. Poses of different sources never continue each other."""
        last = self._last.get(camera)
        if sample is None:
            if last:
                self._last[camera] = last._replace(has_missed_frames=True)
            return False
        remember(self._last, camera, _Seen(source, sample))
        if last is None:
            return False
        gaps, steps = sample.gaps - last.sample.gaps, sample.steps - last.sample.steps
        # A source that gives one pose a frame is silent whenever the camera is, and has lost nothing.
        is_gap = gaps > 0 and (gaps < steps or last.has_missed_frames)
        return is_gap or sample.losses != last.sample.losses or source != last.source
