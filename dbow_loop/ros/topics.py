"""The names of each camera's input topics."""

from rclpy.exceptions import NameValidationException
from rclpy.node import Node

from dbow_loop.config import Config
from dbow_loop.errors import ConfigError
from dbow_loop.inputs.topics import Auxiliary, CameraTopics, info_beside
from dbow_loop.ros.messages import image_topic

IMAGE, FEATURES = "image", "features"
ROLES = (IMAGE, FEATURES, *(auxiliary.value for auxiliary in Auxiliary))
_BESIDE = {Auxiliary.CAMERA_INFO.value: IMAGE, Auxiliary.RIGHT_INFO.value: Auxiliary.RIGHT.value}


class Topics:
    """One camera's topics by role, after remapping."""

    def __init__(self, node: Node, prefix: str, transport: str) -> None:
        try:
            self.names = {role: node.resolve_topic_name(prefix + role) for role in ROLES}
        except (NameValidationException, RuntimeError):
            raise ConfigError(f"parameter cameras: {prefix[:-1]!r} is not a valid ROS name") from None
        self.remapped = {
            role
            for role, name in self.names.items()
            if name != node.resolve_topic_name(prefix + role, only_expand=True)
        }
        self.base = self.names[IMAGE]  # without the transport's suffix, unless the user gave it
        for info, image in _BESIDE.items():
            if info not in self.remapped:  # image_transport's convention
                self.names[info] = info_beside(self.names[image])
            self.names[image] = image_topic(self.names[image], transport)
        info, beside = Auxiliary.DEPTH_INFO.value, info_beside(self.names[Auxiliary.DEPTH.value])
        if info not in self.remapped and beside not in self.names.values():
            self.names[info] = beside

    @property
    def camera(self) -> CameraTopics:
        # A user who names an odometry topic wants no other odometry, also before that one has started.
        names = {auxiliary: self.names[auxiliary.value] for auxiliary in Auxiliary}
        return CameraTopics(self.base, names, tf_odometry=Auxiliary.ODOMETRY.value not in self.remapped)


def camera_topics(node: Node, config: Config) -> list[Topics]:
    cameras = [Topics(node, prefix, config.image_transport) for prefix in config.camera_prefixes]
    images = [camera.names[IMAGE] for camera in cameras]
    if twice := [name for name in images if images.count(name) > 1]:
        raise ConfigError(f"parameter cameras: two of them have the same topic {twice[0]}")
    return cameras
