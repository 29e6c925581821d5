"""What every reader gives: a sized stream of records, which are frames that are not yet decoded."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace

import numpy as np

from dbow_loop.frame import Frame
from dbow_loop.images import Buffer, decode_compressed, decode_raw

SECOND_NS = 10**9
DEFAULT_CAMERA = "camera"  # the frame_id of input that names none


@dataclass(frozen=True, eq=False)
class RawImage:
    """The fields of a sensor_msgs/Image."""

    data: Buffer
    width: int
    height: int
    step: int
    encoding: str
    is_bigendian: bool = False

    def decode(self) -> np.ndarray:
        return decode_raw(self.data, self.width, self.height, self.step, self.encoding, self.is_bigendian)


@dataclass(frozen=True, eq=False)
class CompressedImage:
    """The fields of a sensor_msgs/CompressedImage, or an image file's content."""

    data: Buffer
    format: str

    def decode(self) -> np.ndarray:
        return decode_compressed(self.data)


StoredImage = RawImage | CompressedImage


@dataclass(frozen=True, eq=False)
class Record:
    """One frame as it is stored."""

    name: str  # tells the user which one: a file's name, or a position in a bag or video
    stamp_ns: int
    camera: str
    load: Callable[[], StoredImage]  # safe on any thread and at any later time; raises FrameError

    def frame(self) -> Frame:
        return Frame(lambda: self.load().decode(), self.stamp_ns, self.camera)


class Recording(ABC):
    """An input that can be read any number of times. It holds no file open between readings."""

    description: str  # what was recognised, for the user
    compressed: bool  # whether its records load as CompressedImage

    def __init__(self) -> None:
        self.rate: float | None = None  # frames a second, to replace the input's own stamps
        self.warnings: list[str] = []  # what could not be read; complete only after a reading

    @abstractmethod
    def __len__(self) -> int:
        """The number of frames that the input declares; a video or a damaged file may hold another."""

    @abstractmethod
    def _read(self) -> Iterator[Record]:
        """Yield the records in order, with the input's own stamps."""

    def records(self) -> Iterator[Record]:
        for index, record in enumerate(self._read()):
            yield replace(record, stamp_ns=round(index * SECOND_NS / self.rate)) if self.rate else record

    def __iter__(self) -> Iterator[Frame]:
        return (record.frame() for record in self.records())

    def warn(self, message: str) -> None:
        if message not in self.warnings:
            self.warnings.append(message)
