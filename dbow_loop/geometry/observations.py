"""A keyframe's features as measurements, each with its noise."""

import math
from functools import lru_cache
from typing import NamedTuple

import numpy as np

from dbow_loop.features.orb import SCALE
from dbow_loop.keyframe import Keyframe

_PIXEL_NOISE = 0.7  # on the finest level, in an image of up to this area:
_AREA = 640 * 480
_SURFACE_NOISE = 0.004  # share of the depth: a pixel's error moves a point along its surface


def homogeneous(rays: np.ndarray) -> np.ndarray:
    return np.column_stack([rays, np.ones(len(rays))])


def middle(values: np.ndarray) -> float:
    """The median, or the value just above it, in a tenth of `np.median`'s time."""
    return float(np.partition(values, len(values) // 2)[len(values) // 2])


class Observations(NamedTuple):
    """Row for row. A row's whitening is zero for what was not measured."""

    measured: np.ndarray  # N × 3: x / z, y / z and 1 / z
    whitening: np.ndarray  # N × 3 × 3: turns an error into standard deviations

    @classmethod
    @lru_cache(maxsize=16)  # one loop's match and neighbours are the next one's too
    def of(cls, keyframe: Keyframe) -> "Observations":
        features, calibration = keyframe.features, keyframe.sensors.calibration
        assert calibration is not None
        rays = calibration.rays(features.pixels)
        seen = np.isfinite(rays[:, 0])
        rays[~seen] = 0
        measured, whitening = np.zeros((len(rays), 3)), np.zeros((len(rays), 3, 3))
        measured[:, :2] = rays
        coarseness = SCALE ** features.octaves.astype(float)
        noise = _PIXEL_NOISE * coarseness * max(1, math.sqrt(math.prod(keyframe.info.size) / _AREA))
        whitening[:, :2, :2] = calibration.pixels_per_ray(rays) * (seen / noise)[:, None, None]
        if features.points is not None and keyframe.sensors.depth_noise:
            known = seen & np.isfinite(features.points[:, 2])
            measured[known, 2] = inverse = 1 / features.points[known, 2]
            surface = _SURFACE_NOISE * coarseness[known] * inverse
            whitening[known, 2, 2] = 1 / np.hypot(keyframe.sensors.depth_noise, surface)
        return cls(measured, whitening)

    @property
    def seen(self) -> np.ndarray:
        return self.whitening[:, 0, 0] != 0

    @property
    def has_depth(self) -> np.ndarray:
        return self.whitening[:, 2, 2] != 0

    @property
    def rays(self) -> np.ndarray:
        return np.ascontiguousarray(self.measured[:, :2])

    @property
    def noise(self) -> np.ndarray:
        """Of the rays; NaN where unseen."""
        return 1 / np.where(self.seen, np.abs(self.whitening[:, 0, 0]), np.nan)

    def noisier(self, factor: float) -> "Observations":
        """With the rays' noise multiplied."""
        return Observations(self.measured, self.whitening / np.full((3, 3), [factor, factor, 1]))

    def without_depth(self) -> "Observations":
        return self._replace(whitening=self.whitening * [1, 1, 0])

    def take(self, rows: np.ndarray) -> "Observations":
        """The given rows, where -1 is one that was not seen."""
        whitening = self.whitening.take(rows, axis=0)
        whitening[rows < 0] = 0
        return Observations(self.measured.take(rows, axis=0), whitening)
