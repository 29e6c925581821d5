"""ORB's descriptors, exactly as OpenCV computes them.

OpenCV needs a Python object for each corner, and turns the points of its pattern one at a time.
"""

from functools import cache

import cv2
import numpy as np

from dbow_loop.support.kernels import kernel

_BITS = 256
_BLUR = 3  # its radius
_GAUSSIAN = cv2.getGaussianKernel(2 * _BLUR + 1, 2, cv2.CV_32F)
_EXTENT = 13  # of the pattern along each axis
_OVERHANG = 2  # of the turned pattern, beyond the edge of the image


def describe(image: np.ndarray, corners: np.ndarray) -> np.ndarray:
    """32 bytes for each column of x, y and degrees, in float32. They must lie 16 pixels from the edges."""
    padded = cv2.copyMakeBorder(image, *[_OVERHANG] * 4, cv2.BORDER_REFLECT_101)  # type: ignore[call-overload]
    # As in OpenCV's ORB, the border stays sharp. `GaussianBlur` would round differently.
    cv2.sepFilter2D(image, -1, _GAUSSIAN, _GAUSSIAN, padded[_OVERHANG:-_OVERHANG, _OVERHANG:-_OVERHANG])
    return np.packbits(_darker(padded, np.ascontiguousarray(corners), _pattern()), axis=1, bitorder="little")


@cache
def _pattern() -> np.ndarray:
    """Rows of x and y: the first point of each bit's pair, then the second point of each.

    OpenCV does not publish them, but shows them: a dark dot sets a bit only where its blur covers the first
    point, and a bright dot only where it covers the second.
    """
    reach = _EXTENT + _BLUR
    offsets = np.mgrid[-reach : reach + 1, -reach : reach + 1].reshape(2, -1).astype(np.int8)
    dot = np.pad(np.full((1, 1), 255, np.uint8), 2 * reach)
    around = [cv2.KeyPoint(2.0 * reach - x, 2.0 * reach - y, 31, 0) for x, y in offsets.T.tolist()]
    orb = cv2.ORB.create(nlevels=1, edgeThreshold=0)
    descriptors = np.array([orb.compute(each, around)[1] for each in (~dot, dot)], np.uint8)
    bits = np.unpackbits(descriptors, axis=2, bitorder="little")
    covered = bits != 0, offsets[:, None, :, None]  # axes: x or y, first or second, the dot's offset, bit
    low, high = np.where(*covered, reach).min(axis=2), np.where(*covered, -reach).max(axis=2)
    # Towards the other point of the pair, the blur's square may be cut short.
    return np.where(high >= high[:, ::-1], high - _BLUR, low + _BLUR).reshape(2, -1).astype(np.float32, "C")


@kernel(nogil=True)
def _darker(padded: np.ndarray, corners: np.ndarray, pattern: np.ndarray) -> np.ndarray:
    """For each corner and pair of the turned pattern, whether the first point is the darker."""
    darker = np.empty((corners.shape[1], _BITS), np.bool_)
    pixels, width = padded.ravel(), np.float32(padded.shape[1])
    places = np.empty(pattern.shape[1], np.uint32)
    for i in range(len(darker)):
        centre = np.int32((int(corners[1, i]) + _OVERHANG) * padded.shape[1] + int(corners[0, i]) + _OVERHANG)
        angle = np.float64(corners[2, i] * np.float32(np.pi / 180))
        cosine, sine = np.float32(np.cos(angle)), np.float32(np.sin(angle))
        for j in range(len(places)):
            x, y = pattern[0, j], pattern[1, j]
            places[j] = centre + np.int32(
                np.rint(x * sine + y * cosine) * width + np.rint(x * cosine - y * sine)
            )
        for j in range(_BITS):
            darker[i, j] = pixels[places[j]] < pixels[places[_BITS + j]]
    return darker
