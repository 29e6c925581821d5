"""ROS messages as the detector's types. They are read by attribute, so rclpy's and rosbags' both serve."""

from dataclasses import dataclass, replace
from functools import lru_cache, partial
from typing import Any

import numpy as np

from dbow_loop.errors import FrameError
from dbow_loop.features.calibration import Calibration
from dbow_loop.features.keypoints import Features, check_count
from dbow_loop.frame import Frame
from dbow_loop.images import Buffer, ImageSource, decode_raw, decode_raw_depth
from dbow_loop.inputs.transports import decode_transported, decode_transported_depth
from dbow_loop.support import rigid

_FIELD_TYPES = dict(enumerate(("i1", "u1", "i2", "u2", "i4", "u4", "f4", "f8", "i8", "u8"), 1))  # PointField
_FEATURE_FIELDS = ("u", "v", "angle", "octave", "descriptor")
_Pair = tuple[int, int]


@dataclass(frozen=True, eq=False)
class RawImage:
    """The fields of a sensor_msgs/Image."""

    data: Buffer
    width: int
    height: int
    step: int
    encoding: str
    is_bigendian: bool = False

    def decode(self) -> np.ndarray:
        return decode_raw(self.data, self.width, self.height, self.step, self.encoding, self.is_bigendian)


@dataclass(frozen=True, eq=False)
class CompressedImage:
    """The fields of a sensor_msgs/CompressedImage."""

    data: Buffer
    format: str

    def decode(self) -> np.ndarray:
        return decode_transported(self.data, self.format)


StoredImage = RawImage | CompressedImage


def frame_name(frame_id: str) -> str:
    """ROS 1 began a frame_id with a slash, which means nothing."""
    return frame_id.lstrip("/")


def stamp_of(message: Any) -> int:
    """The stamp of a message with a header, or of a Header."""
    stamp = getattr(message, "header", message).stamp
    return int(stamp.sec) * 10**9 + int(stamp.nanosec)


def frame_from(message: Any) -> Frame:
    """An Image, a CompressedImage or a PointCloud2 of features. It is decoded later, if it is needed."""
    stamp_ns, camera = stamp_of(message), message.header.frame_id
    if hasattr(message, "fields"):
        return Frame(None, stamp_ns, camera, features=partial(features_from, message))
    return Frame(stored_image(message).decode, stamp_ns, camera)


def stored_image(message: Any) -> StoredImage:
    if hasattr(message, "format"):
        return CompressedImage(message.data, message.format)
    return RawImage(*_raw_fields(message))


def depth_from(message: Any) -> ImageSource:
    """An Image of 16UC1 millimetres or 32FC1 metres, or a CompressedImage of one."""
    if hasattr(message, "format"):
        return partial(decode_transported_depth, message.data, message.format)
    return partial(decode_raw_depth, *_raw_fields(message))


def _raw_fields(m: Any) -> tuple[Any, int, int, int, str, bool]:
    return m.data, m.width, m.height, m.step, m.encoding, bool(m.is_bigendian)


def calibration_from(info: Any, rectified: bool = False) -> Calibration | None:
    """A CameraInfo; None if it is all zero. Raises InputError for one that is unusable."""
    names = "kdrp" if hasattr(info, "k") else "KDRP"  # ROS 2, ROS 1
    k, d, r, p = (tuple(np.asarray(getattr(info, name)).tolist()) for name in names)
    roi, lens = info.roi, ((info.width, info.height), k, d, info.distortion_model, r, p, rectified)
    binning = max(info.binning_x, 1), max(info.binning_y, 1)
    return _calibration(lens, (roi.x_offset, roi.y_offset), (roi.width, roi.height), binning)


@lru_cache(maxsize=64)  # a driver repeats it with every frame
def _calibration(lens: tuple[Any, ...], corner: _Pair, region: _Pair, binning: _Pair) -> Calibration | None:
    full = Calibration.from_ros(*lens)
    if full is None:
        return None
    size = region if all(region) else full.size
    focal, centre = np.reshape(full.intrinsics, (2, 2))
    intrinsics = (*focal / binning, *(centre - corner + 0.5) / binning - 0.5)
    return replace(full, size=size and tuple(size // np.array(binning)), intrinsics=intrinsics)


def pose_from(message: Any) -> np.ndarray | None:
    """The pose in an Odometry, a PoseStamped or a TransformStamped; None if it has none or an invalid one."""
    if hasattr(message, "transform"):
        at, turn = message.transform.translation, message.transform.rotation
    elif hasattr(message, "pose"):
        pose = getattr(message.pose, "pose", message.pose)
        at, turn = pose.position, pose.orientation
    else:
        return None
    return rigid.from_values((at.x, at.y, at.z, turn.x, turn.y, turn.z, turn.w))


def variances_from(message: Any) -> tuple[float, float]:
    """An Odometry's variances of position and of speed; 0 where it has none.

    Each is the lesser of x and y, since a ground robot marks the axes that it does not measure as huge.
    """
    if not hasattr(message, "twist"):
        return 0.0, 0.0
    position, speed = (min(part.covariance[0], part.covariance[7]) for part in (message.pose, message.twist))
    return max(0.0, float(position)), max(0.0, float(speed))


def features_from(cloud: Any) -> Features:
    """A PointCloud2 of u v angle octave descriptor[32], and optionally x y z and landmark_id."""
    fields = {field.name: field for field in cloud.fields}
    if missing := [name for name in _FEATURE_FIELDS if name not in fields]:
        raise FrameError(f"the features lack the fields {', '.join(missing)}")

    def column(name: str) -> np.ndarray:
        field = fields[name]
        try:
            kind = np.dtype((">" if cloud.is_bigendian else "<") + _FIELD_TYPES[field.datatype])
            count = max(field.count, 1)
            if field.offset + count * kind.itemsize > cloud.point_step:
                raise ValueError
            strides = cloud.row_step or cloud.width * cloud.point_step, cloud.point_step, kind.itemsize
            values = np.ndarray((cloud.height, cloud.width, count), kind, cloud.data, field.offset, strides)
        except (KeyError, TypeError, ValueError):
            raise FrameError(f"the features' field {name} does not fit the message's data") from None
        return values.reshape(-1) if count == 1 else values.reshape(-1, count)

    check_count(cloud.width * cloud.height)  # before any copy: rows may overlap, so the data may be far less
    landmarks = None
    if "landmark_id" in fields:
        ids = column("landmark_id")
        none = ids == np.iinfo(ids.dtype).max if ids.dtype.kind == "u" else ~(ids >= 0) | (ids > 2.0**63)
        # Not through floats, which would merge 64-bit ids; and an unsigned one must not turn negative.
        landmarks = np.where(none, -1, np.where(none, 0, ids).astype(np.uint64).view(np.int64) & 2**63 - 1)
    points = np.column_stack([column(name) for name in "xyz"]) if fields.keys() >= set("xyz") else None
    u, v, angles, octaves, descriptors = map(column, _FEATURE_FIELDS)
    return Features(np.column_stack([u, v]), angles, octaves, descriptors, points, landmarks)
