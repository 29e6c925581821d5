"""A frame as the messages that a robot would have sent, which the node joins into that frame again."""

from collections.abc import Callable
from contextlib import suppress
from typing import Any

import cv2
import numpy as np
from geometry_msgs.msg import Pose, Quaternion, TransformStamped, Vector3
from nav_msgs.msg import Odometry
from sensor_msgs.msg import CameraInfo, CompressedImage, PointCloud2
from std_msgs.msg import Header

from dbow_loop.errors import FrameError
from dbow_loop.features.calibration import Calibration
from dbow_loop.features.keypoints import Features
from dbow_loop.frame import Frame
from dbow_loop.images import to_grey
from dbow_loop.inputs.topics import Auxiliary
from dbow_loop.ros.messages import IMAGE_TYPES, depth_type, to_cloud, to_header, to_image, to_pose
from dbow_loop.ros.topics import FEATURES, IMAGE
from dbow_loop.support import rigid

MOUNTING, LOSS = "mounting", "loss"  # a loss goes out on the odometry's topic
_WORLD = "odom"


def roles_of(frame: Frame) -> set[str]:
    """Return the auxiliary inputs that the frame has something for."""
    present = {
        MOUNTING: frame.mounting,
        Auxiliary.CAMERA_INFO.value: frame.calibration,
        Auxiliary.DEPTH_INFO.value: frame.depth_calibration,
        Auxiliary.RIGHT_INFO.value: frame.right_calibration,
        Auxiliary.DEPTH.value: frame.depth,
        Auxiliary.RIGHT.value: frame.right,
        # A mounting is looked up under the odometry's child frame.
        Auxiliary.ODOMETRY.value: frame.mounting if frame.odometry is None else frame.odometry,
        Auxiliary.TRIGGER.value: frame.keyframe,
    }
    return {role for role, value in present.items() if value is not None}


def to_messages(
    frame: Frame, roles: set[str], topics: dict[str, str], transport: str, body: str
) -> dict[str, Any]:
    """Return a message for each role, with the frame's own last.

    What is broken or missing is sent empty. The node then does not wait for it, reports a broken frame, and
    numbers the rest as `dbow-loop run` does.
    """
    header = to_header(frame.stamp_ns, frame.camera)
    depth_kind = depth_type(topics[Auxiliary.DEPTH.value])

    def loaded(source: Any, kind: type, convert: Callable[[Any], Any]) -> Any:
        with suppress(FrameError):
            if source is not None:
                return convert(source() if callable(source) else source)
        return kind(header=header)

    def image(source: Any) -> Any:
        return loaded(source, IMAGE_TYPES[transport], lambda p: to_image(header, to_grey(p), transport))

    makers: dict[str, Callable[[], Any]] = {
        MOUNTING: lambda: to_transform(header, frame.mounting, body),
        Auxiliary.CAMERA_INFO.value: lambda: to_camera_info(header, frame.calibration),
        Auxiliary.DEPTH_INFO.value: lambda: to_camera_info(header, frame.depth_calibration),
        Auxiliary.RIGHT_INFO.value: lambda: to_camera_info(header, frame.right_calibration),
        Auxiliary.DEPTH.value: lambda: loaded(
            frame.depth, depth_kind, lambda d: to_depth(header, d, depth_kind)
        ),
        Auxiliary.RIGHT.value: lambda: image(frame.right),
        Auxiliary.ODOMETRY.value: lambda: to_odometry(header, frame.odometry, body),
        Auxiliary.TRIGGER.value: lambda: header,
    }
    messages = {role: make() for role, make in makers.items() if role in roles}
    if frame.odometry_lost:
        messages = {LOSS: to_odometry(to_header(frame.stamp_ns - 1, ""), None, body)} | messages
    if frame.features is None:
        return messages | {IMAGE: image(frame.image)}
    return messages | {FEATURES: loaded(frame.features, PointCloud2, lambda f: to_features(header, f))}


def to_camera_info(header: Header, calibration: Calibration | None) -> CameraInfo:
    if calibration is None:
        return CameraInfo(header=header)
    k, d, r, p = (values.tolist() for values in calibration.to_ros())
    width, height = calibration.size or (0, 0)
    model = calibration.model
    return CameraInfo(header=header, width=width, height=height, distortion_model=model, k=k, d=d, r=r, p=p)


def to_depth(header: Header, depth: np.ndarray, kind: type) -> Any:
    """Return uint16 millimetres or float metres as an Image, or as compressedDepth in whole millimetres."""
    if kind is not CompressedImage:
        return to_image(header, depth if depth.dtype == np.uint16 else depth.astype(np.float32))
    if depth.dtype != np.uint16:
        depth = np.where((depth > 0) & (depth < 65.535), np.round(depth * 1000), 0).astype(np.uint16)
    data = bytes(12) + cv2.imencode(".png", depth)[1].tobytes()
    return CompressedImage(header=header, format="16UC1; compressedDepth png", data=data)


def to_odometry(header: Header, pose: np.ndarray | None, body: str) -> Odometry:
    message = Odometry(header=Header(stamp=header.stamp, frame_id=_WORLD), child_frame_id=body)
    message.pose.pose = _to_pose(pose)
    return message


def to_transform(header: Header, mounting: np.ndarray | None, body: str) -> TransformStamped:
    message = TransformStamped(
        header=Header(stamp=header.stamp, frame_id=body), child_frame_id=header.frame_id
    )
    pose = _to_pose(mounting)
    message.transform.translation = Vector3(x=pose.position.x, y=pose.position.y, z=pose.position.z)
    message.transform.rotation = pose.orientation
    return message


def _to_pose(matrix: np.ndarray | None) -> Pose:
    transform = None if matrix is None else rigid.checked(matrix)
    return Pose(orientation=Quaternion(w=0.0)) if transform is None else to_pose(rigid.to_values(transform))


def to_features(header: Header, given: Features) -> PointCloud2:
    features = given.checked()
    columns = dict(zip("uv", features.pixels.T, strict=True))
    columns |= {"angle": features.angles, "octave": features.octaves, "descriptor": features.descriptors}
    if features.points is not None:
        columns |= dict(zip("xyz", features.points.T, strict=True))
    if features.landmarks is not None:
        columns["landmark_id"] = features.landmarks.astype(np.float64)  # PointField has no int64
    rows = np.zeros(len(features), [(name, c.dtype, c.shape[1:]) for name, c in columns.items()])
    for name, column in columns.items():
        rows[name] = column
    return to_cloud(header, rows)
