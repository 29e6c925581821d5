"""Gives features their 3-D points, from whichever source of scale came with the frame."""

from dataclasses import replace

import numpy as np

from dbow_loop.errors import FrameError
from dbow_loop.features.calibration import Calibration
from dbow_loop.features.depth import DEPTH_NOISE, sample_depth
from dbow_loop.features.extractor import View
from dbow_loop.features.keypoints import Features
from dbow_loop.features.stereo import stereo_rig
from dbow_loop.frame import Frame
from dbow_loop.geometry.observations import homogeneous
from dbow_loop.images import ImageSource, to_grey
from dbow_loop.support import rigid

_LANDMARK_NOISE = 0.02  # share of the depth, at the median depth
_OFF_RAY = 0.03  # radians between a landmark and its own pixel


def with_points(
    features: Features, frame: Frame, calibration: Calibration, size: tuple[int, int], view: View | None
) -> tuple[Features, float]:
    """Return the features with points, and the noise of those points' 1 / z. Raises FrameError."""
    if features.points is None and frame.depth is None and frame.right is None:
        return features, 0.0
    rays = calibration.rays(features.pixels)
    if features.points is not None and np.isfinite(features.points).any():
        depths = _landmark_depths(features.points, rays)
        noise = _LANDMARK_NOISE / float(np.nanmedian(depths))
    elif frame.depth is not None and frame.depth_calibration is not None:
        depths, noise = (
            _reprojected(_loaded(frame.depth), frame.depth_calibration, calibration, rays),
            DEPTH_NOISE,
        )
    elif frame.depth is not None:
        depths, noise = sample_depth(_loaded(frame.depth), features.pixels, size), DEPTH_NOISE
    elif frame.right is not None and view is not None:
        if frame.right_calibration is None:
            raise FrameError("the right image has no calibration")
        right = to_grey(_loaded(frame.right))
        if right.shape[::-1] != (frame.right_calibration.size or size):
            raise FrameError("the right image is not of its calibration's size")
        rig = stereo_rig(calibration, frame.right_calibration, size, view.grey.shape[::-1])
        depths, noise = rig.depths(view.grey, right, rays), rig.noise
    else:
        return features, 0.0
    points = np.column_stack([rays * depths[:, None], np.where(np.isnan(rays[:, 0]), np.nan, depths)])
    return replace(features, points=points.astype(np.float32)), float(noise)


def _reprojected(depth: np.ndarray, own: Calibration, camera: Calibration, rays: np.ndarray) -> np.ndarray:
    """The depth at each ray, from depth that is registered to another model, such as the rectified one."""
    own_turn, camera_turn = (np.asarray(rigid.from_values(c.placement))[:3, :3] for c in (own, camera))
    turned = homogeneous(rays) @ camera_turn.T @ own_turn
    ahead = np.where(turned[:, 2:] > 0, turned[:, 2:], np.nan)
    pixels = own.pixels(np.nan_to_num(turned[:, :2] / ahead))
    return sample_depth(depth, pixels, own.size or np.shape(depth)[::-1]) / ahead[:, 0]


def _landmark_depths(points: np.ndarray, rays: np.ndarray) -> np.ndarray:
    """A front end that gives points in its world frame would get poses that are wrong and look right."""
    off = np.linalg.norm(points[:, :2] / points[:, 2:] - rays, axis=1) / (1 + (rays**2).sum(axis=1))
    on_ray = off < _OFF_RAY
    if on_ray.sum() <= np.isfinite(points[:, 2]).sum() / 2:
        raise FrameError("the landmarks do not project onto their pixels; give them in the optical frame")
    return np.where(on_ray, points[:, 2], np.nan)


def _loaded(source: ImageSource) -> np.ndarray:
    return source() if callable(source) else source
