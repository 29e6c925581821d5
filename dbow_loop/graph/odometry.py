"""Odometry as the back end uses it: steps with a nominal drift, bridged over breaks.

No covariance is taken from the odometry, since most sources give zeros or a constant. Drift is counted in
multiples of that of good odometry, and the loops tell how many a robot needs.
"""

import math
from typing import NamedTuple

import numpy as np

from dbow_loop.frontend.timeline import SECOND
from dbow_loop.result import Pose, PoseKind
from dbow_loop.sensors import DISAGREE, Mileage, Sensors
from dbow_loop.support import rigid

# Every pair in this folder is metres and radians. A change of view scales with the scene, so counting it
# makes one model fit a desk and a street.
_PER_METRE = np.array([0.01, np.radians(0.01)])
_PER_RADIAN = np.array([0.0, 0.01])
_PER_CHANGE_OF_VIEW = np.array([0.001, np.radians(0.05)])
_PER_STEP = np.array([1e-4, 1e-5])

_REACH, _SURGE = 1.0, 3.0  # a step over a break is believed up to these metres plus this many times the speed
_COASTING = 2.0  # lengths of the last step for which its velocity is assumed to hold
_GAP, _GAP_PER_SECOND = np.array([0.1, 0.1]), np.array([0.3, 0.05])
_UNKNOWN_TURN = 0.5
_DOUBT = 0.5  # share of a step by which odometry may be off while the images disagree with it
UNKNOWN = np.array([100.0, 3.0])  # the deviations of a step that says nothing
_LOST = 0.4  # radians of deviation about any axis, gained in breaks, at which a pose is only a guess
PUSHED = np.array([0.5, _LOST])  # the deviations of a step that the images contradict
_OFF_PLANE = [2, 3, 4]  # z, roll and pitch


class Reading(NamedTuple):
    """The odometry at one frame."""

    stamp_ns: int
    pose: np.ndarray
    mileage: Mileage | None  # None if the frame was not checked for a break
    camera: str = ""
    distance: float = 0.0  # changes of view along that camera's trajectory
    in_doubt: bool = False  # the images disagree with the sensors

    @classmethod
    def of(cls, stamp_ns: int, sensors: Sensors, camera: str, distance: float) -> "Reading":
        assert sensors.odometry is not None
        in_doubt = sensors.fault.startswith(DISAGREE)
        return cls(stamp_ns, sensors.odometry, sensors.mileage, camera, distance, in_doubt)


class Step(NamedTuple):
    """The body's motion between two readings."""

    motion: np.ndarray
    drift: np.ndarray  # the error of good odometry over it
    gap: np.ndarray  # further deviations where the odometry broke; otherwise zero


class DeadReckoning:
    """Turns one rig's readings into steps from its last keyframe."""

    def __init__(self, planar: bool) -> None:
        self._planar = planar
        self.last: Reading | None = None
        self._last_motion, self._last_seconds = np.eye(4), math.inf

    def step_to(self, reading: Reading) -> Step:
        """The first step comes from the origin of the odometry's frame."""
        last, end = self.last, self.level(reading.pose)
        if last is None:
            return Step(end, _PER_STEP, np.zeros(2))
        motion, gap = rigid.inverse(self.level(last.pose)) @ end, np.zeros(2)
        if reading.mileage and last.mileage and reading.mileage.jumps == last.mileage.jumps:
            metres, radians = np.abs(np.subtract(reading.mileage[:2], last.mileage[:2]))
        else:
            measured = motion
            motion, gap = self._bridge(measured, abs(reading.stamp_ns - last.stamp_ns) / SECOND)
            if reading.mileage is None and motion is measured:  # nothing speaks for a break
                gap = np.zeros(2)
            metres, radians = rigid.lengths(rigid.to_motion(motion))
        if reading.in_doubt:
            gap = np.minimum(gap + _DOUBT * np.array([metres, radians]), UNKNOWN)
        views = abs(reading.distance - last.distance) if reading.camera == last.camera else 0.5
        drift = _PER_STEP + _PER_METRE * metres + _PER_RADIAN * radians + _PER_CHANGE_OF_VIEW * views
        return Step(motion, drift, gap)

    def advance(self, reading: Reading) -> Step:
        """Take the step to a keyframe."""
        step = self.step_to(reading)
        # A rig's cameras take turns, and their steps in between are too short to show a speed.
        if self.last and reading.stamp_ns - self.last.stamp_ns > SECOND // 100:
            self._last_motion = step.motion
            self._last_seconds = (reading.stamp_ns - self.last.stamp_ns) / SECOND
        self.last = reading
        return step

    def _bridge(self, measured: np.ndarray, seconds: float) -> tuple[np.ndarray, np.ndarray]:
        """Believe the odometry over a break if the body could have moved so. Else let it coast."""
        share, velocity = seconds / self._last_seconds, rigid.to_motion(self._last_motion)
        coasted = rigid.from_motion(min(share, _COASTING) * velocity)
        gap, way = _GAP + _GAP_PER_SECOND * seconds, share * np.linalg.norm(velocity[:3])
        if np.linalg.norm(measured[:3, 3]) <= _REACH + _SURGE * way:
            return measured, np.minimum(gap + rigid.lengths(rigid.between(coasted, measured)), UNKNOWN)
        return coasted, np.minimum(gap + np.array([way, _UNKNOWN_TURN]), UNKNOWN)

    def level(self, pose: np.ndarray) -> np.ndarray:
        return flatten(pose) if self._planar else pose


class Estimate(NamedTuple):
    """A body in the map frame."""

    pose: np.ndarray
    covariance: np.ndarray  # as that of a loop: on the right, translation first
    drift: np.ndarray = np.zeros(2)  # summed since the last loop
    gap: float = 0.0  # variance of the heading from breaks since the last loop

    @property
    def is_localized(self) -> bool:
        return self.gap < _LOST**2

    def moved(self, step: Step, factor: float) -> "Estimate":
        """After a step of odometry that drifts by `factor` times the nominal."""
        back, drift = rigid.adjoint(rigid.inverse(step.motion)), self.drift + factor * step.drift
        # Drift is mostly bias, so its deviations add up, and not its variances.
        noise = drift**2 - self.drift**2 + step.gap**2
        covariance = back @ self.covariance @ back.T + np.diag(noise.repeat(3))
        return Estimate(self.pose @ step.motion, covariance, drift, self.gap + float(step.gap[1]) ** 2)


def flatten(pose: np.ndarray) -> np.ndarray:
    """Keep x, y and yaw."""
    yaw = math.atan2(pose[1, 0] - pose[0, 1], pose[0, 0] + pose[1, 1])
    flat = np.eye(4)
    flat[:2, :2] = (math.cos(yaw), -math.sin(yaw)), (math.sin(yaw), math.cos(yaw))
    flat[:2, 3] = pose[:2, 3]
    return flat


def flatten_loop(pose: Pose, query: np.ndarray, match: np.ndarray) -> Pose:
    """A loop between tilted bodies, whose odometry is given, as one between their shadows on the ground."""
    query_tilt, match_tilt = (rigid.inverse(flatten(odometry)) @ odometry for odometry in (query, match))
    query_tilt[:3, 3] = match_tilt[:3, 3] = 0
    level = pose.in_body(query_tilt, match_tilt)
    # With no correlation to the rest, nothing ever pulls z, roll or pitch from zero.
    off_plane = np.isin(np.arange(6), _OFF_PLANE)
    return Pose(
        PoseKind.METRIC, flatten(level.transform), level.covariance * (off_plane == off_plane[:, None])
    )
