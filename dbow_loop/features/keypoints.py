"""Keypoints with binary descriptors, from ORB or from a front end."""

from dataclasses import dataclass

import numpy as np

from dbow_loop.errors import FrameError

MAX_FEATURES = 10_000
_MAX_OCTAVE = 31
_MAX_PIXEL = 2**16


@dataclass(frozen=True, eq=False)
class Features:
    """Keypoints and their descriptors, row for row."""

    pixels: np.ndarray  # N × 2 float32
    angles: np.ndarray  # N float32, in degrees
    octaves: np.ndarray  # N uint8: the pyramid level
    descriptors: np.ndarray  # N × 32 uint8
    points: np.ndarray | None = None  # N × 3 float32: metres in the optical frame; NaN where unknown
    landmarks: np.ndarray | None = None  # N int64: the front end's ids; -1 where there is none

    def __len__(self) -> int:
        return len(self.pixels)

    def __getitem__(self, rows: np.ndarray) -> "Features":
        optional = (None if column is None else column[rows] for column in (self.points, self.landmarks))
        return Features(
            self.pixels[rows], self.angles[rows], self.octaves[rows], self.descriptors[rows], *optional
        )

    def checked(self) -> "Features":
        """Return a front end's features as a copy in the types above, or raise FrameError."""
        check_count(count := len(self))
        if np.asarray(self.descriptors).dtype != np.uint8:
            raise FrameError("the features' descriptors must be uint8")
        octaves = _column(self.octaves, "octaves", (count,), np.float32)
        if not ((octaves >= 0) & (octaves <= _MAX_OCTAVE)).all():
            raise FrameError(f"the features' octaves must be from 0 to {_MAX_OCTAVE}")
        features = Features(
            _column(self.pixels, "pixels", (count, 2), np.float32),
            _column(self.angles, "angles", (count,), np.float32),
            octaves.astype(np.uint8),
            _column(self.descriptors, "descriptors", (count, 32), np.uint8),
            None if self.points is None else _column(self.points, "points", (count, 3), np.float32),
            None if self.landmarks is None else _column(self.landmarks, "landmarks", (count,), np.int64),
        )
        if not ((np.abs(features.pixels) < _MAX_PIXEL).all() and np.isfinite(features.angles).all()):
            raise FrameError(f"the features' angles must be finite, and their pixels below {_MAX_PIXEL}")
        if features.points is not None:
            features.points[~(np.isfinite(features.points).all(axis=1) & (features.points[:, 2] > 0))] = (
                np.nan
            )
        if features.landmarks is not None:
            features.landmarks[features.landmarks < 0] = -1
        return features


def check_count(count: int) -> None:
    if not 0 < count <= MAX_FEATURES:
        raise FrameError(f"a frame needs from 1 to {MAX_FEATURES} features, not {count}")


def _column(values: np.ndarray, name: str, shape: tuple[int, ...], dtype: type) -> np.ndarray:
    array = np.asarray(values)
    if array.shape != shape or array.dtype.kind not in "fiu":
        raise FrameError(f"the features' {name} must be numbers of shape {shape}, not {array.shape}")
    with np.errstate(over="ignore"):  # what becomes infinite is refused, or counts as unknown
        return np.array(array, dtype, order="C")
