"""Seeded, malformed messages of every type that the node subscribes to."""

from array import array
from collections.abc import Iterator
from copy import deepcopy
from random import Random
from typing import Any

import numpy as np
from geometry_msgs.msg import PoseStamped
from std_msgs.msg import Header

from dbow_loop.features.calibration import Calibration
from dbow_loop.features.keypoints import Features
from dbow_loop.ros import frame_messages
from dbow_loop.ros.messages import depth_type, to_header, to_image

# The topic of each kind of message, within the node's namespace and before any transport's suffix.
KINDS = {
    "image": "image",
    "features": "features",
    "camera_info": "camera_info",
    "depth": "depth",
    "right image": "right/image",
    "right camera_info": "right/camera_info",
    "odom": "odom",
    "trigger Header": "trigger",
    "trigger PoseStamped": "trigger",
    "trigger Odometry": "trigger",
    "erase": "dbow_loop/erase",
    "mounting": "dbow_loop/mounting",
}
BODY = "base_link"
_FLOATS = (np.nan, np.inf, -np.inf, 0.0, -1.0, 1e-300, 1e30, 1e300, -1e300)
_TEXTS = (
    "",
    "/",
    "camera",
    "{0} %s %n",
    "mono16",
    "32FC1",
    "bayer_rggb8",
    "nv12",
    "equidistant",
    "é\n" * 300,
)
_INTEGERS = {
    "uint8": (0, 1, 2, 7, 8, 9, 255),
    "uint32": (0, 1, 3, 65_536, 2**31, 2**32 - 1),
    "int32": (0, -1, -(2**31), 2**31 - 1),
}


class Saboteur:
    """Makes a sound message of a kind, and then spoils one to three of its fields."""

    def __init__(self, calibration: Calibration, transport: str = "raw", seed: int = 0) -> None:
        self._calibration, self._transport = calibration, transport
        self._chance, self._noise = Random(seed), np.random.default_rng(seed)

    def topic(self, kind: str) -> str:
        suffixes = {"image": "/compressed", "right image": "/compressed", "depth": "/compressedDepth"}
        if self._transport == "raw" or kind not in suffixes:
            return KINDS[kind]
        return KINDS[kind] + ("/zstd" if self._transport == "zstd" else suffixes[kind])

    def message_type(self, kind: str) -> type:
        return type(self._sound(kind, Header()))

    def message(self, kind: str, stamp_ns: int) -> Any:
        message = deepcopy(self._sound(kind, to_header(stamp_ns, "camera")))
        fields = list(_fields(message))
        for owner, name, type_name in self._chance.sample(fields, self._chance.randint(1, 3)):
            setattr(owner, name, self._spoilt(getattr(owner, name), type_name))
        # Bare chance would hardly ever pick the data among the many fields of a cloud.
        if hasattr(message, "data") and self._chance.random() < 0.5:
            message.data = self._spoilt(message.data, "")
        return message

    def _sound(self, kind: str, header: Header) -> Any:
        """Pictures and features are fresh noise, so that no two show the same place."""
        topic, shape = self.topic(kind), (120, 160)
        if kind.endswith("image"):
            return to_image(header, self._noise.integers(0, 256, shape, np.uint8), self._transport)
        if kind == "depth":
            depth = self._noise.integers(500, 5000, shape, np.uint16)
            return frame_messages.to_depth(header, depth, depth_type(topic))
        if kind == "features":
            values = self._noise.uniform(1, 120, (200, 6))
            descriptors = self._noise.integers(0, 256, (200, 32), np.uint8)
            landmarks = self._noise.integers(2**31, size=200)
            features = Features(
                values[:, :2], values[:, 2], np.zeros(200), descriptors, values[:, 3:], landmarks
            )
            return frame_messages.to_features(header, features)
        if kind.endswith("camera_info"):
            return frame_messages.to_camera_info(header, self._calibration)
        if kind == "mounting":
            return frame_messages.to_transform(header, np.eye(4), BODY)
        if kind in ("odom", "trigger Odometry"):
            return frame_messages.to_odometry(header, np.eye(4), BODY)
        return PoseStamped(header=header) if kind == "trigger PoseStamped" else header

    def _spoilt(self, value: Any, type_name: str) -> Any:
        pick = self._chance.choice
        if isinstance(value, bool):
            return not value
        if isinstance(value, int):
            return pick(_INTEGERS[type_name])
        if isinstance(value, str):
            return pick(_TEXTS)
        if isinstance(value, float):
            return float(pick(_FLOATS))
        if isinstance(value, np.ndarray):  # of fixed length
            return np.array([pick(_FLOATS) if self._chance.random() < 0.3 else v for v in value])
        cut = self._chance.randrange(len(value) + 1)
        if isinstance(value, list):
            return pick([value[:cut], value[cut:], value * 2])
        if value.typecode == "d":
            return array("d", self._chance.choices(_FLOATS, k=pick([0, 1, 4, 5, 8, 14, 100])))
        scribbled = (
            value[:cut] + array("B", self._chance.randbytes(min(64, len(value) - cut))) + value[cut + 64 :]
        )
        return pick([value[:0], value[:cut], value * 2, scribbled, array("B", b"\xff" * len(value))])


def _fields(message: Any) -> Iterator[tuple[Any, str, str]]:
    """Every plain field and every list at any depth, as its owner, its name and its type's name."""
    for name, type_name in message.get_fields_and_field_types().items():
        value = getattr(message, name)
        if hasattr(value, "get_fields_and_field_types"):
            yield from _fields(value)
        else:
            yield message, name, type_name
            for item in value if isinstance(value, list) else ():
                yield from _fields(item)
