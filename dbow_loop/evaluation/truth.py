"""What is true of each pair of frames, held in memory that grows with their number, not its square."""

from abc import ABC, abstractmethod
from enum import IntEnum

import numpy as np

from dbow_loop.evaluation.criteria import Criteria
from dbow_loop.evaluation.pose_search import described_frames, earlier_partners
from dbow_loop.replay.recording import SECOND_NS

_RESTART_S = 3  # a step back in time that no late frame explains
_AGE_AFTER_RESTART_S = 1e6


class Label(IntEnum):
    """The first four are the grey levels of a graded matrix."""

    FALSE = 0
    RECENT = 64  # too soon to be a loop: no error, and no use
    NEAR = 128  # in the don't-care band: right, but not asked for
    LOOP = 255
    UNKNOWN = 1  # the truth does not cover one of the frames


class Truth(ABC):
    source: str  # where it came from, for the user
    rule: str  # what counts as a loop, for the user
    partners: np.ndarray  # for each frame, an earlier one that it closes a loop with, or -1

    def __init__(self, stamps_ns: np.ndarray) -> None:
        steps = np.diff(stamps_ns, prepend=stamps_ns[:1]) / SECOND_NS
        self.seconds = np.cumsum(np.where(steps < -_RESTART_S, 0, steps))  # since the first frame
        self._clock = self.seconds + np.cumsum(steps < -_RESTART_S) * _AGE_AFTER_RESTART_S
        self._clock = np.maximum.accumulate(self._clock)
        self.poses: dict[str, np.ndarray] = {}  # of the "camera" and the "body" at each frame, or NaN

    @property
    def wanted(self) -> np.ndarray:
        """Which frames are loop frames."""
        return self.partners >= 0

    def labels(self, query: np.ndarray, match: np.ndarray) -> np.ndarray:
        known = match >= 0
        labels = np.full(len(query), Label.UNKNOWN, np.uint8)
        labels[known] = self._labels(query[known], match[known])
        return labels

    @abstractmethod
    def _labels(self, query: np.ndarray, match: np.ndarray) -> np.ndarray: ...

    def _old_enough(self, seconds: float) -> np.ndarray:
        """For each frame, how many of the first frames are more than `seconds` older."""
        return np.searchsorted(self._clock, self._clock - seconds - 1e-6)


class GradedMatrix(Truth):
    """A label for each pair: a row for each query."""

    def __init__(self, stamps_ns: np.ndarray, matrix: np.ndarray) -> None:
        super().__init__(stamps_ns)
        self._matrix = matrix
        self.rule = "as graded in the matrix: 255 a loop, 128 don't care, 64 too recent, 0 another place"
        self.partners = np.array(
            [_middle(np.flatnonzero(row[:query] == Label.LOOP)) for query, row in enumerate(matrix)]
        )

    def _labels(self, query: np.ndarray, match: np.ndarray) -> np.ndarray:
        return self._matrix[query, match]


class ListedPairs(Truth):
    """The pairs that are loops, in either order."""

    def __init__(
        self, stamps_ns: np.ndarray, first: np.ndarray, second: np.ndarray, criteria: Criteria
    ) -> None:
        super().__init__(stamps_ns)
        self._band, self._old = criteria.band_frames, self._old_enough(criteria.recent)
        self.rule = (
            f"a listed pair, counting frames from 0, over {criteria.recent:g} s apart; "
            f"don't care within {self._band} frames of one"
        )
        count = len(stamps_ns)
        query, match = np.maximum(first, second), np.minimum(first, second)
        old = match < self._old[query]
        self._keys = np.append(np.unique(query[old].astype(np.int64) * count + match[old]), 2**62)
        starts = np.searchsorted(self._keys, np.arange(count + 1) * count)
        self.partners = np.where(np.diff(starts) > 0, self._keys[(starts[:-1] + starts[1:]) // 2] % count, -1)

    def _labels(self, query: np.ndarray, match: np.ndarray) -> np.ndarray:
        near = np.zeros(len(query), bool)
        for shift in range(-self._band, self._band + 1):
            near |= self._listed(query + shift, match, self._band)
        return np.select(
            [match >= self._old[query], self._listed(query, match, 0), near],
            [Label.RECENT, Label.LOOP, Label.NEAR],
            Label.FALSE,
        )

    def _listed(self, query: np.ndarray, match: np.ndarray, within: int) -> np.ndarray:
        count = len(self.seconds)
        low, high = (query * count + np.clip(match + side, 0, count - 1) for side in (-within, within))
        return self._keys[np.searchsorted(self._keys, low)] <= high


class PoseTruth(Truth):
    """Frames whose poses are close. The angle is the whole rotation's, which no mounting changes."""

    def __init__(self, stamps_ns: np.ndarray, poses: np.ndarray, rig: np.ndarray, criteria: Criteria) -> None:
        """`rig` follows one fixed point of the robot, where `poses` may alternate between its cameras."""
        from scipy.spatial.transform import Rotation

        super().__init__(stamps_ns)
        self._known = np.isfinite(poses).all(axis=(1, 2))
        frames = np.flatnonzero(self._known)
        self._places = poses[:, :3, 3]
        self._turns = np.full((len(poses), 4), np.nan)
        self._turns[frames] = Rotation.from_matrix(poses[frames, :3, :3]).as_quat()
        self._distance = criteria.distance or _usual_distance(self.seconds[frames], rig[frames, :3, 3])
        self._angle, self._band = np.radians(criteria.angle), criteria.band
        widest = min(self._band * criteria.angle, 180)
        self.rule = (
            f"within {self._distance:g} m and {criteria.angle:g}°, over {criteria.recent:g} s apart; "
            f"don't care up to {self._band * self._distance:g} m and {widest:g}°"
        )
        if len(frames) < len(poses):
            self.rule += (
                f"; {len(poses) - len(frames)} of {len(poses)} frames have no pose and are not judged"
            )

        # A camera that stands, however long, closes no loop: it has to leave the place first.
        limits = self._distance, self._angle
        left = described_frames(
            rig[frames, :3, 3], Rotation.from_matrix(rig[frames, :3, :3]).as_quat(), *limits
        )
        old = np.minimum(left, np.searchsorted(frames, self._old_enough(criteria.recent)[frames]))
        self._old = np.zeros(len(poses), np.int64)
        self._old[frames] = frames[old]
        partners = earlier_partners(self._places[frames], self._turns[frames], *limits, old)
        self.partners = np.full(len(poses), -1)
        self.partners[frames] = np.where(partners >= 0, frames[partners], -1)

    def _labels(self, query: np.ndarray, match: np.ndarray) -> np.ndarray:
        distance = np.linalg.norm(self._places[query] - self._places[match], axis=1)
        angle = 2 * np.arccos(np.minimum(abs((self._turns[query] * self._turns[match]).sum(axis=1)), 1))
        apart = np.maximum(distance / self._distance, angle / self._angle)
        known = self._known[query] & self._known[match]
        return np.select(
            [~known, match >= self._old[query], apart <= 1, apart <= self._band],
            [Label.UNKNOWN, Label.RECENT, Label.LOOP, Label.NEAR],
            Label.FALSE,
        )


def _middle(frames: np.ndarray) -> int:
    return int(frames[len(frames) // 2]) if len(frames) else -1


def _usual_distance(seconds: np.ndarray, places: np.ndarray) -> float:
    """Cameras that move fast see far: three quarters of a second's travel suits a room and a road."""
    later = np.searchsorted(seconds, seconds + 1).clip(max=len(seconds) - 1)
    elapsed, moved = seconds[later] - seconds, np.linalg.norm(places[later] - places, axis=1)
    speeds = np.sort(moved[elapsed > 0] / elapsed[elapsed > 0])
    if not speeds.any():
        return 1.0
    cruising = speeds[np.searchsorted(np.cumsum(speeds), speeds.sum() / 2)]  # by distance, so stops drop out
    return max(1.0, float(f"{0.75 * cruising:.1g}"))
