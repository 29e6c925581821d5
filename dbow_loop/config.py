"""Every parameter, once: its type, default, range and help."""

import difflib
import os
import re
from collections.abc import Mapping
from dataclasses import dataclass, field, fields, replace
from numbers import Integral, Real
from typing import Any

from dbow_loop.errors import ConfigError

Value = bool | int | float | str
_TYPE_NAMES = {bool: "true or false", int: "a whole number", float: "a number", str: "text"}


@dataclass(frozen=True)
class Parameter:
    """The description of one field of `Config`."""

    name: str
    default: Value
    help: str
    bounds: tuple[float, float] | None = None
    choices: tuple[str, ...] | None = None
    live: bool = False  # may change while the detector runs

    def checked(self, value: object) -> Value:
        """Return `value` as this parameter's type, or raise a ConfigError that names the parameter."""
        kind = type(self.default)
        if isinstance(value, os.PathLike):
            value = os.fspath(value)
        elif kind is int and isinstance(value, Integral) and not isinstance(value, bool):
            value = int(value)
        elif kind is float and isinstance(value, Real) and not isinstance(value, bool):
            value = float(value)
        if not isinstance(value, kind) or isinstance(value, bool) != (kind is bool):
            raise ConfigError(f"parameter {self.name} must be {_TYPE_NAMES[kind]}, not {value!r}")
        if self.bounds and not self.bounds[0] <= float(value) <= self.bounds[1]:
            low, high = self.bounds
            raise ConfigError(f"parameter {self.name} must be from {low} to {high}, not {value!r}")
        if self.choices and value not in self.choices:
            raise ConfigError(f"parameter {self.name} must be {' or '.join(self.choices)}, not {value!r}")
        return value


def _parameter(default: Value, help: str, bounds: tuple[float, float] | None = None, **more: Any) -> Any:
    return field(default=default, metadata={"help": help, "bounds": bounds, **more})


@dataclass(frozen=True)
class Config:
    """The parameters of the node and of offline runs."""

    # Input
    image_transport: str = _parameter(
        "raw", "Transport of the image topic.", choices=("raw", "compressed", "zstd")
    )
    cameras: str = _parameter("", "Names of several cameras, as `front rear`; each prefixes its own topics.")
    queue_size: int = _parameter(30, "Frames that may wait in the node; more are dropped.", (1, 1000))
    all_frames: bool = _parameter(False, "Make every frame a keyframe, for input that is keyframes already.")
    keyframe_change: float = _parameter(
        0.35, "Change of view, out of 1, that makes a keyframe.", (0.1, 0.9), live=True
    )

    # Features
    vocabulary: str = _parameter("", "Vocabulary file; empty for the one that ships.")
    place_model: str = _parameter("", "Place model file; empty for the one that ships.")
    label_model: str = _parameter(
        "", "File from `dbow-loop labels train`; the node then names each keyframe."
    )
    appearance: bool = _parameter(True, "Use the second channel, dense gradients.")
    live_idf: bool = _parameter(True, "Weight words by how rare they are in this map.")
    hamming_weighting: bool = _parameter(
        True, "Weight shared words by how close their descriptors are.", live=True
    )
    mask: str = _parameter("", "Image whose black pixels are ignored; scaled to each frame.")
    features: int = _parameter(1000, "ORB features per keyframe.", (100, 10000))
    working_pixels: int = _parameter(307200, "Larger images are reduced to this area.", (76800, 8294400))

    # Map
    map: str = _parameter("", "Map file, created or continued; empty for a temporary map.")
    localization: bool = _parameter(False, "Query the map without adding to it.", live=True)
    max_keyframes: int = _parameter(
        0, "Active keyframes; beyond it the most redundant retire. 0 for no limit.", (0, 1000000)
    )
    keep_images: bool = _parameter(False, "Store each keyframe's full image in the map file.")

    # Judge
    min_score: float = _parameter(1.0, "Score that a loop needs; higher is safer.", (0.1, 100.0), live=True)
    min_age: float = _parameter(
        10.0, "Seconds before a keyframe can close a loop.", (0.0, 86400.0), live=True
    )
    geometric_only: bool = _parameter(False, "Report only loops that matched features confirm.", live=True)
    candidates: int = _parameter(4, "New places that are verified for each keyframe.", (1, 50), live=True)
    min_similarity: float = _parameter(
        0.1,
        "Word score that a candidate needs, as a share of the recent keyframes' best.",
        (0.0, 1.0),
        live=True,
    )
    max_hamming: int = _parameter(64, "Bits by which matched descriptors may differ.", (1, 128), live=True)
    match_ratio: float = _parameter(
        0.9, "Limit on a match's distance over the runner-up's.", (0.1, 1.0), live=True
    )
    min_inliers: int = _parameter(
        15, "Inliers that a loop with evidence `features` needs.", (8, 1000), live=True
    )

    # Poses
    calibration: str = _parameter("", "Calibration file of the first camera, in place of camera_info.")
    rectification: str = _parameter(
        "auto",
        "Whether images are rectified; auto says so if the topic's name has the word `rect`.",
        choices=("auto", "raw", "rectified"),
    )
    mounting: str = _parameter(
        "", "Optical frame in the odometry's body: `x y z qx qy qz qw`, or several as `frame_id=...; ...`."
    )
    odom_frame: str = _parameter("odom", "TF frame of the odometry, where no topic gives it; empty for none.")
    base_frame: str = _parameter("base_link", "TF frame of the body, for odometry from TF.")
    pose_frame: str = _parameter(
        "camera", "Give poses between optical frames or between bodies.", choices=("camera", "body")
    )
    rig_error_metres: float = _parameter(
        0.02, "Standard deviation along each axis that the rig adds to a pose.", (0.0, 10.0), live=True
    )
    rig_error_degrees: float = _parameter(0.5, "The same about each axis.", (0.0, 45.0), live=True)
    rig_error_share: float = _parameter(
        0.05,
        "A further one, as a share of the pose's translation and rotation.",
        (0.0, 1.0),
        live=True,
    )
    max_drift: float = _parameter(
        0.1, "Share of its path by which odometry may be off; 0 turns that check off.", (0.0, 1.0), live=True
    )
    sync_tolerance: float = _parameter(
        0.02, "Seconds by which an auxiliary input's stamp may differ.", (0.0, 1.0)
    )
    sync_wait: float = _parameter(
        2.0, "Seconds that a frame waits for auxiliary inputs or a trigger.", (0.0, 60.0)
    )

    # Pose graph
    optimize: bool = _parameter(True, "Correct the odometry by the loops, and give the pose in the map.")
    planar: bool = _parameter(False, "Hold the corrected poses to x, y and yaw, for a robot on level ground.")
    map_frame: str = _parameter("map", "The frame_id of the corrected poses.")
    publish_tf: bool = _parameter(False, "Publish the transform from `map_frame` to the odometry's frame.")

    @property
    def camera_prefixes(self) -> list[str]:
        """What precedes each camera's topics in the node: nothing, unless `cameras` names some."""
        return [f"{name.rstrip('/')}/" for name in self.cameras.replace(",", " ").split()] or [""]

    def rectified(self, topic: str = "") -> bool:
        """Whether the images on a topic are rectified, as those on image_rect are by convention."""
        if self.rectification == "auto":
            return re.search(r"(^|[/_])rect(ified)?($|[/_])", topic) is not None
        return self.rectification == "rectified"

    def __post_init__(self) -> None:
        for name, parameter in PARAMETERS.items():
            object.__setattr__(self, name, parameter.checked(getattr(self, name)))

    def updated(self, values: Mapping[str, Any]) -> "Config":
        """Return a copy with `values` set. An unknown name is an error."""
        for name in values:
            if name not in PARAMETERS:
                close = difflib.get_close_matches(str(name), PARAMETERS, n=1)
                raise ConfigError(
                    f"unknown parameter {name}" + (f"; did you mean {close[0]}?" if close else "")
                )
        return replace(self, **values)


PARAMETERS = {f.name: Parameter(f.name, f.default, **f.metadata) for f in fields(Config)}  # type: ignore[arg-type]
