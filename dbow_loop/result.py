"""What comes out of the detector."""

from collections.abc import Iterable
from dataclasses import dataclass, field
from enum import Enum, IntEnum

import numpy as np

from dbow_loop.support import rigid


class Evidence(IntEnum):
    """What a loop rests on. Tables carry the number, text the lower-case name."""

    FEATURES = 0
    APPEARANCE = 1


class PoseKind(IntEnum):
    """How much of a pose is known. Tables carry the number, text the lower-case name."""

    NONE = 0
    DIRECTION = 1  # the rotation, and the translation scaled to length 1
    METRIC = 2


@dataclass(frozen=True, eq=False)
class Pose:
    """The query in the frame of the match. What is unknown is NaN."""

    kind: PoseKind = PoseKind.NONE
    transform: np.ndarray = field(default_factory=lambda: np.full((4, 4), np.nan))
    # Of the small motion e in truth = transform · e, so in the query's frame: x, y, z, then rotation.
    covariance: np.ndarray = field(default_factory=lambda: np.full((6, 6), np.nan))
    why: str = ""  # it is not metric

    @property
    def values(self) -> np.ndarray:
        """tx, ty, tz, qx, qy, qz, qw."""
        return rigid.to_values(self.transform)

    def inverse(self) -> "Pose":
        """The match in the frame of the query."""
        carry = rigid.adjoint(self.transform)
        return Pose(self.kind, rigid.inverse(self.transform), carry @ self.covariance @ carry.T, self.why)

    def in_body(self, query_mounting: np.ndarray | None, match_mounting: np.ndarray | None) -> "Pose":
        """Turn a pose between optical frames into one between bodies. Lever arms need a metric one."""
        if self.kind is not PoseKind.METRIC:
            return Pose(why=self.why)
        if query_mounting is None or match_mounting is None:
            return Pose(why="the body frame needs the camera's mounting")
        carry = rigid.adjoint(query_mounting)
        transform = match_mounting @ self.transform @ rigid.inverse(query_mounting)
        return Pose(self.kind, transform, carry @ self.covariance @ carry.T)


class Stage(Enum):
    """The steps that can stop a frame, in the order it meets them."""

    INPUT = "input"  # undecodable, tiny, oversized or blank
    LATE = "late"  # stamped no later than the camera's last frame
    STALLED = "stalled"  # the camera's stamps do not advance at all
    SELECTION = "selection"  # too like the last keyframe
    AGE = "age"  # no keyframe is old enough yet
    RETRIEVAL = "retrieval"
    MATCHING = "matching"
    GEOMETRY = "geometry"
    CONSISTENCY = "consistency"
    ODOMETRY = "odometry"  # no plausible drift explains the loop


@dataclass(frozen=True)
class Reason:
    """Why a frame gave no loop: `what` was `value` and had to reach `threshold`."""

    stage: Stage
    what: str
    value: float | None = None  # None only where the input was unusable
    threshold: float | None = None
    parameter: str | None = None  # the one that sets the threshold, if any does

    def __str__(self) -> str:
        text = f"{self.stage.value}: {self.what}"
        if self.value is not None:
            text += f" {self.value:.3g}, needs {self.threshold:.3g}"
        return f"{text} ({self.parameter})" if self.parameter else text


@dataclass(frozen=True)
class KeyframeInfo:
    """A keyframe's identity."""

    id: int
    session: int
    camera: int  # numbered in order of appearance
    frame_id: str
    stamp_ns: int
    index: int  # position in its session's input, from 0, counting every frame
    size: tuple[int, int]  # width and height of the original image


@dataclass(frozen=True, eq=False)
class Loop:
    """A judged pair of keyframes."""

    query: KeyframeInfo
    match: KeyframeInfo
    score: float
    evidence: Evidence
    query_pixels: np.ndarray  # inliers x 2 float32, in the original image; no rows for appearance
    match_pixels: np.ndarray
    pose: Pose = field(default_factory=lambda: Pose(why="no calibration"))  # in the frame `pose_frame`
    match_odometry: np.ndarray | None = None  # 4×4: the body's pose that came with the match

    @property
    def inliers(self) -> int:
        return len(self.query_pixels)


@dataclass(frozen=True, eq=False)
class Result:
    """The verdict on one frame. Without a loop of its own, it has a `reason`."""

    stamp_ns: int
    frame_id: str
    keyframe: KeyframeInfo | None = None  # None if the frame was not kept
    loops: tuple[Loop, ...] = ()  # accepted, best first; some may have a recent earlier keyframe as query
    candidates: tuple[Loop, ...] = ()  # all that were judged, accepted or not
    reason: Reason | None = None
    seconds: dict[str, float] = field(default_factory=dict)  # time spent, by step
    retracted: tuple[Loop, ...] = ()  # reported before, and now refuted
    pose: np.ndarray | None = None  # 4×4: the body in the map frame
    sensor_fault: str = ""  # why the keyframe's calibration, depth, stereo or odometry could not be used


def by_query(loops: Iterable[Loop]) -> dict[KeyframeInfo, list[Loop]]:
    """Group loops by their query, the oldest first. Each group keeps its order."""
    groups: dict[KeyframeInfo, list[Loop]] = {}
    for loop in sorted(loops, key=lambda loop: loop.query.id):
        groups.setdefault(loop.query, []).append(loop)
    return groups
