"""Conversions between ROS messages and the detector's types."""

import sys
from array import array
from collections.abc import Sequence
from functools import partial
from math import nan

import cv2
import numpy as np
from builtin_interfaces.msg import Time
from geometry_msgs.msg import Point, Pose, PoseStamped, Quaternion
from nav_msgs.msg import Path
from sensor_msgs.msg import CompressedImage, Image, PointCloud2, PointField
from std_msgs.msg import Header

from dbow_loop.errors import InputError
from dbow_loop.frame import Frame
from dbow_loop.images import decode_compressed, decode_raw
from dbow_loop.result import KeyframeInfo, Loop

IMAGE_TYPES = {"raw": Image, "compressed": CompressedImage}


def image_topic(base: str, transport: str) -> str:
    """Return the topic that carries `base` in this transport, as image_transport names it."""
    return base if transport == "raw" else f"{base.removesuffix('/compressed')}/compressed"


def to_header(stamp_ns: int, frame_id: str) -> Header:
    sec, nanosec = divmod(stamp_ns, 10**9)
    if not -(2**31) <= sec < 2**31:
        raise InputError(f"a stamp of {sec} s does not fit a ROS header")
    return Header(stamp=Time(sec=sec, nanosec=nanosec), frame_id=frame_id)


def keyframe_header(keyframe: KeyframeInfo) -> Header:
    return to_header(keyframe.stamp_ns, keyframe.frame_id)


def to_frame(message: Image | CompressedImage) -> Frame:
    """Return the message as a frame. It is decoded later, if the detector needs it."""
    m = message
    if isinstance(m, Image):
        image = partial(decode_raw, m.data, m.width, m.height, m.step, m.encoding, bool(m.is_bigendian))
    else:
        image = partial(decode_compressed, m.data)
    return Frame(image, m.header.stamp.sec * 10**9 + m.header.stamp.nanosec, m.header.frame_id)


def to_image(header: Header, pixels: np.ndarray, transport: str = "raw") -> Image | CompressedImage:
    """Return 8-bit grey or BGR pixels as a message, without loss."""
    if transport == "compressed":
        return CompressedImage(header=header, format="png", data=_bytes(cv2.imencode(".png", pixels)[1]))
    height, width, channels = np.atleast_3d(pixels).shape
    encoding = "mono8" if channels == 1 else "bgr8"
    return Image(
        header=header,
        height=height,
        width=width,
        encoding=encoding,
        step=width * channels,
        data=_bytes(pixels),
    )


def to_path(header: Header, loops: Sequence[Loop]) -> Path:
    """Return one pose per loop, whose header names the match. What is unknown is NaN."""
    unknown = Pose(position=Point(x=nan, y=nan, z=nan), orientation=Quaternion(x=nan, y=nan, z=nan, w=nan))
    poses = [PoseStamped(header=keyframe_header(loop.match), pose=unknown) for loop in loops]
    return Path(header=header, poses=poses)


def to_cloud(header: Header, rows: np.ndarray) -> PointCloud2:
    """Return a structured array as a table."""
    fields = [
        PointField(
            name=name,
            offset=offset,
            datatype=getattr(PointField, kind.base.name.upper()),
            count=kind.itemsize // kind.base.itemsize,
        )
        for name, (kind, offset, *_) in (rows.dtype.fields or {}).items()
    ]
    return PointCloud2(
        header=header,
        height=1,
        width=len(rows),
        fields=fields,
        is_bigendian=sys.byteorder == "big",
        point_step=rows.itemsize,
        row_step=rows.nbytes,
        data=_bytes(rows),
        is_dense=False,
    )


def _bytes(values: np.ndarray) -> array:
    # rclpy takes an array.array as it is, but may check any other sequence byte by byte.
    return array("B", values.tobytes())
