"""The roles of a camera's topics, and what ROS's naming conventions say about them."""

import re
from collections.abc import Mapping
from dataclasses import dataclass, field
from enum import Enum
from typing import NamedTuple

from dbow_loop.config import Config


class Auxiliary(Enum):
    """The values are the node's topic names."""

    CAMERA_INFO = "camera_info"
    DEPTH = "depth"
    DEPTH_INFO = "depth/camera_info"
    RIGHT = "right/image"
    RIGHT_INFO = "right/camera_info"
    ODOMETRY = "odom"
    TRIGGER = "trigger"


INFOS = (Auxiliary.CAMERA_INFO, Auxiliary.DEPTH_INFO, Auxiliary.RIGHT_INFO)


@dataclass(frozen=True)
class CameraTopics:
    frames: str
    auxiliaries: Mapping[Auxiliary, str] = field(default_factory=dict)
    tf_odometry: bool = True  # whether TF may give the odometry

    @property
    def rig(self) -> str:
        """Cameras with the same odometry topic are one rig."""
        return self.auxiliaries.get(Auxiliary.ODOMETRY) or self.auxiliaries.get(Auxiliary.TRIGGER, "")


class Timing(NamedTuple):
    """In nanoseconds."""

    tolerance: int
    wait: int
    span: int  # for which values are kept

    @classmethod
    def of(cls, config: Config) -> "Timing":
        wait = round(config.sync_wait * 1e9)
        return cls(round(config.sync_tolerance * 1e9), wait, 2 * wait + 10**10)


def without_transport(topic: str) -> str:
    """An image topic's name without image_transport's suffix."""
    return re.sub(r"/(compressed|compressedDepth|zstd)$", "", topic)


def info_beside(image_topic: str) -> str:
    return f"{without_transport(image_topic).rpartition('/')[0]}/camera_info"


def depth_is_rectified(topic: str) -> bool | None:
    """Whether depth lies on the rectified image's pixels, as depth_image_proc's does; None if unsaid."""
    words = set(re.split("[/_]", topic))
    if words & {"rect", "rectified"} or ("registered" in words and "raw" not in words):
        return True
    return False if "raw" in words and words & {"aligned", "registered", "to"} else None
