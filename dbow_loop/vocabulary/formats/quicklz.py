"""Unpacking the QuickLZ 1.5 level 1 packets of DBoW3's compressed files."""

import struct

import numpy as np

from dbow_loop.errors import InputError
from dbow_loop.support.kernels import kernel
from dbow_loop.vocabulary.formats.contents import CUT_SHORT, MAX_FILE_BYTES, TOO_LARGE

_PLAIN_BYTES = 10_000  # of each packet but the last
_COMPRESSED, _LONG_HEADER = 1, 2
_SHORT, _LONG = struct.Struct("<3B"), struct.Struct("<B2I")
_SLOTS = 4096


def unpack(data: bytes, offset: int, packets: int) -> bytes:
    """The joined contents of `packets` packets from `offset`."""
    if packets * _PLAIN_BYTES > MAX_FILE_BYTES:
        raise InputError(TOO_LARGE)
    pieces = []
    for _ in range(packets):
        header = _LONG if offset < len(data) and data[offset] & _LONG_HEADER else _SHORT
        if offset + header.size > len(data):
            raise InputError(CUT_SHORT)
        flags, packed_size, plain_size = header.unpack_from(data, offset)
        if offset + packed_size > len(data):
            raise InputError(CUT_SHORT)
        body = data[offset + header.size : offset + packed_size]
        if flags & _COMPRESSED and plain_size <= _PLAIN_BYTES:
            plain = np.empty(plain_size, np.uint8)
            body = plain[: _expand(np.frombuffer(body, np.uint8).astype(np.int64), plain)].tobytes()
        if len(body) != plain_size or packed_size <= header.size:
            raise InputError("its compressed data is damaged")
        pieces.append(body)
        offset += packed_size
    return b"".join(pieces)


@kernel(nogil=True)
def _expand(body: np.ndarray, plain: np.ndarray) -> int:
    """Fill `plain` until it is full or `body` makes no sense. Returns the number of bytes written."""
    positions = np.zeros(_SLOTS, np.int32)  # by the hash of the three bytes there; plus 1, so that 0 is none
    read = written = hashed = 0
    control = 1
    while written < len(plain):
        if control == 1:
            if read + 4 > len(body):
                break
            control = body[read] | body[read + 1] << 8 | body[read + 2] << 16 | body[read + 3] << 24
            read += 4
        if control & 1:
            if read + 3 > len(body):
                break
            source = positions[body[read] >> 4 | body[read + 1] << 4] - 1
            short_length = body[read] & 15
            length = short_length + 2 if short_length else body[read + 2]
            read += 2 if short_length else 3
            if source < 0 or length < 3 or written + length > len(plain):
                break
            for i in range(length):
                plain[written + i] = plain[source + i]
            hash_until, resume = written + 1, written + length
            written += length
        else:
            if read == len(body):
                break
            plain[written] = body[read]
            read += 1
            written += 1
            hash_until = resume = max(written - 2, hashed)
        for position in range(hashed, hash_until):
            three = plain[position] | plain[position + 1] << 8 | plain[position + 2] << 16
            positions[(three ^ three >> 12) & (_SLOTS - 1)] = position + 1
        hashed = resume
        control >>= 1
    return written
