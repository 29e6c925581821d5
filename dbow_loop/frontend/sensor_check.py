"""Holds each camera's calibration, scale and mounting against the motion that its own images show."""

from collections import Counter, defaultdict, deque
from dataclasses import replace

import numpy as np

from dbow_loop.frontend.bias_test import BiasTest
from dbow_loop.geometry.correspondences import NO_POSE
from dbow_loop.geometry.ego_motion import EgoMotion, ego_motion
from dbow_loop.keyframe import Keyframe
from dbow_loop.sensors import DISAGREE, IN_DOUBT, LONG_DISAGREE, Sensors
from dbow_loop.support import rigid

# Standard deviations of a sound rig. About five times as much is a disagreement.
_LENS_TOLERANCES = np.array([0.02, 0.03, 0.03, 0.01])  # see `ego_motion`
# Scale; amount of turning, which wheels measure poorly; the mounting's rotation in radians and its position
# in metres; drift in radians a metre.
_ODOMETRY_TOLERANCES = np.array([0.017, 0.1, *[0.03] * 3, *[0.03] * 3, *[0.1] * 3])
# The odometry's noise over one step, in metres and radians: a floor, and shares of the shift and the turn.
_STEP_NOISE = np.array([[0.005, 0.04, 0.03], [0.005, 0.08, 0.05]])
_UNKNOWN_ARM = 1.5  # metres that may lie between camera and body
_SETTLING = 12  # steps that are all checked at first
_INTERVAL = 6  # steps between checks once the sensors agree
_SUSPECT, _GROSS = 0.6, 2.0  # of a significant χ²: check the next steps too; give no pose meanwhile
_FOLLOW_UP = 3  # steps
REACH = 2 * _INTERVAL  # steps by which a gross fault may have begun before it was found

_LENS = "the calibration does not fit the images; check the intrinsics, the distortion and `rectification`"
_SCALE = "the scale differs from the odometry's; check the units of depth, stereo baseline and odometry"
_TURNING = "the odometry does not turn as the images do; check its source and its stamps"
# A wrong principal point turns the motion that is seen, as a wrong mounting does.
_MOUNTING = (
    "the images contradict the mounting; it must place the optical frame, z ahead, in the body. "
    "If it does, check the intrinsics"
)


class SensorCheck:
    """Takes every camera's keyframes in order, and marks those whose sensors cannot be trusted."""

    def __init__(self) -> None:
        self._cameras: defaultdict[int, _CameraCheck] = defaultdict(_CameraCheck)
        self._breaks: Counter[str] = Counter()  # by rig

    def checked(self, keyframe: Keyframe) -> Keyframe:
        sensors = keyframe.sensors
        if sensors.calibration is None and sensors.odometry is None:
            return keyframe
        camera = self._cameras[keyframe.info.camera]
        was_off = camera.odometry.found is not None
        camera.advance(keyframe)
        # The odometry may have been the one at fault, so nothing is compared across that stretch.
        self._breaks[sensors.rig] += was_off and camera.odometry.found is None
        breaks = self._breaks[sensors.rig]
        if not (camera.fault or breaks):
            return keyframe
        mileage = sensors.mileage.broken(breaks)
        return replace(
            keyframe, sensors=replace(sensors, mileage=mileage, fault=camera.fault or sensors.fault)
        )


class _CameraCheck:
    def __init__(self) -> None:
        self.fault = ""
        self.lens, self.odometry = BiasTest(_LENS_TOLERANCES), BiasTest(_ODOMETRY_TOLERANCES)
        self._steps: deque[np.ndarray] = deque(maxlen=3)  # the last motions, as seen and as reported
        self._explained: np.ndarray | None = None  # the finding that `_cause` is for
        self._cause = ""
        self._last: Keyframe | None = None  # of the last whole step
        self._urgent = _SETTLING  # steps that are still to be checked in a row
        self._unchecked = 0

    def advance(self, keyframe: Keyframe) -> None:
        last = self._last
        if last is not None and int(keyframe.distance) == int(last.distance):
            return
        self._last, self._unchecked = keyframe, self._unchecked + 1
        if last is None or last.sensors.calibration is None or keyframe.sensors.calibration is None:
            return
        if not (last.sensors.depth_noise or last.sensors.camera_pose is not None):
            return  # there is no metric pose to be wrong
        if _reconfigured(last.sensors, keyframe.sensors):
            self._urgent = max(self._urgent, _FOLLOW_UP)
        if self._urgent or self._unchecked >= (_FOLLOW_UP if self.fault else _INTERVAL):
            self._urgent, self._unchecked = max(self._urgent - 1, 0), 0
            self._judge(self._measure(last, keyframe))

    def _measure(self, before: Keyframe, after: Keyframe) -> float:
        """Add a step to the tests, and return how far off it was by itself."""
        reported = _reported(before, after)
        mounted = before.sensors.mounting is not None and after.sensors.mounting is not None
        try:
            seen = ego_motion(before, after, reported if mounted else None)
        except NO_POSE:
            return 0.0
        self.lens.add(seen.lens)
        if reported is None:
            return self.lens.latest
        motion = rigid.to_motion(reported)
        if not seen.metric:
            scale = np.array([np.linalg.norm(motion[:3]), 1])
            seen = seen._replace(motion=seen.motion * scale.repeat(3), noise=seen.noise * scale)
        if not mounted:  # only the lengths compare
            motion = seen.motion * (rigid.lengths(motion) / (rigid.lengths(seen.motion) + 1e-9)).repeat(3)
        self._steps.append(np.array([seen.motion, motion]))
        self.odometry.add(_odometry_equations(seen, motion, mounted))
        return max(self.lens.latest, self.odometry.latest)

    def _judge(self, latest: float) -> None:
        if self.fault.startswith(DISAGREE):
            changing = 0 < latest < _SUSPECT
        else:
            changing = max(latest, self.lens.pooled, self.odometry.pooled) > _SUSPECT
        self._urgent = max(self._urgent, _FOLLOW_UP * changing)
        # A wrong lens model also bends the motion that is seen, so it is named first.
        if self.lens.found is not None:
            self.fault = (LONG_DISAGREE if self.lens.slow else DISAGREE) + _LENS
        elif self.odometry.found is not None:
            if self.odometry.found is not self._explained:
                self._explained = self.odometry.found
                self._cause = _odometry_cause(self._explained, np.array(self._steps))
            self.fault = (LONG_DISAGREE if self.odometry.slow else DISAGREE) + self._cause
        else:
            self.fault = IN_DOUBT if latest > _GROSS else ""


def _reconfigured(before: Sensors, after: Sensors) -> bool:
    if before.calibration != after.calibration:
        return True
    if before.mounting is None or after.mounting is None:
        return before.mounting is not after.mounting
    return np.abs(before.mounting - after.mounting).max() > 0.05


def _reported(before: Keyframe, after: Keyframe) -> np.ndarray | None:
    """The odometry's word on the camera's motion, or on the body's if a mounting is missing."""
    first, second = before.sensors, after.sensors
    if before.info.session != after.info.session or not first.smoothly_joined(second):
        return None
    start, end = first.camera_pose, second.camera_pose
    if start is None or end is None:
        start, end = first.odometry, second.odometry
    assert start is not None and end is not None
    return rigid.inverse(start) @ end


def _odometry_equations(seen: EgoMotion, reported: np.ndarray, mounted: bool) -> np.ndarray:
    """Normal equations for the errors of `_ODOMETRY_TOLERANCES`, by which `reported` differs from `seen`."""
    shift, turn = seen.motion.reshape(2, 3)
    lengths = rigid.lengths(seen.motion)
    noise = np.hypot(_STEP_NOISE @ [1, *lengths], 2 * seen.noise)
    rows = np.zeros((6, 12))
    rows[:3, 0], rows[3:, 1] = shift, turn
    rows[3:, 8:11] = lengths[0] * np.eye(3)
    if mounted:
        rows[:3, 2:5], rows[3:, 2:5], rows[:3, 5:8] = rigid.skew(np.array([shift, turn, turn]))
    else:
        noise[0] += _UNKNOWN_ARM * lengths[1]
    rows[:, 11] = reported - seen.motion
    rows /= np.nan_to_num(noise, nan=np.inf).repeat(3)[:, None]
    return rows.T @ rows


def _odometry_cause(errors: np.ndarray, steps: np.ndarray) -> str:
    """From the errors that were found, or, where they are too gross for that, from the steps themselves."""
    seen, reported = steps.reshape(-1, 2, 2, 3).swapaxes(0, 1)
    lengths = np.linalg.norm([seen, reported], axis=-1) + 1e-9
    scale, turning = np.abs(np.log(np.divide(*lengths.sum(axis=1))))
    cosine = (seen * reported).sum(axis=(0, 2))[0] / lengths.prod(axis=0).sum(axis=0)[0]
    if turning > 1 and lengths[..., 1].max() > 0.03:
        return _TURNING
    if cosine < 0.7 or scale > 0.5:
        return _MOUNTING if cosine < 0.7 else _SCALE
    return (_SCALE, _TURNING, _MOUNTING)[min(int(np.argmax(np.abs(errors[:8]))), 2)]
