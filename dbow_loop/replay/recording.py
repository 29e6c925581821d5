"""What every reader gives: a sized stream of records, which are frames that are not yet decoded."""

from abc import ABC, abstractmethod
from collections import Counter
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, field, replace
from typing import Any

from dbow_loop.frame import Frame
from dbow_loop.inputs.messages import StoredImage
from dbow_loop.inputs.poses import LossWatch, Sample

SECOND_NS = 10**9
DEFAULT_CAMERA = "camera"  # the frame_id of input that names none


@dataclass(frozen=True, eq=False)
class Record:
    """One frame as it is stored."""

    name: str  # tells the user which one: a file's name, or a position in a bag or video
    stamp_ns: int
    camera: str
    load: Callable[[], StoredImage]  # safe on any thread and at any later time; raises FrameError
    auxiliaries: Mapping[str, Any] = field(default_factory=dict)  # the keyword fields of its Frame

    def frame(self) -> Frame:
        image = None if self.auxiliaries.get("features") else lambda: self.load().decode()
        return Frame(image, self.stamp_ns, self.camera, **self.auxiliaries)


class Recording(ABC):
    """An input that can be read any number of times. It holds no file open between readings."""

    description: str  # what was recognised, for the user
    has_stamps = True  # of its own; or else its frames come one a second

    def __init__(self) -> None:
        self.rate: float | None = None  # frames a second, to replace the input's own stamps
        self.odometry: Callable[[int, int], Sample | None] | None = None  # by index and stamp
        self.auxiliaries: list[str] = []  # what comes with the frames, for the user
        self.warnings: list[str] = []  # what could not be read; complete only after a reading

    @abstractmethod
    def __len__(self) -> int:
        """The number of frames that the input declares; a video or a damaged file may hold another."""

    @abstractmethod
    def _read(self) -> Iterator[Record]:
        """Yield the records in order, with the input's own stamps."""

    def records(self) -> Iterator[Record]:
        counts, losses, located = Counter[str](), LossWatch(), False
        for index, record in enumerate(self._read()):
            if self.rate:
                record = replace(record, stamp_ns=round(counts[record.camera] * SECOND_NS / self.rate))
                counts[record.camera] += 1
            if self.odometry:
                sample = self.odometry(index, record.stamp_ns)
                is_used = record.auxiliaries.get("keyframe") is not False
                lost = is_used and losses.was_lost(record.camera, sample)
                found = {"odometry": sample.pose if sample else None, "odometry_lost": lost, "rig": "file"}
                record = replace(record, auxiliaries={**record.auxiliaries, **found})
                located = located or sample is not None
            yield record
        if self.odometry and not located:
            self.warn("the odometry has no pose at any frame's stamp")

    def __iter__(self) -> Iterator[Frame]:
        return (record.frame() for record in self.records())

    def warn(self, message: str) -> None:
        if message not in self.warnings:
            self.warnings.append(message)
