"""A rendered camera with each source of scale, whose noise is what docs/poses.md says is assumed."""

from dataclasses import replace
from itertools import pairwise

import numpy as np

from dbow_loop.config import Config
from dbow_loop.features.calibration import Calibration
from dbow_loop.features.depth import DEPTH_NOISE, sample_depth
from dbow_loop.features.extractor import Extractor
from dbow_loop.frame import Frame
from dbow_loop.replay.rendered import Scene, Size, camera_matrix
from dbow_loop.support import rigid

SOURCES = ("depth", "stereo", "landmarks", "odometry")
MOUNTING = np.asarray(rigid.from_values([0.3, 0.05, 0.2, -0.5, 0.5, -0.5, 0.5]))  # looks along the body's x
BASELINE = 0.12


class RenderedRig:
    def __init__(self, seed: int = 0, size: Size = (640, 480)) -> None:
        self.scene, self.size = Scene(seed), size
        self.calibration = Calibration(size, tuple(camera_matrix(size)[[0, 1, 0, 1], [0, 1, 2, 2]]))
        self._random = np.random.default_rng(seed)
        self._last: tuple[np.ndarray, np.ndarray] | None = None  # the body's true pose, and its odometry

    def frame(self, source: str, pose: np.ndarray, seconds: float, camera: str = "camera") -> Frame:
        """`source` is one of SOURCES, or "calibration" for none of them."""
        image, depth = self.scene.render_with_depth(pose, self.size)
        frame = Frame(self._noisy(image), round(seconds * 1e9), camera, calibration=self.calibration)
        if source == "depth":
            noisy = 1 / (1 / depth + self._random.normal(0, DEPTH_NOISE, depth.shape))
            return replace(frame, depth=np.where(np.isfinite(depth), noisy, 0).astype(np.float32))
        if source == "stereo":
            right = self.scene.render(pose @ rigid.compose(np.eye(3), np.array([BASELINE, 0, 0])), self.size)
            placed = replace(self.calibration, placement=(BASELINE, 0, 0, 0, 0, 0, 1))
            return replace(frame, right=self._noisy(right), right_calibration=placed)
        if source == "landmarks":
            features = Extractor(Config()).describe(frame.image).features
            depths = sample_depth(depth, features.pixels, self.size) * self._random.normal(
                1, 0.02, len(features)
            )
            points = np.insert(self.calibration.rays(features.pixels), 2, 1, axis=1) * depths[:, None]
            return replace(frame, image=None, features=replace(features, points=points))
        if source == "odometry":
            return replace(frame, odometry=self._odometry(pose @ rigid.inverse(MOUNTING)), mounting=MOUNTING)
        return frame

    def _noisy(self, image: np.ndarray) -> np.ndarray:
        return np.clip(image + self._random.normal(0, 2, image.shape), 0, 255).astype(np.uint8)

    def _odometry(self, body: np.ndarray) -> np.ndarray:
        odometry = body
        if self._last is not None:
            step = rigid.inverse(self._last[0]) @ body
            noise = np.repeat([0.02 * np.linalg.norm(step[:3, 3]), np.radians(0.1)], 3)
            odometry = self._last[1] @ step @ rigid.from_motion(self._random.normal(0, noise))
        self._last = body, odometry
        return odometry


def drifting(
    poses: np.ndarray, seed: int, share: float = 0.01, degrees_per_metre: float = 0.01
) -> np.ndarray:
    """Odometry along true poses. Each step has a steady and a random error, both of the given size."""
    random = np.random.default_rng(seed)
    sizes = np.repeat([share, np.radians(degrees_per_metre)], 3)
    steady = random.normal(size=6)
    steady *= sizes / np.repeat(rigid.lengths(steady), 3)
    odometry = [poses[0]]
    for before, after in pairwise(poses):
        step = rigid.inverse(before) @ after
        error = (steady + random.normal(0, sizes / np.sqrt(3))) * np.linalg.norm(step[:3, 3])
        odometry.append(odometry[-1] @ step @ rigid.from_motion(error))
    return np.array(odometry)
