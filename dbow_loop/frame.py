"""What goes into the detector."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from dbow_loop.errors import InputError

# A function postpones decoding to the detector's workers. It raises FrameError for a broken image.
ImageSource = np.ndarray | Callable[[], np.ndarray]


@dataclass(frozen=True, eq=False)
class Frame:
    """One moment of one camera."""

    image: ImageSource  # uint8 or uint16; grey, BGR or BGRA
    stamp_ns: int
    camera: str = ""  # the header's frame_id

    def __post_init__(self) -> None:
        if not isinstance(self.stamp_ns, int | np.integer) or not -(2**62) < self.stamp_ns < 2**62:
            raise InputError(f"a stamp is a whole number of nanoseconds, not {self.stamp_ns!r}")
        object.__setattr__(self, "stamp_ns", int(self.stamp_ns))
