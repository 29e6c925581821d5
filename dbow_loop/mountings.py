"""Where cameras sit on their bodies: from the parameter, or from static transforms."""

from typing import Any

import numpy as np

from dbow_loop import rigid
from dbow_loop.errors import ConfigError
from dbow_loop.messages import pose_from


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


class StaticTransforms:
    """The tree of /tf_static."""

    def __init__(self) -> None:
        self._parents: dict[str, tuple[str, np.ndarray]] = {}

    def add(self, message: Any) -> None:
        """Take in a TFMessage."""
        for link in message.transforms:
            if (pose := pose_from(link)) is not None:
                self._parents[link.child_frame_id.lstrip("/")] = link.header.frame_id.lstrip("/"), pose

    def lookup(self, body: str, camera: str) -> np.ndarray | None:
        """The frame `camera` in the frame `body`; None if no chain joins them."""
        above_body = self._ancestors(body)
        for name, camera_pose in self._ancestors(camera).items():
            if name in above_body:
                return rigid.inverse(above_body[name]) @ camera_pose
        return None

    def _ancestors(self, frame: str) -> dict[str, np.ndarray]:
        """The frame's pose in itself and in each frame above it."""
        name, pose, poses = frame.lstrip("/"), np.eye(4), {}
        while name not in poses:
            poses[name] = pose
            if name in self._parents:
                name, step = self._parents[name]
                pose = step @ pose
        return poses
