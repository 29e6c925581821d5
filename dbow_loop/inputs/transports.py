"""The payloads of image_transport's plugins: compressed, compressedDepth (PNG or RVL) and zstd."""

import re
import struct
import sys
import zlib
from importlib import import_module
from typing import Any

import numpy as np

from dbow_loop.errors import FrameError
from dbow_loop.images import (
    MAX_FILE_BYTES,
    Buffer,
    check_size,
    decode_compressed,
    decode_depth_png,
    decode_raw,
    decode_raw_depth,
)
from dbow_loop.support.kernels import kernel

ZSTD_MAGIC = b"\x28\xb5\x2f\xfd"
_VIDEO = re.compile(r"h\.?26[456]|x26[45]|hevc|av1|vp[89]|theora|mpeg", re.IGNORECASE)
_ZSTD_HEADER = struct.Struct("<II?II")  # height, width, is_bigendian, step, length of the encoding's name
_DEPTH_HEADER = struct.Struct("<4xff")  # the scale and offset of quantised inverse depth


def zstd() -> Any:
    """The module that rosbags uses, and installs where Python lacks it. rosdep has a key for no other."""
    return import_module("compression.zstd" if sys.version_info >= (3, 14) else "backports.zstd")


def decode_transported(data: Buffer, format: str) -> np.ndarray:
    """Decode a CompressedImage. Like all of ROS, and like its depth and calibration, this ignores EXIF."""
    if format == "zstd":
        return decode_raw(*_unpack_zstd(bytes(data)))
    try:
        return decode_compressed(data, upright=False)
    except FrameError:
        if _VIDEO.search(format):
            raise FrameError(
                f"the transport {format!r} is not supported; republish the images as raw, compressed or zstd"
            ) from None
        raise


def decode_transported_depth(data: Buffer, format: str) -> np.ndarray:
    """Decode a CompressedImage of depth into uint16 millimetres or float32 metres."""
    content, is_inverse = bytes(data), format.lower().startswith("32fc1")
    if format == "zstd":
        return decode_raw_depth(*_unpack_zstd(content))
    if content.startswith(b"\x89PNG") and not is_inverse:  # the plugin `compressed` writes no header
        return decode_depth_png(content)
    payload = content[_DEPTH_HEADER.size :]
    if not (payload.startswith(b"\x89PNG") or format.endswith("rvl")):
        raise FrameError(f"compressed depth must be PNG or RVL after a header, or zstd, not {format!r}")
    depth = _decode_rvl(payload) if format.endswith("rvl") else decode_depth_png(payload)
    if not is_inverse:
        return depth
    scale, offset = _DEPTH_HEADER.unpack_from(content)
    with np.errstate(all="ignore"):
        return np.where(depth, scale / (depth.astype(np.float32) - offset), np.float32(0))


def _unpack_zstd(content: bytes) -> tuple[bytes, int, int, int, str, bool]:
    """The fields of the Image. The plugin's first releases deflate it, despite their name."""
    try:
        height, width, is_bigendian, step, length = _ZSTD_HEADER.unpack_from(content)
        start = _ZSTD_HEADER.size + length
        encoding, packed = content[_ZSTD_HEADER.size : start].decode(), content[start:]
        check_size(width, height)
        limit = min(4 * step * height + 1, MAX_FILE_BYTES)  # room for the colour planes
        if packed.startswith(ZSTD_MAGIC):
            pixels = _unzstd(packed, limit)
        else:
            pixels = zlib.decompressobj(32 + zlib.MAX_WBITS).decompress(packed, limit)
    except (struct.error, UnicodeError, zlib.error):
        raise FrameError("the zstd image is damaged") from None
    return pixels, width, height, step, encoding, is_bigendian


def _unzstd(packed: bytes, limit: int) -> bytes:
    try:
        module = zstd()
    except ImportError:
        raise FrameError("zstd images need the Python package backports.zstd, which is missing") from None
    try:
        return module.ZstdDecompressor().decompress(packed, limit)
    except module.ZstdError:
        raise FrameError("the zstd image is damaged") from None


def _decode_rvl(payload: bytes) -> np.ndarray:
    if len(payload) < 12:
        raise FrameError("the RVL depth is damaged")
    words = np.frombuffer(payload, "<u4", len(payload) // 4).astype(np.int64)
    width, height = words[:2].tolist()
    check_size(width, height)
    depth = np.zeros(width * height, np.uint16)
    if not _expand_rvl(words[2:], depth):
        raise FrameError("the RVL depth is damaged")
    return depth.reshape(height, width)


@kernel()
def _expand_rvl(words: np.ndarray, depth: np.ndarray) -> bool:
    """Fill `depth`, and return whether the words did so exactly.

    They hold numbers, three bits to a nibble: a count of zeros, a count of other pixels, then each of
    those as its zigzag-coded difference from the last, and so on.
    """
    number = shift = pixel = last = 0
    remaining = -1  # pixels of this run; -1 before the count of zeros, 0 before the other count
    for position in range(8 * len(words)):
        nibble = words[position >> 3] >> (28 - 4 * (position & 7)) & 15
        number |= (nibble & 7) << shift
        shift += 3
        if nibble & 8:
            if shift > 30:
                return False
            continue
        if remaining < 0:
            pixel, remaining = pixel + number, 0
        elif remaining == 0:
            remaining = number if number else -1
        else:
            last += -(number + 1 >> 1) if number & 1 else number >> 1
            depth[pixel] = last & 0xFFFF
            pixel, remaining = pixel + 1, remaining - 1 if remaining > 1 else -1
        if pixel + max(remaining, 0) > len(depth):
            return False
        if pixel == len(depth):
            return True
        number = shift = 0
    return False
