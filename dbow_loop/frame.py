"""What goes into the detector."""

from collections.abc import Callable
from copy import deepcopy
from dataclasses import KW_ONLY, dataclass, replace
from typing import Any

import numpy as np

from dbow_loop.errors import InputError
from dbow_loop.features.calibration import Calibration
from dbow_loop.features.keypoints import Features
from dbow_loop.images import ImageSource

FeatureSource = Features | Callable[[], Features]
_KINDS: dict[str, type] = {"features": Features} | dict.fromkeys(
    ("calibration", "depth_calibration", "right_calibration"), Calibration
)


@dataclass(frozen=True, eq=False)
class Frame:
    """One moment of one camera: an image or a front end's features, and whatever else is known."""

    image: ImageSource | None  # uint8 or uint16; grey, BGR or BGRA. None with `features`
    stamp_ns: int
    camera: str = ""  # the header's frame_id
    _: KW_ONLY
    features: FeatureSource | None = None
    calibration: Calibration | None = None
    rectified: bool = False  # which half of the file in the parameter `calibration` applies
    depth: ImageSource | None = None  # registered to the image: uint16 millimetres or float metres
    depth_calibration: Calibration | None = None  # the model of the depth's pixels, if it is not the image's
    right: ImageSource | None = None  # the other image of a stereo pair
    right_calibration: Calibration | None = None
    odometry: np.ndarray | None = None  # 4×4: the body in the odometry's frame
    odometry_lost: bool = False  # the odometry was lost since the camera's last frame
    mounting: np.ndarray | None = None  # 4×4: the camera's optical frame in the body
    rig: str = ""  # cameras that name the same rig share one odometry; by default each has its own
    primary: bool = True  # the first such camera gets the parameter `calibration` and an unnamed `mounting`
    keyframe: bool | None = None  # the caller's choice, in place of the detector's

    def __post_init__(self) -> None:
        if not isinstance(self.stamp_ns, int | np.integer) or not -(2**62) < self.stamp_ns < 2**62:
            raise InputError(f"a stamp is a whole number of nanoseconds, not {self.stamp_ns!r}")
        object.__setattr__(self, "stamp_ns", int(self.stamp_ns))
        if self.image is not None and self.features is not None:
            raise InputError("a frame has an image or features, not both")
        if not isinstance(self.camera, str) or self.camera.encode(errors="ignore").decode() != self.camera:
            raise InputError(f"a camera's name must be text, not {self.camera!r}")
        for name, kind in _KINDS.items():
            value = getattr(self, name)
            if not (value is None or isinstance(value, kind) or (kind is Features and callable(value))):
                raise InputError(f"a frame's {name} must be a {kind.__name__}, not {type(value).__name__}")
        if self.keyframe is not None:
            object.__setattr__(self, "keyframe", bool(self.keyframe))

    def detached(self) -> "Frame":
        """With copies of its arrays, since a camera's driver may fill the same buffer again."""
        arrays: dict[str, Any] = {
            name: value for name, value in vars(self).items() if isinstance(value, np.ndarray | Features)
        }
        return replace(self, **deepcopy(arrays)) if arrays else self
