"""From users' images to the sets that the encoders take."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from dbow_loop.errors import FrameError
from dbow_loop.features.dense import SIDE, dense_gradients, make_thumbnail
from dbow_loop.images import to_grey


def checked_thumbnail(image: np.ndarray) -> np.ndarray:
    """Reduce a grey, BGR or BGRA image as the detector does. A thumbnail is not copied."""
    grey = to_grey(image)
    thumbnail = grey if grey.shape == (SIDE, SIDE) else make_thumbnail(grey)
    if thumbnail.min() == thumbnail.max():
        raise FrameError("the image is blank")
    return thumbnail


class Patches(Sequence[np.ndarray]):
    """Each thumbnail's dense gradients, computed on demand: they take three times its memory."""

    def __init__(self, thumbnails: Sequence[np.ndarray]) -> None:
        self._thumbnails = thumbnails

    def __len__(self) -> int:
        return len(self._thumbnails)

    def __getitem__(self, index: Any) -> Any:
        return dense_gradients(self._thumbnails[index])
