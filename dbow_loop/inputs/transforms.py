"""Where cameras sit on their bodies: from static transforms."""

from typing import Any

import numpy as np

from dbow_loop.inputs.messages import pose_from
from dbow_loop.support import rigid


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
