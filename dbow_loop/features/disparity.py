"""Matching patches along the rows of a rectified pair."""

import numpy as np

from dbow_loop.support.kernels import kernel

_RADIUS = 4
_MIN_CORRELATION = 0.8
_UNIQUE = 0.6  # limit on the best match's error over that of the best one elsewhere


@kernel(nogil=True, fastmath={"reassoc", "contract", "arcp", "nsz"})
def disparities(left: np.ndarray, right: np.ndarray, pixels: np.ndarray, reach: int) -> np.ndarray:
    """How far left of each pixel its patch lies in `right`, from 0 to `reach`; NaN where unsure."""
    height, width = left.shape
    side = 2 * _RADIUS + 1
    found = np.full(len(pixels), np.nan)
    patch = np.empty((side, side), np.float32)
    row, sums, squares = np.empty((3, reach + side + 2), np.float32)
    scores = np.empty(reach + 3, np.float32)
    for i in range(len(pixels)):
        x, y = pixels[i, 0] - _RADIUS, pixels[i, 1] - _RADIUS
        if not (1 <= x < width - side and 0 <= y <= height - side):
            continue
        mean = energy = np.float32(0)
        for v in range(side):
            for u in range(side):
                patch[v, u] = left[y + v, x + u]
                mean += patch[v, u]
        for v in range(side):
            for u in range(side):
                patch[v, u] -= mean / side**2
                energy += patch[v, u] ** 2
        first = max(0, x - reach - 1)
        count = x + 2 - first  # one beyond disparity 0, so that a peak there has two neighbours
        for j in range(count + side - 1):
            sums[j] = squares[j] = 0
        for j in range(count):
            scores[j] = 0
        for v in range(side):
            source = right[y + v, first:]
            for j in range(count + side - 1):
                row[j] = source[j]
                sums[j] += row[j]
                squares[j] += row[j] * row[j]
            for j in range(count):
                product = scores[j]
                for u in range(side):
                    product += patch[v, u] * row[j + u]
                scores[j] = product
        for j in range(count):
            total = square = np.float32(0)
            for u in range(side):
                total += sums[j + u]
                square += squares[j + u]
            spread = max(square - total * total / np.float32(side**2), np.float32(side**2))
            scores[j] /= np.sqrt(max(energy, np.float32(1)) * spread)
        best, rival = 0, np.float32(0)
        for j in range(count):
            if scores[j] > scores[best]:
                best = j
        for j in range(count):
            if abs(j - best) > 1:
                rival = max(rival, scores[j])
        peak = scores[best]
        if 0 < best < count - 1 and peak >= _MIN_CORRELATION and 1 - peak < _UNIQUE * (1 - rival):
            before, after = scores[best - 1], scores[best + 1]
            found[i] = x - first - best - (after - before) / (2 * (2 * peak - before - after))
    return found
