"""Turn image messages, files and arrays into 8-bit grey pictures, the same way online and offline."""

import struct
from collections.abc import Callable
from itertools import product
from pathlib import Path
from typing import Any, NamedTuple

import cv2
import numpy as np

from dbow_loop.errors import FrameError

MAX_PIXELS = 8192 * 8192
MAX_FILE_BYTES = 8 * MAX_PIXELS + 2**20  # the largest image as plain 16-bit RGBA

Buffer = Any  # bytes, array.array or a uint8 array: whatever a message carries

# A function postpones decoding, to any thread and any order. It raises FrameError for broken data.
ImageSource = np.ndarray | Callable[[], np.ndarray]


class _Layout(NamedTuple):
    """How an encoding stores its pixels."""

    channels: int = 1
    depth: int = 1  # bytes per channel
    conversion: int | None = None  # to grey; None where the first plane is grey already
    planes: float = 1.0  # the whole buffer's size over the first plane's


def _layouts() -> dict[str, _Layout]:
    layouts = {
        "yuv422": _Layout(2, 1, cv2.COLOR_YUV2GRAY_UYVY),
        "uyvy": _Layout(2, 1, cv2.COLOR_YUV2GRAY_UYVY),
        "yuv422_yuy2": _Layout(2, 1, cv2.COLOR_YUV2GRAY_YUY2),
        "yuyv": _Layout(2, 1, cv2.COLOR_YUV2GRAY_YUY2),
        "nv12": _Layout(planes=1.5),
        "nv21": _Layout(planes=1.5),
        "nv24": _Layout(planes=3.0),
    }
    families = {
        "mono{}": (1, None),
        "{}uc1": (1, None),
        "rgb{}": (3, cv2.COLOR_RGB2GRAY),
        "bgr{}": (3, cv2.COLOR_BGR2GRAY),
        "{}uc3": (3, cv2.COLOR_BGR2GRAY),
        "rgba{}": (4, cv2.COLOR_RGBA2GRAY),
        "bgra{}": (4, cv2.COLOR_BGRA2GRAY),
        "{}uc4": (4, cv2.COLOR_BGRA2GRAY),
        # ROS names a mosaic by its first pixel, OpenCV by the second of its second row.
        "bayer_rggb{}": (1, cv2.COLOR_BayerBG2GRAY),
        "bayer_bggr{}": (1, cv2.COLOR_BayerRG2GRAY),
        "bayer_gbrg{}": (1, cv2.COLOR_BayerGR2GRAY),
        "bayer_grbg{}": (1, cv2.COLOR_BayerGB2GRAY),
    }
    for name, (channels, conversion) in families.items():
        for depth in (1, 2):
            layouts[name.format(8 * depth)] = _Layout(channels, depth, conversion)
    return layouts


_LAYOUTS = _layouts()
_ARRAY_CONVERSIONS = {1: None, 3: cv2.COLOR_BGR2GRAY, 4: cv2.COLOR_BGRA2GRAY}
_DEPTH_TYPES = {"16uc1": "u2", "mono16": "u2", "32fc1": "f4"}
_ROW_ALIGNMENTS = (4, 8, 16, 32, 64, 128, 256, 512)
_BUFFER_SLACK = 1.25  # drivers round a buffer up to whole pages or blocks; more means another encoding
_CLIPPED_PERCENT = 0.5
_JPEG_END = b"\xff\xd9"
_JPEG_FRAME_MARKERS = set(range(0xC0, 0xD0)) - {0xC4, 0xC8, 0xCC}


def to_grey(array: np.ndarray) -> np.ndarray:
    """Convert a grey, BGR or BGRA array of uint8 or uint16. A contiguous grey uint8 array is not copied."""
    if not isinstance(array, np.ndarray):
        raise FrameError(f"an image must be a NumPy array, not {type(array).__name__}")
    if array.dtype.kind != "u" or array.itemsize > 2:
        raise FrameError(f"an image must be uint8 or uint16, not {array.dtype}")
    channels = array.shape[2] if array.ndim == 3 else 1
    if array.ndim not in (2, 3) or channels not in _ARRAY_CONVERSIONS:
        raise FrameError(f"an image must be grey, BGR or BGRA, not of shape {array.shape}")
    check_size(array.shape[1], array.shape[0])
    return _convert(array, _ARRAY_CONVERSIONS[channels])


def decode_raw(
    data: Buffer, width: int, height: int, step: int, encoding: str, is_bigendian: bool | int
) -> np.ndarray:
    """Decode the fields of a sensor_msgs/Image. The result shares no memory with `data`."""
    layout = _LAYOUTS.get(encoding.lower())
    if layout is None:
        raise FrameError(f"the encoding {encoding!r} is not supported")
    rows = _rows(data, width, height, step, encoding, layout)
    if layout.conversion is None or layout.depth == 2:
        rows = rows.copy()
    pixels = rows.view(f"{'>' if is_bigendian else '<'}u{layout.depth}")
    try:
        return _convert(pixels.reshape(height, width, layout.channels), layout.conversion)
    except cv2.error:
        raise FrameError(f"{width}x{height} {encoding} is not a possible size for that encoding") from None


def decode_raw_depth(
    data: Buffer, width: int, height: int, step: int, encoding: str, is_bigendian: bool | int
) -> np.ndarray:
    """Decode a depth image into uint16 millimetres or float32 metres."""
    kind = _DEPTH_TYPES.get(encoding.lower())
    if kind is None:
        raise FrameError(f"depth must be 16UC1 or 32FC1, not {encoding!r}")
    rows = _rows(data, width, height, step, encoding, _Layout(depth=np.dtype(kind).itemsize))
    return rows.copy().view(f"{'>' if is_bigendian else '<'}{kind}").astype(kind, copy=False)


def decode_depth_png(content: bytes) -> np.ndarray:
    if not content.startswith(b"\x89PNG"):
        raise FrameError("compressed depth must be a PNG")
    _check_png(content)
    depth = _decode_array(content, upright=False)
    if depth.dtype != np.uint16 or depth.ndim != 2:
        raise FrameError("compressed depth must have one channel of 16 bits")
    return depth


def _rows(data: Buffer, width: int, height: int, step: int, encoding: str, layout: _Layout) -> np.ndarray:
    """The bytes of the first plane, row by row and without padding."""
    check_size(width, height)
    buffer = np.frombuffer(data, np.uint8)
    row = width * layout.channels * layout.depth
    # Some publishers leave the step at 0, and some count the colour planes into it.
    if step in (0, row * layout.planes) and buffer.size == row * height * layout.planes:
        step = row

    label = f"{width}x{height} {encoding}"
    if step < row or _is_another_pixel_size(step, width, row):
        raise FrameError(f"a step of {step} bytes does not fit {label}, whose rows have {row}")
    expected = int(step * height * layout.planes)
    if not expected <= buffer.size <= expected * _BUFFER_SLACK:
        raise FrameError(f"{label} needs {expected} bytes, but the message has {buffer.size}")
    return buffer[: step * height].reshape(height, step)[:, :row]


def decode_compressed(data: Buffer, upright: bool = True) -> np.ndarray:
    """Decode a JPEG, a PNG or another of OpenCV's formats, told by content. `upright` obeys EXIF."""
    content = bytes(data)
    if not content:
        raise FrameError("the image has no data")
    if content.startswith(b"\xff\xd8"):
        return _decode_jpeg(content, upright)
    if content.startswith(b"\x89PNG"):
        _check_png(content)
    return _decode(content, upright)


def read_image(path: str | Path) -> np.ndarray:
    """Decode an image file. Errors name the file."""
    try:
        return decode_compressed(read_image_bytes(Path(path)))
    except FrameError as error:
        raise FrameError(f"{path}: {error}") from None


def decode_on_white(content: bytes) -> np.ndarray:
    """Decode a file as a viewer shows it. A drawing may be black all over, with its strokes in the alpha."""
    grey = decode_compressed(content)
    if content.startswith(b"\xff\xd8"):
        return grey
    stored = cv2.imdecode(np.frombuffer(content, np.uint8), cv2.IMREAD_UNCHANGED)
    if stored is None or stored.shape[2:] != (4,) or np.ptp(stored[..., 3]) == 0:
        return grey
    opacity = stored[..., 3].astype(np.float32) / (256**stored.itemsize - 1)
    return np.rint(255 - opacity * (255 - to_grey(stored))).astype(np.uint8)


def read_image_bytes(path: Path) -> bytes:
    """Return an image file's content, undecoded."""
    try:
        if path.stat().st_size > MAX_FILE_BYTES:
            raise FrameError(f"the file is over the limit of {MAX_FILE_BYTES >> 20} MiB")
        return path.read_bytes()
    except OSError as error:
        raise FrameError(f"the file cannot be read: {error.strerror}") from None


def _convert(pixels: np.ndarray, conversion: int | None) -> np.ndarray:
    pixels = np.ascontiguousarray(pixels, f"=u{pixels.itemsize}")
    grey = pixels.reshape(pixels.shape[:2]) if conversion is None else cv2.cvtColor(pixels, conversion)
    return grey if grey.itemsize == 1 else _expose(grey)


def _expose(grey: np.ndarray) -> np.ndarray:
    """Stretch the part of the 16-bit range that is in use over 8 bits.

    Guessing the bit depth would halve the brightness whenever one pixel crossed a power of two.
    Percentiles move smoothly, ignore hot pixels, and also serve a thermal camera's narrow band.
    """
    stride = max(1, min(grey.shape) // 128)
    low, high = np.percentile(grey[::stride, ::stride], [_CLIPPED_PERCENT, 100 - _CLIPPED_PERCENT])
    gain = 255 / max(high - low, 255)  # never above 1, so that a covered lens stays dark
    return cv2.convertScaleAbs(np.maximum(grey, np.uint16(low)), alpha=gain, beta=-gain * int(low))


def check_size(width: int, height: int) -> None:
    if width <= 0 or height <= 0:
        raise FrameError(f"the image is empty ({width}x{height})")
    if width * height > MAX_PIXELS:
        raise FrameError(f"{width}x{height} is over the limit of {MAX_PIXELS:,} pixels")


def _is_another_pixel_size(step: int, width: int, row: int) -> bool:
    """Whether rows hold exactly `width` larger pixels, as when RGB is labelled mono, and not padding."""
    aligned = any(step == row + -row % alignment for alignment in _ROW_ALIGNMENTS)
    return step != row and step % width == 0 and not aligned


def _decode(content: bytes, upright: bool) -> np.ndarray:
    return to_grey(_decode_array(content, upright))


def _decode_array(content: bytes, upright: bool) -> np.ndarray:
    # In colour, because a decoder's own grey differs from that of the same picture sent raw.
    flags = cv2.IMREAD_ANYDEPTH | cv2.IMREAD_ANYCOLOR | (0 if upright else cv2.IMREAD_IGNORE_ORIENTATION)
    try:
        array = cv2.imdecode(np.frombuffer(content, np.uint8), flags)
    except cv2.error:
        array = None
    if array is None:
        raise FrameError("the data is damaged, or not an image")
    return array


def _decode_jpeg(content: bytes, upright: bool) -> np.ndarray:
    """Refuse a cut JPEG, whose missing part OpenCV would paint grey."""
    scan = _jpeg_scan(content)
    if scan >= 0 and content.rfind(_JPEG_END, scan) >= 0:
        grey = _decode(content, upright)
        # A USB camera that lost packets still writes the end marker. Such a picture has a mid-grey corner
        # and, unlike one of a grey floor, changes when the decoder is given more data.
        if not any(
            (grey[::down, ::right][:4, :4] == 128).all() for down, right in product((1, -1), repeat=2)
        ):
            return grey
        end = content.find(_JPEG_END, scan)
        if np.array_equal(grey, _decode(content[:end] + bytes(1024) + content[end:], upright)):
            return grey
    raise FrameError("the JPEG is cut short")


def _jpeg_scan(content: bytes) -> int:
    """Check the declared size, and return the position of the first scan or -1."""
    position = 2
    # Walk the segments, because an embedded thumbnail has a size and an end marker of its own.
    while 0 <= (position := content.find(b"\xff", position)) <= len(content) - 9:
        marker, length, height, width = struct.unpack_from(">xBHxHH", content, position)
        if marker == 0xDA:  # start of scan
            return position
        if marker in _JPEG_FRAME_MARKERS:
            check_size(width, height)
        position += 1 if marker in (0x00, 0xFF) else 2 + length
    return -1


def _check_png(content: bytes) -> None:
    if content.rfind(b"IEND\xaeB`\x82") < 24:
        raise FrameError("the PNG is cut short")
    check_size(*struct.unpack_from(">II", content, 16))


def encode_png(image: ImageSource) -> bytes:
    return cv2.imencode(".png", image() if callable(image) else image)[1].tobytes()
