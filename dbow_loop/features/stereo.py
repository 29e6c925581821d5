"""The depth of features, from a stereo pair that is raw or rectified."""

from functools import lru_cache

import cv2
import numpy as np

from dbow_loop.errors import FrameError
from dbow_loop.features.calibration import Calibration
from dbow_loop.features.dense import scaled
from dbow_loop.features.disparity import disparities
from dbow_loop.support import rigid

_DISPARITY_NOISE = 0.25  # pixels
_MIN_DISPARITY = 0.5
_MIN_FOUND = 0.25  # of the features; a tenth match by chance
_REACH = 5  # disparities go up to the width over this
_MIN_BASELINE, _MAX_BASELINE = 0.005, 4.0  # metres
_MIN_SIDEWAYS = 0.5  # share of the baseline that is across the view
_MAP_STEP = 8  # pixels between exactly computed points of a map


class StereoRig:
    """Turns both cameras to look the same way, with the second one straight to the right."""

    def __init__(
        self, left: Calibration, right: Calibration, size: tuple[int, int], working: tuple[int, int]
    ) -> None:
        left_pose, right_pose = (np.asarray(rigid.from_values(c.placement)) for c in (left, right))
        right_in_left = rigid.inverse(left_pose) @ right_pose
        offset = right_in_left[:3, 3]
        baseline = float(np.linalg.norm(offset))
        if baseline < _MIN_BASELINE or np.hypot(*offset[:2]) < _MIN_SIDEWAYS * baseline:
            raise FrameError("the stereo calibrations give no baseline across the view")
        if baseline > _MAX_BASELINE:
            raise FrameError(
                f"the stereo baseline is {baseline:.4g} m; the calibrations must give it in metres"
            )
        down = np.cross([0, 0, 1], offset)
        axes = np.array([offset, down, np.cross(offset, down)])
        self._turn = axes / np.linalg.norm(axes, axis=1, keepdims=True)  # left camera to rectified
        self._working = working
        self._canvas = working if abs(offset[0]) >= abs(offset[1]) else working[::-1]
        zoom = np.divide(working, size)
        self._focal = left.intrinsics[0] * zoom[0]
        middle = self._turn @ [*np.nan_to_num(left.rays(np.array([size]) / 2)[0]), 1]
        self._centre = np.round(np.divide(self._canvas, 2) - self._focal * middle[:2] / middle[2])
        self._focal_baseline = self._focal * baseline
        self._maps = [
            self._map(left, self._turn, zoom),
            self._map(right, self._turn @ right_in_left[:3, :3], np.divide(working, right.size or size)),
        ]
        self.noise = _DISPARITY_NOISE / self._focal_baseline  # of 1 / z

    def depths(self, left: np.ndarray, right: np.ndarray, rays: np.ndarray) -> np.ndarray:
        """Metres along the left camera's axis for each of its rays; NaN where unsure."""
        left, right = (
            cv2.remap(scaled(grey, *self._working), *maps, cv2.INTER_LINEAR)
            for grey, maps in zip((left, right), self._maps, strict=True)
        )
        turned = np.column_stack([rays, np.ones(len(rays))]) @ self._turn.T
        turned[~(turned[:, 2] > 0.01)] = np.nan
        pixels = np.nan_to_num(self._focal * turned[:, :2] / turned[:, 2:] + self._centre, nan=-1)
        found = disparities(left, right, np.round(pixels).astype(np.int64), self._canvas[0] // _REACH)
        if np.isfinite(found).sum() < _MIN_FOUND * len(found):
            raise FrameError("the stereo images hardly match: are they swapped, or is the calibration off?")
        return self._focal_baseline / np.where(found >= _MIN_DISPARITY, found, np.nan) / turned[:, 2]

    def _map(self, camera: Calibration, turn: np.ndarray, zoom: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Where each rectified pixel lies in the camera's image at the working size."""
        columns, rows = (side // _MAP_STEP + 3 for side in self._canvas)
        # The cells' centres, from one cell outside, so that enlarging never has to extrapolate.
        grid = (np.mgrid[:rows, :columns][::-1].reshape(2, -1).T - 0.5) * _MAP_STEP - 0.5
        rays = np.column_stack([(grid - self._centre) / self._focal, np.ones(len(grid))]) @ turn
        pixels = (camera.pixels(rays[:, :2] / np.maximum(rays[:, 2:], 0.01)) + 0.5) * zoom - 0.5
        coarse = np.clip(pixels, -1e4, 3e4).reshape(rows, columns, 2).astype(np.float32)
        fine = cv2.resize(coarse, None, fx=_MAP_STEP, fy=_MAP_STEP)[_MAP_STEP:, _MAP_STEP:]
        return cv2.convertMaps(fine[: self._canvas[1], : self._canvas[0]], None, cv2.CV_16SC2)  # type: ignore[call-overload]


stereo_rig = lru_cache(maxsize=8)(StereoRig)
