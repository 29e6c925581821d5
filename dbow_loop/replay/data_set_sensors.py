"""The data sets' own formats for calibration and depth."""

import re
from pathlib import Path

import numpy as np

from dbow_loop.errors import InputError
from dbow_loop.features.calibration import Calibration
from dbow_loop.features.calibration_file import read_calibration_text
from dbow_loop.images import decode_depth_png, read_image_bytes

_TUM_UNITS_PER_METRE = np.float32(5000)


def kitti_calibration(path: Path, camera: int, key: str = "P") -> Calibration | None:
    """Read one camera's projection, whose name is `key` and its number. KITTI's images are rectified."""
    rows = set(re.findall(rf"(?im)^\W*{key}{camera}\b[ \t]*:?([^#\n]*)", read_calibration_text(path)))
    if len(rows) != 1:
        raise InputError(f"{path} needs one line that starts with {key}{camera}:")
    try:
        p = np.array(rows.pop().translate(str.maketrans(',;"', "   ")).split(), float).reshape(3, 4)
    except ValueError:
        raise InputError(f"{path}: {key}{camera} needs 12 numbers, with decimal points") from None
    if p[2, 2] != 1 or p[[1, 2, 2], [0, 0, 1]].any():
        raise InputError(f"{path}: {key}{camera} is no projection of a rectified camera")
    return Calibration.from_ros((0, 0), p[:, :3], (), "", np.eye(3), p, rectified=True)


def read_tum_depth(path: Path) -> np.ndarray:
    """Return metres."""
    return decode_depth_png(read_image_bytes(path)) / _TUM_UNITS_PER_METRE
