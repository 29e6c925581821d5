"""Cameras' mountings from ROS. tf2 is optional: a minimal installation lacks it."""

from functools import cached_property
from importlib.util import find_spec
from types import SimpleNamespace
from typing import Any

import numpy as np
from geometry_msgs.msg import TransformStamped
from rclpy.node import Node
from rclpy.qos import DurabilityPolicy, QoSProfile
from rclpy.time import Time

from dbow_loop.frame import Frame
from dbow_loop.inputs.messages import pose_from
from dbow_loop.inputs.transforms import StaticTransforms

_HISTORY = 100


class Transforms:
    """Fixed mountings come from /tf_static and `~/mounting`, and moving ones from /tf."""

    def __init__(self, node: Node) -> None:
        self.static = StaticTransforms()
        self._node = node
        node.create_subscription(TransformStamped, "~/mounting", self._on_mounting, _HISTORY)
        if find_spec("tf2_msgs"):
            from tf2_msgs.msg import TFMessage

            latched = QoSProfile(depth=_HISTORY, durability=DurabilityPolicy.TRANSIENT_LOCAL)
            node.create_subscription(TFMessage, "/tf_static", self.static.add, latched)

    def moving(self, body: str, frame: Frame) -> np.ndarray | None:
        """Return the frame's camera in `body` at the frame's own stamp, if TF knows it."""
        # To tf2, time 0 means the latest.
        if self._listener is None or not frame.camera or frame.stamp_ns <= 0:
            return None
        from tf2_ros import TransformException

        names = body.lstrip("/"), frame.camera.lstrip("/")
        try:
            return pose_from(self._listener.buffer.lookup_transform(*names, Time(nanoseconds=frame.stamp_ns)))
        except TransformException:
            return None

    @cached_property
    def _listener(self) -> Any:
        """It starts when first needed, because following /tf in Python is dear."""
        if not find_spec("tf2_ros"):
            return None
        from tf2_ros import Buffer, TransformListener

        return TransformListener(Buffer(), self._node)

    def _on_mounting(self, message: TransformStamped) -> None:
        self.static.add(SimpleNamespace(transforms=[message]))
