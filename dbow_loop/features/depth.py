"""The depth of features, from a depth image that is registered to theirs."""

import numpy as np

from dbow_loop.errors import FrameError

DEPTH_NOISE = 0.003  # 1 / m: a consumer depth camera, whose error is 3 mm at 1 m and 27 mm at 3 m
_EDGE = 0.1  # share by which depths around a feature may differ
_AROUND = np.array([(0, 0), (-2, -2), (2, -2), (-2, 2), (2, 2)]).T[..., None]
_ASPECT_TOLERANCE = 0.01
_FARTHEST = 250.0  # metres; nearly all of a view beyond it are millimetres


def sample_depth(depth: np.ndarray, pixels: np.ndarray, size: tuple[int, int]) -> np.ndarray:
    """Metres along the axis at each pixel of an image of `size`; NaN outside, in holes and on outlines."""
    depth = np.asarray(depth)
    if depth.ndim != 2 or not depth.size or not (depth.dtype.kind == "f" or depth.dtype == np.uint16):
        raise FrameError("depth must be one channel of uint16 millimetres or float metres")
    own = np.array(depth.shape[::-1])
    zoom = own / size
    if abs(zoom[0] / zoom[1] - 1) > _ASPECT_TOLERANCE:
        raise FrameError(f"depth of {own[0]}×{own[1]} is not registered to an image of {size[0]}×{size[1]}")
    # With the features along the last axis, NumPy's inner loops are long.
    across_down = np.ascontiguousarray(pixels.T)
    inside = ((across_down > -1) & (across_down < np.reshape(size, (2, 1)))).all(axis=0)
    centres = (np.where(inside, across_down + 0.5, 0) * zoom[:, None]).astype(np.intp)
    columns, rows = np.minimum(np.maximum(centres[:, None] + _AROUND, 0), own[:, None, None] - 1)
    metres = depth[rows, columns].astype(float)
    if depth.dtype == np.uint16:
        metres = np.where(metres < 2**16 - 1, metres / 1000, np.nan)
    metres[~(np.isfinite(metres) & (metres > 0) & inside)] = np.nan
    centre = metres[0]
    if (centre > _FARTHEST).sum() > 0.9 * np.isfinite(centre).sum():
        raise FrameError(f"the depth is beyond {_FARTHEST:.0f} m; float depth must be in metres")
    return np.where((np.abs(metres - centre) > _EDGE * centre).any(axis=0), np.nan, centre)
