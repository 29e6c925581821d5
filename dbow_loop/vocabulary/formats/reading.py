"""Telling a vocabulary file's format by its content."""

import gzip
import io
import os
import tarfile
from collections.abc import Callable, Iterator
from itertools import islice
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
        stream = cast(IO[bytes], gzip.GzipFile(fileobj=file)) if head.startswith(_GZIP_MAGIC) else file
        in_tar = _head(stream).startswith(_TAR_MAGIC, _TAR_MAGIC_AT)
        for candidate in _tar_members(stream) if in_tar else [stream]:
            if found := _format_of(candidate):
                data = _read_to_end(candidate)
                break
        else:
            raise InputError(_FOREIGN)
    except InputError:
        raise
    except Exception as error:  # gzip and tarfile raise many unrelated types for damaged bytes
        raise InputError("it is damaged or cut short") from error
    name, read = found
    return name, read(data)


def _tar_members(stream: IO[bytes]) -> Iterator[IO[bytes]]:
    # Unpacked first, so that the size limit and gzip's checksum cover all of it.
    with tarfile.open(fileobj=io.BytesIO(_read_to_end(stream)), mode="r:") as archive:
        # Folders, and the files that macOS adds, may come before the vocabulary.
        for member in islice(archive, _MAX_TAR_MEMBERS):
            if member.isfile():
                yield cast(IO[bytes], archive.extractfile(member))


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
