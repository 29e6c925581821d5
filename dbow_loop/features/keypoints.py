"""Keypoints with binary descriptors, from ORB or from a front end."""

from dataclasses import dataclass

import numpy as np


@dataclass(frozen=True, eq=False)
class Features:
    """Keypoints and their descriptors, row for row."""

    pixels: np.ndarray  # N × 2 float32
    angles: np.ndarray  # N float32, in degrees
    octaves: np.ndarray  # N uint8: the pyramid level
    descriptors: np.ndarray  # N × 32 uint8

    def __len__(self) -> int:
        return len(self.pixels)

    def __getitem__(self, rows: np.ndarray) -> "Features":
        return Features(self.pixels[rows], self.angles[rows], self.octaves[rows], self.descriptors[rows])
