"""What is known of each frame's camera and body: the frame's own word, or the parameters'."""

from collections import defaultdict
from dataclasses import replace
from pathlib import Path

import numpy as np

from dbow_loop.config import Config
from dbow_loop.errors import ConfigError, InputError
from dbow_loop.features.calibration import Calibration
from dbow_loop.features.calibration_file import read_rig
from dbow_loop.features.calibration_formats import RigCalibration
from dbow_loop.frame import Frame
from dbow_loop.frontend.odometry import OdometryPath
from dbow_loop.sensors import Sensors
from dbow_loop.support import rigid


class Rigs:
    """Takes frames in order. A parameter that names no camera is for the first one only."""

    def __init__(self, config: Config) -> None:
        self._from_file = _read(config) if config.calibration else {}
        self._mountings = parse_mountings(config.mounting)
        self._first_camera: str | None = None
        self._paths: defaultdict[str, OdometryPath] = defaultdict(OdometryPath)  # by rig
        self._rigs: dict[str, str] = {}  # by camera; a frame without odometry may not name its rig

    def calibration(self, frame: Frame) -> Calibration | None:
        if self._first_camera is None and frame.primary:
            self._first_camera = frame.camera
        own, right, _ = self._file_for(frame)
        # A frame's right camera is placed relative to the frame's own calibration.
        if own and frame.calibration and (right is None or frame.right is None):
            return replace(own, placement=frame.calibration.placement)
        return own or frame.calibration

    def with_right_calibration(self, frame: Frame) -> Frame:
        """The file's, if it has a stereo pair."""
        right = None if frame.right is None else self._file_for(frame).right
        return frame if right is None else replace(frame, right_calibration=right)

    def _file_for(self, frame: Frame) -> RigCalibration:
        own = self._from_file.get(frame.rectified) if frame.camera == self._first_camera else None
        return own or RigCalibration()

    def lose_odometry(self, frame: Frame) -> None:
        self._paths[self._rig(frame)].lose()

    def sensors(self, frame: Frame, size: tuple[int, int]) -> Sensors:
        calibration, fault = self.calibration(frame), ""
        if calibration and calibration.size and calibration.size != size:
            # The image may have been scaled or cropped, and nothing tells which.
            fault = "the calibration is for {}×{}, the image is {}×{}".format(*calibration.size, *size)
            calibration = None
        elif calibration is None and self._from_file and frame.camera == self._first_camera:
            fault = "the calibration file is empty, or is for raw images only; check `rectification`"
        rig = self._rig(frame)
        given = (frame.odometry, self._mounting(frame))
        if all(matrix is None for matrix in given) and not (self._mountings or rig in self._paths):
            return Sensors(calibration, fault=fault)
        odometry, mounting = (None if matrix is None else rigid.checked(matrix) for matrix in given)
        for name, before, after in zip(("odometry", "mounting"), given, (odometry, mounting), strict=True):
            if before is not None and after is None:
                fault = f"the {name} is no rigid 4×4 transform"
        path = self._paths[rig]
        path.advance(frame.camera, frame.stamp_ns, odometry)
        return Sensors(calibration, odometry, mounting, rig, path.mileage, fault=fault)

    def _rig(self, frame: Frame) -> str:
        if frame.odometry is not None:
            self._rigs[frame.camera] = frame.rig or frame.camera
        return frame.rig or self._rigs.get(frame.camera, frame.camera)

    def _mounting(self, frame: Frame) -> np.ndarray | None:
        unnamed = self._mountings.get(None) if frame.camera == self._first_camera else None
        # The file's comes last: it is on the IMU, which need not be the odometry's body.
        given = self._mountings.get(frame.camera), unnamed, frame.mounting, self._file_for(frame).mounting
        return next((pose for pose in given if pose is not None), None)


def _read(config: Config) -> dict[bool, RigCalibration]:
    """The file's calibration, by what a frame says of its rectification."""
    path, says = Path(config.calibration).expanduser(), config.rectification == "auto"
    try:
        return {said: read_rig(path, said if says else config.rectified()) for said in (False, True)}
    except InputError as error:
        raise ConfigError(f"parameter calibration: {error}") from None


def parse_mountings(text: str) -> dict[str | None, np.ndarray]:
    """Read the parameter `mounting`: poses by frame_id, or one pose under None."""
    mountings: dict[str | None, np.ndarray] = {}
    for entry in filter(str.strip, text.split(";")):
        camera, named, numbers = entry.rpartition("=")
        try:
            values = [float(word) for word in numbers.replace(",", " ").split()]
        except ValueError:
            values = []
        pose = rigid.from_values(values) if len(values) == 7 else None
        if pose is None:
            raise ConfigError(
                f"parameter mounting must be x y z qx qy qz qw with a unit quaternion, not {entry.strip()!r}"
            )
        key = camera.strip() if named else None
        if key in mountings or (mountings and None in (key, *mountings)):
            raise ConfigError("parameter mounting: give each of several poses its own frame_id=")
        mountings[key] = pose
    return mountings
