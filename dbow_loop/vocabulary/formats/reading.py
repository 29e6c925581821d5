"""Telling a vocabulary file's format by its content."""

import gzip
import os
import tarfile
import zlib
from collections.abc import Callable
from typing import IO, BinaryIO, cast

from dbow_loop.errors import InputError
from dbow_loop.vocabulary.formats import dbow3_binary, dbow_yaml, fbow, native, orbslam
from dbow_loop.vocabulary.formats.contents import MAX_FILE_BYTES, TOO_LARGE, Contents

_FORMATS = [
    ("DBoW3 binary", dbow3_binary.START, dbow3_binary.read),
    ("FBoW", fbow.START, fbow.read),
    ("DBoW YAML", dbow_yaml.START, dbow_yaml.read),
    ("ORB-SLAM text", orbslam.TEXT_START, orbslam.read_text),
    ("ORB-SLAM binary", orbslam.BINARY_START, orbslam.read_binary),
]
_HEAD_BYTES = 512
_PIECE_BYTES = 1 << 24
_GZIP_MAGIC = b"\x1f\x8b"
_TAR_MAGIC_AT, _TAR_MAGIC = 257, b"ustar"
_MAX_TAR_MEMBERS = 16
_FOREIGN = "it is not a vocabulary of dbow_loop, ORB-SLAM, DBoW2, DBoW3 or FBoW"


def read_vocabulary(file: BinaryIO) -> tuple[str, Contents]:
    """The name of the file's format, and what it holds."""
    if os.fstat(file.fileno()).st_size > MAX_FILE_BYTES:
        raise InputError(TOO_LARGE)
    head = _head(file)
    if head.startswith(native.MAGIC):
        return "dbow_loop", native.read(file)
    try:
        return _read_stream(cast(IO[bytes], gzip.open(file)) if head.startswith(_GZIP_MAGIC) else file)
    except (EOFError, zlib.error, gzip.BadGzipFile, tarfile.TarError) as error:
        raise InputError("its archive is damaged or cut short") from error


def _read_stream(stream: IO[bytes]) -> tuple[str, Contents]:
    if not _head(stream).startswith(_TAR_MAGIC, _TAR_MAGIC_AT):
        if found := _format_of(stream):
            return found[0], found[1](_read_to_end(stream))
        raise InputError(_FOREIGN)
    with tarfile.open(fileobj=stream, mode="r:") as archive:
        # Folders, and the files that macOS adds, may come first.
        for _, member in zip(range(_MAX_TAR_MEMBERS), archive, strict=False):
            if member.offset_data + member.size > MAX_FILE_BYTES:
                raise InputError(TOO_LARGE)
            file = archive.extractfile(member) if member.isfile() else None
            if file and (found := _format_of(file)):
                data = _read_to_end(file)
                _read_to_end(stream)  # gzip checks its sum only at the end
                return found[0], found[1](data)
    raise InputError(_FOREIGN)


def _format_of(stream: IO[bytes]) -> tuple[str, Callable[[bytes], Contents]] | None:
    head = _head(stream)
    return next(((name, read) for name, start, read in _FORMATS if start.match(head)), None)


def _head(stream: IO[bytes]) -> bytes:
    head = stream.read(_HEAD_BYTES)
    stream.seek(0)
    return head


def _read_to_end(stream: IO[bytes]) -> bytes:
    pieces = []
    while piece := stream.read(_PIECE_BYTES):
        pieces.append(piece)
        if len(pieces) * _PIECE_BYTES > MAX_FILE_BYTES:
            raise InputError(TOO_LARGE)
    return b"".join(pieces)
