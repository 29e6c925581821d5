"""Read bag files front to back, without the index that a crashed recorder never wrote.

Each scanner yields every whole message and calls `damaged` where something is missing.
"""

import bz2
import sqlite3
import struct
import sys
import zlib
from collections.abc import Callable, Iterator
from contextlib import closing, contextmanager
from importlib import import_module
from io import SEEK_END, BytesIO
from pathlib import Path
from typing import Any, BinaryIO, NamedTuple


class Topic(NamedTuple):
    name: str
    type: str  # as ROS 2 spells it


Message = tuple[Topic, bytes]
Report = Callable[[], None]

_MCAP_FOOTER, _MCAP_SCHEMA, _MCAP_CHANNEL, _MCAP_MESSAGE, _MCAP_CHUNK = 2, 3, 4, 5, 6
_ROS1_MESSAGE, _ROS1_HEADER, _ROS1_CHUNK, _ROS1_CONNECTION = b"\2", b"\3", b"\5", b"\7"


def zstd() -> Any:
    """The module that rosbags itself uses."""
    return import_module("compression.zstd" if sys.version_info >= (3, 14) else "backports.zstd")


def has_write_ahead_log(path: Path) -> bool:
    log = path.with_name(f"{path.name}-wal")
    return log.is_file() and log.stat().st_size > 0


def scan_db3(path: Path, damaged: Report) -> Iterator[Message]:
    mode = "mode=ro" if has_write_ahead_log(path) else "immutable=1"
    with (
        _until_damage(damaged),
        closing(sqlite3.connect(f"{path.absolute().as_uri()}?{mode}", uri=True)) as db,
    ):
        db.execute("PRAGMA writable_schema = ON")  # or SQLite refuses a file shorter than its header says
        topics = {
            key: Topic(name, kind) for key, name, kind in db.execute("SELECT id, name, type FROM topics")
        }
        # Row by row, because a cursor stops at the first bad page and SQLite's tree may have lost any.
        key, failures = 0, 0
        while failures < 1000:
            key += 1
            try:
                query = "SELECT id, topic_id, data FROM messages WHERE id >= ? ORDER BY id LIMIT 1"
                row = db.execute(query, (key,)).fetchone()
            except sqlite3.DatabaseError:
                damaged()
                failures += 1
                continue
            if row is None:
                return
            key, failures = max(key, row[0]), 0
            if row[1] in topics and isinstance(row[2], bytes):
                yield topics[row[1]], row[2]


def scan_mcap(path: Path, damaged: Report) -> Iterator[Message]:
    types: dict[int, str] = {}
    topics: dict[int, Topic] = {}

    def scan(source: _Source, in_chunk: bool) -> Iterator[Message]:
        while source.remaining or not in_chunk:  # only a footer ends a file
            kind, size = source.unpack("<BQ")
            if kind == _MCAP_FOOTER:
                return
            if kind == 0:
                raise EOFError  # blocks that were allocated but never written
            record = _Source(BytesIO(source.take(size, partly=kind == _MCAP_CHUNK)))
            if kind == _MCAP_SCHEMA:
                (key,) = record.unpack("<H")
                types[key] = record.sized().decode()
            elif kind == _MCAP_CHANNEL:
                key, schema = record.unpack("<HH")
                topics[key] = Topic(record.sized().decode(), types.get(schema, "unknown"))
            elif kind == _MCAP_MESSAGE:
                (key,) = record.unpack("<H20x")
                yield topics[key], record.take(record.remaining)
            elif kind == _MCAP_CHUNK and not in_chunk:
                with _until_damage(damaged):
                    (checksum,) = record.unpack("<24xI")
                    compression = record.sized().decode()
                    (size,) = record.unpack("<Q")
                    content = _unpack_chunk(compression, record.take(size, partly=True))
                    if checksum not in (0, zlib.crc32(content)):
                        damaged()
                    yield from scan(_Source(BytesIO(content)), True)

    with path.open("rb") as file, _until_damage(damaged):
        file.seek(8)
        yield from scan(_Source(file), False)


def scan_ros1(path: Path, damaged: Report) -> Iterator[Message]:
    topics: dict[bytes, Topic] = {}

    def scan(source: _Source, in_chunk: bool) -> Iterator[Message]:
        while source.remaining:
            header = _ros1_fields(source.sized())
            kind = header[b"op"]
            (size,) = source.unpack("<I")
            if kind == _ROS1_CHUNK and not in_chunk:
                # The size of a chunk that was never closed is still 0.
                content = source.take(size or source.remaining, partly=True)
                with _until_damage(damaged):
                    records = _unpack_chunk(header[b"compression"].decode(), content)
                    yield from scan(_Source(BytesIO(records)), True)
                if len(content) != size:
                    raise EOFError
                continue
            content = source.take(size)
            if kind == _ROS1_CONNECTION:
                message_type = _ros1_fields(content)[b"type"].decode().replace("/", "/msg/")
                topics[header[b"conn"]] = Topic(header[b"topic"].decode(), message_type)
            elif kind == _ROS1_MESSAGE:
                yield topics[header[b"conn"]], content
            elif kind == _ROS1_HEADER and not 0 < int.from_bytes(header[b"index_pos"], "little") <= length:
                damaged()

    length = path.stat().st_size
    with path.open("rb") as file, _until_damage(damaged):
        file.readline()
        yield from scan(_Source(file), False)


class _Source:
    """Reads that never ask for more than there is, whatever a damaged length says."""

    def __init__(self, file: BinaryIO) -> None:
        self._file = file
        start = file.tell()
        self.remaining = file.seek(0, SEEK_END) - start
        file.seek(start)

    def take(self, size: int, partly: bool = False) -> bytes:
        if size > self.remaining and not partly:
            raise EOFError
        content = self._file.read(min(size, self.remaining))
        self.remaining -= len(content)
        return content

    def unpack(self, layout: str) -> tuple[int, ...]:
        return struct.unpack(layout, self.take(struct.calcsize(layout)))

    def sized(self) -> bytes:
        return self.take(self.unpack("<I")[0])


def _ros1_fields(content: bytes) -> dict[bytes, bytes]:
    source, fields = _Source(BytesIO(content)), {}
    while source.remaining:
        name, _, value = source.sized().partition(b"=")
        fields[name] = value
    return fields


def _unpack_chunk(compression: str, content: bytes) -> bytes:
    """Decompress as a stream, which gives the start of a chunk that is cut."""
    from lz4.frame import LZ4FrameDecompressor

    if compression not in ("", "none"):
        kinds = {"bz2": bz2.BZ2Decompressor, "lz4": LZ4FrameDecompressor, "zstd": zstd().ZstdDecompressor}
        content = kinds[compression]().decompress(content)
    return content


@contextmanager
def _until_damage(damaged: Report) -> Iterator[None]:
    try:
        yield
    except (EOFError, KeyError, OSError, RuntimeError, UnicodeError, sqlite3.DatabaseError, zstd().ZstdError):
        damaged()
