"""A 30 Hz colour camera on the rendered walk, with calibration and odometry, as a looping bag would give."""

from functools import cache
from typing import Any

import cv2
import numpy as np
from tqdm import tqdm

from benchmarks.rendered_rig import MOUNTING
from benchmarks.ros.malformed import BODY
from dbow_loop.features.calibration import Calibration
from dbow_loop.replay.rendered import Scene, Size, camera_matrix, pose_at
from dbow_loop.ros.frame_messages import to_camera_info, to_odometry
from dbow_loop.ros.messages import IMAGE_TYPES, to_header, to_image
from dbow_loop.support import rigid

RATE = 30
_FIRST_STAMP_NS = 1000 * 10**9
_TRUTH_SIZE = (96, 54)
_SHARED = 0.01  # of either view, for the two to show the same place


class RenderedCamera:
    """Frames are numbered from 0 without end; after `seconds` their pictures and stamps start again."""

    def __init__(self, size: Size, rendered: Size, seconds: float, transport: str = "raw") -> None:
        """Pictures are rendered at once at the size `rendered`, and scaled to `size` when they are sent."""
        self.size, self._transport, self._scene = size, transport, Scene()
        self.calibration = Calibration(size, tuple(camera_matrix(size)[[0, 1, 0, 1], [0, 1, 2, 2]]))
        self._poses = [pose_at(number / RATE) for number in range(round(seconds * RATE))]
        shown = tqdm(self._poses, desc="rendering", unit="frame", leave=False, disable=None)
        self._pictures = [self._scene.render(pose, rendered) for pose in shown]
        self._depth = cache(lambda index: self._scene.render_with_depth(self._poses[index], _TRUTH_SIZE)[1])

    def stamp_ns(self, number: int) -> int:
        return _FIRST_STAMP_NS + number % len(self._poses) * 10**9 // RATE

    def messages(self, number: int) -> dict[str, Any]:
        """A frame's messages by role, the image last."""
        index, header = number % len(self._poses), to_header(self.stamp_ns(number), "camera")
        pixels = cv2.cvtColor(cv2.resize(self._pictures[index], self.size), cv2.COLOR_GRAY2BGR)
        if self._transport == "raw":
            image = to_image(header, pixels)
        else:
            jpeg = cv2.imencode(".jpg", pixels)[1].tobytes()
            image = IMAGE_TYPES[self._transport](header=header, format="jpeg", data=jpeg)
        return {
            "camera_info": to_camera_info(header, self.calibration),
            "odom": to_odometry(header, self._poses[index] @ rigid.inverse(MOUNTING), BODY),
            "image": image,
        }

    def shows_one_place(self, stamp_ns: int, other_ns: int) -> bool:
        """Whether the frames nearest to two stamps see any of the same surfaces."""
        one, other = (round((stamp - _FIRST_STAMP_NS) * RATE / 1e9) for stamp in (stamp_ns, other_ns))
        if not (0 <= one < len(self._poses) and 0 <= other < len(self._poses)):
            return False
        return max(self._share_seen(one, other), self._share_seen(other, one)) >= _SHARED

    def _share_seen(self, source: int, target: int) -> float:
        depth, intrinsics = self._depth(source), camera_matrix(_TRUTH_SIZE)
        v, u = np.nonzero(np.isfinite(depth))
        points = np.linalg.inv(intrinsics) @ np.stack([u, v, np.ones_like(u)]) * depth[v, u]
        moved = rigid.inverse(self._poses[target]) @ self._poses[source]
        x, y, z = intrinsics @ (moved[:3, :3] @ points + moved[:3, 3:])
        u, v = (np.round(along / np.maximum(z, 1e-6)).astype(int) for along in (x, y))
        inside = (z > 0) & (u >= 0) & (u < _TRUTH_SIZE[0]) & (v >= 0) & (v < _TRUTH_SIZE[1])
        unhidden = np.abs(self._depth(target)[v[inside], u[inside]] / z[inside] - 1) < 0.05
        return np.count_nonzero(unhidden) / depth.size
