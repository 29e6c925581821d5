"""What goes into the detector."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

# A function postpones decoding to the detector's workers. It raises FrameError for a broken image.
ImageSource = np.ndarray | Callable[[], np.ndarray]


@dataclass(frozen=True, eq=False)
class Frame:
    """One moment of one camera."""

    image: ImageSource  # uint8 or uint16; grey, BGR or BGRA
    stamp_ns: int
    camera: str = ""  # the header's frame_id
