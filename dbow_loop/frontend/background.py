"""What one camera sees wherever it is: a lens rim, a bonnet, or the shape of every corridor."""

import numpy as np

from dbow_loop.features.dense import GRID
from dbow_loop.features.place_model import COMPONENTS, PATCH_LENGTH
from dbow_loop.support.kernels import kernel

_MEMORY = 10  # steps
_FAINT = 1.0  # a difference from the background of this length is noise; a typical one is 5


class Background:
    """The running mean of each dense patch."""

    def __init__(self) -> None:
        self._mean = np.zeros((GRID * GRID, COMPONENTS), np.float32)
        self._steps = 3  # as if it had seen nothing in particular, so that one view is no background

    def remove(self, patches: np.ndarray) -> np.ndarray:
        """What is particular to this view: COMPONENTS × GRID² int8, each column up to PATCH_LENGTH long."""
        return _particular(patches, self._mean)

    def learn(self, patches: np.ndarray) -> None:
        self._steps += 1
        self._mean += (patches - self._mean) / min(self._steps, _MEMORY)


@kernel(nogil=True, fastmath={"reassoc"}, error_model="numpy")
def _particular(patches: np.ndarray, mean: np.ndarray) -> np.ndarray:
    rows = np.empty(mean.shape, np.int8)
    for i in range(len(mean)):
        squares, visible = np.float32(_FAINT**2), False
        for j in range(mean.shape[1]):
            squares += (patches[i, j] - mean[i, j]) ** 2
            visible |= patches[i, j] != 0  # a masked patch is all zeros
        scale = np.float32(PATCH_LENGTH * visible) / np.sqrt(squares)
        for j in range(mean.shape[1]):
            rows[i, j] = np.rint((patches[i, j] - mean[i, j]) * scale)
    return rows.T.copy()
