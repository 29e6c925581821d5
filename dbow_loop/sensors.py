"""What a keyframe keeps, beside its features, for estimating poses later."""

import json
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np

from dbow_loop.errors import InputError
from dbow_loop.features.calibration import Calibration

# The faults that the sensor check gives. Maps store these words, so they must not change.
DISAGREE = "the sensors disagree: "  # followed by the likely cause
LONG_DISAGREE = DISAGREE + "since an unknown time, "
IN_DOUBT = "the sensors disagreed over the last step"


class Mileage(NamedTuple):
    """Sums along one rig's odometry. Only their differences within a session mean anything."""

    metres: float = 0.0
    radians: float = 0.0
    jumps: int = 0  # steps that were no measured motion: restarts, and those far faster than before
    restarts: int = 0  # breaks of the chain: the odometry was lost, or jumped to its origin

    def broken(self, times: int = 1) -> "Mileage":
        return self._replace(jumps=self.jumps + times, restarts=self.restarts + times)


@dataclass(frozen=True, eq=False)
class Sensors:
    calibration: Calibration | None = None
    odometry: np.ndarray | None = None  # the body in the odometry's frame
    mounting: np.ndarray | None = None  # the optical frame in the body
    rig: str = ""  # odometry poses compare only within one rig and session
    mileage: Mileage = field(default_factory=Mileage)
    depth_noise: float = 0.0  # standard deviation of 1 / z of the features' points, in 1 / m
    fault: str = ""  # why an input that came with the frame could not be used, or is not trusted

    @property
    def camera_pose(self) -> np.ndarray | None:
        """The optical frame in the odometry's frame."""
        return None if self.odometry is None or self.mounting is None else self.odometry @ self.mounting

    @property
    def trusted(self) -> bool:
        """Whether calibration, scale, mounting and odometry fitted the images, as far as was known."""
        return not self.fault.startswith((DISAGREE, IN_DOUBT))

    @property
    def named_fault(self) -> str:
        """The fault, unless it is a passing doubt that is not worth a warning."""
        return "" if self.fault == IN_DOUBT else self.fault

    def same_chain(self, other: "Sensors") -> bool:
        """Whether unbroken odometry joins two keyframes of one session. No chain outlasts its session."""
        both = self.odometry is not None and other.odometry is not None
        return both and (self.rig, self.mileage.restarts) == (other.rig, other.mileage.restarts)

    def smoothly_joined(self, other: "Sensors") -> bool:
        """`same_chain`, and without a jump between them."""
        return self.same_chain(other) and self.mileage.jumps == other.mileage.jumps

    def to_json(self) -> str:
        return json.dumps(vars(self), default=_plain, separators=(",", ":"))

    @classmethod
    def from_json(cls, text: str) -> "Sensors":
        """Read what `to_json` wrote, in this release or an earlier one. Else raises ValueError."""
        values = json.loads(text)
        readers = {
            "calibration": lambda fields: Calibration(**fields),
            "odometry": _matrix,
            "mounting": _matrix,
            "mileage": lambda values: Mileage(*values),
        }
        try:
            read = {name: reader(values[name]) for name, reader in readers.items() if values.get(name)}
            return cls(**values | read)
        except (AttributeError, TypeError) as error:
            raise InputError(f"a keyframe's sensors are damaged: {error}") from None


def _plain(value: object) -> object:
    return value.tolist() if isinstance(value, np.ndarray) else vars(value)


def _matrix(rows: list[list[float]]) -> np.ndarray:
    return np.array(rows, float).reshape(4, 4)
