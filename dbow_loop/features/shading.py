"""Uneven light, which in a plain scene is stronger than the texture.

ORB turns each patch towards its brighter side. On a seabed or a field, that side is where the lamp or the
lens's centre is, so it turns with the camera and no descriptor repeats. In a scene with strong shapes the
same slow gradients belong to the place and steady the angles, so there they are kept.
"""

import cv2
import numpy as np

from dbow_loop.features.dense import scaled

_SIDE = 64
_SMOOTHING = 3.5  # pixels of that size
_PLAIN, _RICH = 0.07, 0.11  # mean contrast, as a share of the brightness


def without_shading(grey: np.ndarray, thumbnail: np.ndarray) -> np.ndarray:
    """`grey`, evenly lit if it is plain."""
    small = scaled(thumbnail, _SIDE, _SIDE).astype(np.float32)
    shading = cv2.GaussianBlur(small, (0, 0), _SMOOTHING)
    contrast = np.abs(small - shading).mean() / max(shading.mean(), 1)
    share = float(np.interp(contrast, (_PLAIN, _RICH), (1, 0)))
    if not share:
        return grey
    whole = cv2.resize(shading, grey.shape[::-1])
    return cv2.addWeighted(grey, 1, whole, -share, 128 * share, dtype=cv2.CV_8U)
