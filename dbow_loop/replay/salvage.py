"""Read bag files front to back, without the index that a crashed recorder never wrote.

Each scanner yields every whole message and calls `damaged` where something is missing. The records are parsed
by mcap and rosbags. Their readers would give up a whole chunk that is cut, or all that follows a damaged one.
"""

import bz2
import zlib
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from importlib.util import find_spec
from io import BytesIO
from mmap import ACCESS_READ, mmap
from pathlib import Path
from typing import Any, NamedTuple

from dbow_loop.errors import InputError
from dbow_loop.inputs.transports import zstd
from dbow_loop.map.rosbag2_rows import readable_rows


class Topic(NamedTuple):
    name: str
    type: str  # as ROS 2 spells it


Message = tuple[Topic, bytes]
Report = Callable[[], None]


def scan_db3(path: Path, damaged: Report) -> Iterator[Message]:
    with _until_damage(damaged):
        for name, kind, data in readable_rows(path, damaged):
            yield Topic(name, kind), data


def scan_mcap(path: Path, damaged: Report) -> Iterator[Message]:
    if find_spec("mcap") is None:
        raise InputError(f"{path} is damaged or has no index; reading it needs the Python package mcap")
    from mcap import records
    from mcap.data_stream import ReadDataStream
    from mcap.opcode import Opcode

    types: dict[int, str] = {}
    topics: dict[int, Topic] = {}

    def scan(source: Any, size: int | None) -> Iterator[Message]:
        """`size` is a chunk's. Only a footer ends a file."""
        stream = ReadDataStream(source)
        while stream.count != size and (kind := stream.read1()) != Opcode.FOOTER:
            content = stream.read(length := stream.read8())
            record = ReadDataStream(BytesIO(content))
            if kind == Opcode.CHUNK and size is None:
                with _until_damage(damaged):
                    chunk = records.Chunk.read(record)
                    inside = _unpack_chunk(chunk.compression, chunk.data)
                    if chunk.uncompressed_crc not in (0, zlib.crc32(inside)):
                        damaged()
                    yield from scan(BytesIO(inside), len(inside))
            elif kind == 0 or len(content) < length:  # 0 fills blocks that were allocated but never written
                raise EOFError
            elif kind == Opcode.SCHEMA:
                schema = records.Schema.read(record)
                types[schema.id] = schema.name
            elif kind == Opcode.CHANNEL:
                channel = records.Channel.read(record)
                topics[channel.id] = Topic(channel.topic, types.get(channel.schema_id, "unknown"))
            elif kind == Opcode.MESSAGE:
                message = records.Message.read(record, length)
                yield topics[message.channel_id], message.data

    with _mapped(path) as file, _until_damage(damaged):
        file.seek(8)
        yield from scan(file, None)


def scan_ros1(path: Path, damaged: Report) -> Iterator[Message]:
    from rosbags.rosbag1.reader import Header, RecordType, read_bytes, read_uint32
    from rosbags.typesys.msg import normalize_msgtype

    topics: dict[bytes, Topic] = {}

    def scan(source: Any, end: int, in_chunk: bool) -> Iterator[Message]:
        while source.tell() < end:
            header = Header.read(source)
            kind = header.get_uint8("op")
            if kind == RecordType.CONNECTION:
                message_type = normalize_msgtype(Header.read(source).get_string("type"))
                topics[header["conn"]] = Topic(header.get_string("topic"), message_type)
            elif kind == RecordType.CHUNK and not in_chunk:
                size = read_uint32(source)
                content = source.read(size or end)  # the size of a chunk that was never closed is still 0
                with _until_damage(damaged):
                    inside = _unpack_chunk(header.get_string("compression"), content)
                    yield from scan(BytesIO(inside), len(inside), True)
                if len(content) != size:
                    raise EOFError
            else:
                content = read_bytes(source, read_uint32(source))
                if kind == RecordType.MSGDATA:
                    yield topics[header["conn"]], content
                elif kind == RecordType.BAGHEADER and not 0 < header.get_uint64("index_pos") <= end:
                    damaged()

    with _mapped(path) as file, _until_damage(damaged):
        file.readline()
        yield from scan(file, len(file), False)


def _mapped(path: Path) -> mmap:
    """Unlike a file, it never allocates more than there is to read, whatever a damaged length says."""
    with path.open("rb") as file:
        return mmap(file.fileno(), 0, access=ACCESS_READ)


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
    except Exception:  # whatever the libraries' parsers and decompressors raise
        damaged()
