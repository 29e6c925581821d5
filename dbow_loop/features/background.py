"""What one camera sees wherever it is: a lens rim, a bonnet, or the shape of every corridor."""

import numpy as np

from dbow_loop.features.dense import GRID
from dbow_loop.features.place_model import COMPONENTS

PATCH_LENGTH = 127
_MEMORY = 10  # steps
_FAINT = 1.0  # a difference from the background of this length is noise; a typical one is 5


class Background:
    """The running mean of each dense patch."""

    def __init__(self) -> None:
        self._mean = np.zeros((GRID * GRID, COMPONENTS), np.float32)
        self._steps = 3  # as if it had seen nothing in particular, so that one view is no background

    def remove(self, patches: np.ndarray) -> np.ndarray:
        """What is particular to this view: COMPONENTS × GRID² int8, each column up to PATCH_LENGTH long."""
        rest = patches - self._mean
        rest[~patches.any(axis=1)] = 0  # masked
        rest *= (PATCH_LENGTH / np.sqrt(np.einsum("ij,ij->i", rest, rest) + _FAINT**2))[:, None]
        return np.ascontiguousarray(np.rint(rest, out=rest).astype(np.int8).T)

    def learn(self, patches: np.ndarray) -> None:
        self._steps += 1
        self._mean += (patches - self._mean) / min(self._steps, _MEMORY)
