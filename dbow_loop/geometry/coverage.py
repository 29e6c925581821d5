"""Evidence that no single object can supply.

The same poster may hang in two rooms, and a bonnet is in every frame. So whichever quarter of the view
holds the most evidence is left out, and only the rest counts.
"""

import numpy as np

from dbow_loop.support.kernels import kernel

OBJECT_SHARE = 0.25
_HEIGHTS = np.array([0.25, 0.33, 0.41, 0.5, 0.61, 0.76, 1.0])  # of the view: from a band to a column


@kernel()
def beyond_one_object(evidence: np.ndarray) -> float:
    """The sum of a square grid over the view, less its richest window and a rim of one cell."""
    side = len(evidence)
    sums = np.zeros((side + 1, side + 1), np.float32)
    for y in range(side):
        for x in range(side):
            sums[y + 1, x + 1] = evidence[y, x] + sums[y, x + 1] + sums[y + 1, x] - sums[y, x]
    richest = np.float32(0)
    for share in _HEIGHTS:
        height = min(side, int(side * share + 0.5) + 1)
        width = min(side, int(side * OBJECT_SHARE / share + 0.5) + 1)
        for y in range(side + 1 - height):
            top, bottom = sums[y], sums[y + height]
            for x in range(side + 1 - width):
                richest = max(richest, bottom[x + width] - top[x + width] - bottom[x] + top[x])
    return max(0.0, sums[side, side] - richest)
