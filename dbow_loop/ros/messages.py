"""Conversions between ROS messages and the detector's types."""

import sys
from array import array
from collections.abc import Sequence

import cv2
import numpy as np
from builtin_interfaces.msg import Time
from geometry_msgs.msg import Point, Pose, PoseStamped, Quaternion
from nav_msgs.msg import Path
from sensor_msgs.msg import CompressedImage, Image, PointCloud2, PointField
from std_msgs.msg import Header

from dbow_loop.errors import InputError
from dbow_loop.inputs.topics import without_transport
from dbow_loop.result import KeyframeInfo, Loop, PoseKind

IMAGE_TYPES = {"raw": Image, "compressed": CompressedImage, "zstd": CompressedImage}
_ENCODINGS = {("uint8", 1): "mono8", ("uint8", 3): "bgr8", ("uint16", 1): "16UC1", ("float32", 1): "32FC1"}


def image_topic(base: str, transport: str) -> str:
    """Return the topic that carries `base` in this transport, as image_transport names it."""
    return base if transport == "raw" else f"{without_transport(base)}/{transport}"


def depth_type(topic: str) -> type:
    return CompressedImage if without_transport(topic) != topic else Image


def fits_header(stamp_ns: int) -> bool:
    return -(2**31) <= stamp_ns // 10**9 < 2**31


def to_header(stamp_ns: int, frame_id: str) -> Header:
    sec, nanosec = divmod(stamp_ns, 10**9)
    if not fits_header(stamp_ns):
        raise InputError(f"a stamp of {sec} s does not fit a ROS header")
    return Header(stamp=Time(sec=sec, nanosec=nanosec), frame_id=frame_id)


def keyframe_header(keyframe: KeyframeInfo) -> Header:
    return to_header(keyframe.stamp_ns, keyframe.frame_id)


def to_image(header: Header, pixels: np.ndarray, transport: str = "raw") -> Image | CompressedImage:
    """Return 8-bit grey or BGR pixels, or depth, as a message, without loss."""
    if transport != "raw":
        return CompressedImage(header=header, format="png", data=_bytes(cv2.imencode(".png", pixels)[1]))
    height, width, channels = np.atleast_3d(pixels).shape
    return Image(
        header=header,
        height=height,
        width=width,
        encoding=_ENCODINGS[pixels.dtype.name, channels],
        is_bigendian=int(sys.byteorder == "big"),
        step=width * channels * pixels.itemsize,
        data=_bytes(pixels),
    )


def to_pose(values: np.ndarray) -> Pose:
    """Return x y z qx qy qz qw as a message."""
    x, y, z, qx, qy, qz, qw = values.tolist()
    return Pose(position=Point(x=x, y=y, z=z), orientation=Quaternion(x=qx, y=qy, z=qz, w=qw))


def to_path(header: Header, loops: Sequence[Loop]) -> Path:
    """Return one pose per loop, whose header names the match. What is unknown is NaN."""
    poses = []
    for loop in loops:
        values = loop.pose.values
        if loop.pose.kind is not PoseKind.METRIC:  # nothing in a Pose would say that it is only a direction
            values[:3] = np.nan
        poses.append(PoseStamped(header=keyframe_header(loop.match), pose=to_pose(values)))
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
