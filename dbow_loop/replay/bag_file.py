"""One file of a bag: its topics and its serialised messages, whatever the container."""

import re
from collections import Counter
from collections.abc import Callable, Collection, Iterable, Iterator
from contextlib import contextmanager, suppress
from functools import cache
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

from dbow_loop.errors import FrameError
from dbow_loop.inputs.transports import ZSTD_MAGIC, zstd
from dbow_loop.map.rosbag2_rows import has_write_ahead_log
from dbow_loop.replay import salvage
from dbow_loop.replay.salvage import Message, Topic

_SCANNERS = {b"#ROSBAG V2.0": salvage.scan_ros1, b"\x89MCAP": salvage.scan_mcap, b"SQLite": salvage.scan_db3}


class BagFile:
    """Reads through rosbags and the file's index, and scans from the start where that fails.

    On damaged input rosbags raises whatever its parsers and decompressors do, hence the wide excepts.
    """

    def __init__(self, path: Path, warn: Callable[[str], None]) -> None:
        self._path = path
        self._warn = warn
        self._is_ros1 = re.search(r"\.bag(\.active)?(\.zstd?)?$", path.name, re.IGNORECASE) is not None
        self._indexed = False
        self.counts = Counter[Topic]()
        with self._unpacked() as plain:
            # rosbags does not see the messages that a crash left in SQLite's write-ahead log.
            if not has_write_ahead_log(plain):
                with suppress(Exception), self._reader(plain) as reader:
                    for connection in reader.connections:
                        self.counts[Topic(connection.topic, connection.msgtype)] += connection.msgcount
                    self._indexed = self.counts.total() > 0
            if not self._indexed:
                self.counts = Counter(topic for topic, _ in self._scan(plain))

    def messages(self, topics: Collection[Topic]) -> Iterator[Message]:
        expected = sum(self.counts[topic] for topic in topics)
        if not expected:
            return
        delivered = Counter[Topic]()
        with self._unpacked() as plain:
            if self._indexed:
                with suppress(Exception), self._reader(plain) as reader:
                    wanted = [each for each in reader.connections if (each.topic, each.msgtype) in topics]
                    for connection, _, data in reader.messages(wanted):
                        topic = Topic(connection.topic, connection.msgtype)
                        delivered[topic] += 1
                        yield topic, data
            if delivered.total() < expected:
                seen = Counter[Topic]()
                for topic, data in self._scan(plain):
                    if topic in topics:
                        seen[topic] += 1
                        if seen[topic] > delivered[topic]:
                            yield topic, data
                if (read := (seen | delivered).total()) < expected:
                    self._warn(f"{self._path}: only {read} of {expected} messages could be read")

    def deserialize(self, data: bytes, message_type: str) -> Any:
        """Parse a standard message. The bag's own definitions, if it has any, are not needed."""
        types = _standard_types(self._is_ros1)
        try:
            if self._is_ros1:
                return types.deserialize_ros1(data, message_type)
            if data[:4] == ZSTD_MAGIC:  # compressed by message; CDR starts with a zero
                data = zstd().decompress(data)
            return types.deserialize_cdr(data, message_type)
        except Exception as error:
            raise FrameError("the message is damaged") from error

    def _reader(self, plain: Path) -> Any:
        from rosbags import rosbag1, rosbag2

        return rosbag1.Reader(plain) if self._is_ros1 else rosbag2.Reader(plain)

    def _scan(self, plain: Path) -> Iterator[Message]:
        with plain.open("rb") as file:
            start = file.read(16)
        for magic, scan in _SCANNERS.items():
            if start.startswith(magic):
                return scan(plain, self._damaged)
        self._warn(f"{self._path} is {'not a bag' if start else 'empty'}")
        return iter(())

    def _damaged(self) -> None:
        self._warn(f"{self._path} is cut short or damaged; what is lost is left out")

    @contextmanager
    def _unpacked(self) -> Iterator[Path]:
        """Unpack a .zstd file only while it is read, so that a split bag needs room for one part."""
        if not self._path.suffix.lower().startswith(".zst"):
            yield self._path
            return
        with TemporaryDirectory(prefix="dbow_loop_") as folder:
            plain = Path(folder, self._path.stem)
            with zstd().open(self._path) as source, plain.open("wb") as target:
                try:
                    while block := source.read1(2**20):
                        target.write(block)
                except (EOFError, zstd().ZstdError):
                    self._damaged()
            yield plain


def read_messages(files: Iterable[BagFile], topics: Collection[Topic]) -> Iterator[tuple[Topic, Any]]:
    """The messages of a bag's parts, parsed. A damaged one is None."""
    for file in files:
        for topic, data in file.messages(topics):
            try:
                yield topic, file.deserialize(data, topic.type)
            except FrameError:
                yield topic, None


@cache
def _standard_types(ros1: bool) -> Any:
    from rosbags.typesys import Stores, get_typestore

    return get_typestore(Stores.ROS1_NOETIC if ros1 else Stores.ROS2_HUMBLE)
