"""FAST-9 corners, exactly as OpenCV finds them.

OpenCV scores one pixel at a time and makes a Python object of each corner, which costs as much as all the
rest of ORB. Here every pixel is scored without a branch, so a whole vector of them goes at once.
"""

from typing import Any

import numpy as np

from dbow_loop.support.kernels import kernel

RING = 3  # the radius of FAST's circle


@kernel(nogil=True)
def fast_corners(image: np.ndarray, threshold: int, border: int) -> tuple[np.ndarray, np.ndarray]:
    """The flat index and the contrast of each corner that is `border`, at least RING, from the edges."""
    height, width = image.shape
    if min(height, width) <= 2 * border:
        return np.empty(0, np.int32), np.empty(0, np.uint8)
    # The image is taken as one long row, so that narrow levels fill their vectors too.
    start, end = border * width + border, (height - border) * width - border
    contrasts = np.zeros(image.size, np.uint8)
    _score(image.ravel()[start - RING * width - RING :], width, contrasts[start:end])
    for row_end in range(start + width - 2 * border, end, width):
        contrasts[row_end : row_end + 2 * border] = 0
    peaks = np.zeros((end - start + 7) // 8 * 8, np.uint8)
    _keep_peaks(contrasts[start - width - 1 :], width, np.uint8(threshold), peaks[: end - start])
    found, count = np.empty(len(peaks) // 2 + 2, np.int32), 0  # no two peaks are neighbours
    for group, any_peak in enumerate(peaks.view(np.uint64)):
        if any_peak:
            for i in range(8 * group, 8 * group + 8):
                found[count] = start + i
                count += peaks[i] != 0
    return found[:count], contrasts[found[:count]]


@kernel(nogil=True)
def _score(pixels: np.ndarray, width: int, contrasts: np.ndarray) -> None:
    """How much brighter or darker than the centre all of the best nine pixels in a row on its ring are."""
    a, b, c, d = pixels, pixels[width:], pixels[2 * width :], pixels[3 * width :]
    e, f, g = pixels[4 * width :], pixels[5 * width :], pixels[6 * width :]
    for x in range(len(contrasts)):
        right = a[x + 3], a[x + 4], b[x + 5], c[x + 6], d[x + 6], e[x + 6], f[x + 5], g[x + 4]
        left = g[x + 3], g[x + 2], f[x + 1], e[x], d[x], c[x], b[x + 1], a[x + 2]
        ring, centre = right + left, d[x + 3]
        brighter = max(_best_arc(ring, min, max), centre) - centre
        darker = centre - min(_best_arc(ring, max, min), centre)
        contrasts[x] = max(np.uint8(brighter), np.uint8(darker))


@kernel(inline="always")
def _best_arc(ring: Any, worse: Any, better: Any) -> Any:
    """The worst pixel of the best arc. It is written out, because a loop here would not vectorise."""
    a, b, c, d, e, f, g, h, i, j, k, m, n, o, p, q = ring
    bc, de, fg, hi = worse(b, c), worse(d, e), worse(f, g), worse(h, i)
    jk, mn, op, qa = worse(j, k), worse(m, n), worse(o, p), worse(q, a)
    be, dg, fi, hk = worse(bc, de), worse(de, fg), worse(fg, hi), worse(hi, jk)
    jn, mp, oa, qc = worse(jk, mn), worse(mn, op), worse(op, qa), worse(qa, bc)
    # Eight pixels in a row, and whichever neighbour makes the better ninth.
    return better(
        worse(be, fi, better(a, j)),
        worse(dg, hk, better(c, m)),
        worse(fi, jn, better(e, o)),
        worse(hk, mp, better(g, q)),
        worse(jn, oa, better(i, b)),
        worse(mp, qc, better(k, d)),
        worse(oa, be, better(n, f)),
        worse(qc, dg, better(p, h)),
    )


@kernel(nogil=True)
def _keep_peaks(contrasts: np.ndarray, width: int, threshold: Any, peaks: np.ndarray) -> None:
    """Mark the pixels that beat the threshold and their eight neighbours."""
    above, row, below = contrasts, contrasts[width:], contrasts[2 * width :]
    for x in range(len(peaks)):
        rival = max(above[x], above[x + 1], above[x + 2], row[x], row[x + 2])
        peaks[x] = row[x + 1] > max(rival, below[x], below[x + 1], below[x + 2], threshold)
