"""Which of a bag's topics are cameras, and which go with each camera."""

import re
from collections import Counter, defaultdict
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import NamedTuple

from dbow_loop.errors import InputError
from dbow_loop.inputs.topics import Auxiliary, CameraTopics, info_beside, without_transport
from dbow_loop.inputs.transforms import TF, TF_STATIC, transform_topics
from dbow_loop.replay.salvage import Topic

COMPRESSED, CLOUD = "sensor_msgs/msg/CompressedImage", "sensor_msgs/msg/PointCloud2"
TRANSFORMS = "tf2_msgs/msg/TFMessage"
OPTIONS = {
    Auxiliary.CAMERA_INFO: "--camera-info",
    Auxiliary.DEPTH: "--depth",
    Auxiliary.RIGHT: "--right",
    Auxiliary.TRIGGER: "--trigger",  # before the odometry, which its poses can stand in for
    Auxiliary.ODOMETRY: "--odometry",
}
NONE = "none"  # in place of a topic's name: do without

_IMAGES, _INFO = ("sensor_msgs/msg/Image", COMPRESSED), ("sensor_msgs/msg/CameraInfo",)
_POSES = ("nav_msgs/msg/Odometry", "geometry_msgs/msg/PoseStamped")
_TYPES = {
    Auxiliary.CAMERA_INFO: _INFO,
    Auxiliary.DEPTH: _IMAGES,
    Auxiliary.RIGHT: _IMAGES,
    Auxiliary.ODOMETRY: (*_POSES, TRANSFORMS),
    Auxiliary.TRIGGER: (*_POSES, "std_msgs/msg/Header"),
}
_OF_THE_RIG = {Auxiliary.ODOMETRY: ("odom", "odometry"), Auxiliary.TRIGGER: ("trigger",)}
_INFO_OF = {Auxiliary.DEPTH: Auxiliary.DEPTH_INFO, Auxiliary.RIGHT: Auxiliary.RIGHT_INFO}
_NO_ODOMETRY = re.compile(
    r"truth|mocap|vicon|optitrack|vrpn|leica|gps|gnss|global|(^|[/_])(gt|map)($|[/_])", re.IGNORECASE
)
_NEARLY_ALL = 0.9
_PAIRS = (("left", "right"), ("infra1", "infra2"), ("cam0", "cam1"))

Named = dict[Auxiliary, Sequence[str]]  # the user's choice: one topic for each camera


class BagCamera(NamedTuple):
    frames: Topic
    auxiliaries: dict[Auxiliary, Topic]
    transforms: list[Topic]
    tf_odometry: bool  # whether TF may give the odometry

    @property
    def names(self) -> CameraTopics:
        names = {auxiliary: topic.name for auxiliary, topic in self.auxiliaries.items()}
        return CameraTopics(self.frames.name, names, self.tf_odometry)


class BagTopics:
    def __init__(
        self, path: Path, counts: Counter[Topic], warn: Callable[[str], None], truth: str = ""
    ) -> None:
        """The topic `truth` is an input only where the user names it as one."""
        self._path, self._counts, self._warn, self._truth = path, counts, warn, truth

    def choose(self, wanted: Sequence[str], named: Named) -> list[BagCamera]:
        cameras = [self._named(name, (*_IMAGES, CLOUD), "--topic") for name in wanted]
        cameras = cameras or [self._only_camera(named)]
        if len(set(cameras)) < len(cameras):
            raise InputError("--topic names the same topic twice")
        choices: list[dict[Auxiliary, str]] = [{} for _ in cameras]
        for auxiliary, option in OPTIONS.items():
            names = list(named.get(auxiliary, ()))
            if len(names) == 1 and (auxiliary in _OF_THE_RIG or names == [NONE]):
                names *= len(cameras)
            if len(names) not in (0, len(cameras)):
                raise InputError(f"give {option} once for each --topic, with {NONE} for a camera without")
            for choice, name in zip(choices, names, strict=False):
                choice[auxiliary] = name
        return list(map(self._camera, cameras, choices))

    def _camera(self, camera: Topic, choice: dict[Auxiliary, str]) -> BagCamera:
        found: dict[Auxiliary, Topic] = {}
        transforms = self._transforms(camera)
        for auxiliary, option in OPTIONS.items():
            if auxiliary not in choice:
                usual = [t for t in self._usual(auxiliary, camera) if t.name != self._truth]
                if auxiliary is Auxiliary.ODOMETRY and not (usual or _has_trigger_poses(found)):
                    usual = self._other_odometry(camera)
                if len(usual) == 1:
                    found[auxiliary] = usual[0]
                elif usual:
                    self._warn(
                        f"several topics fit {camera.name}; choose with {option}: {self._listing(usual)}"
                    )
            elif choice[auxiliary] != NONE:
                found[auxiliary] = self._named(choice[auxiliary], _TYPES[auxiliary], option)
        for image, info in _INFO_OF.items():
            beside = self._usual(Auxiliary.CAMERA_INFO, found[image]) if image in found else []
            if beside and not (
                image is Auxiliary.DEPTH and beside == self._usual(Auxiliary.CAMERA_INFO, camera)
            ):
                found[info] = beside[0]
            elif image is Auxiliary.RIGHT and image in found:
                self._warn(
                    f"{found[image].name} gives no stereo: the bag has no {info_beside(found[image].name)}"
                    " (unless the parameter calibration has both cameras)"
                )
        if Auxiliary.ODOMETRY in found and found[Auxiliary.ODOMETRY].type == TRANSFORMS:
            transforms.append(found.pop(Auxiliary.ODOMETRY))
        tf_odometry = choice.get(Auxiliary.ODOMETRY) != NONE and not _has_trigger_poses(found)
        if Auxiliary.ODOMETRY not in choice and tf_odometry and self._may_repeat_truth(camera, transforms):
            tf_odometry = False
            if Auxiliary.ODOMETRY not in found:
                self._warn(
                    f"{self._truth} is the truth, so the run has no odometry; name one with --odometry"
                )
        return BagCamera(camera, found, transforms, tf_odometry)

    def _may_repeat_truth(self, camera: Topic, transforms: list[Topic]) -> bool:
        """Whether TF's odometry may be the truth. What publishes odometry mostly sends it to TF as well."""
        sources = [*transforms, *self._usual(Auxiliary.ODOMETRY, camera), *self._any_odometry(camera)]
        return any(topic.name == self._truth for topic in sources)

    def _transforms(self, camera: Topic) -> list[Topic]:
        topics = [t for t in self._of([TRANSFORMS]) if _parts(t)[-1] in (TF, TF_STATIC)]
        own = [t for t in topics if f"/{t.name.strip('/')}" in transform_topics(camera.name)]
        others = [t for t in topics if t not in own and not self._is_another_robots(t, camera)]
        others = [t for t in others if not _NO_ODOMETRY.search(t.name)]
        if own or len({tuple(_parts(t)[:-1]) for t in others}) < 2:
            return own or others
        self._warn(f"TF is not used: none of {self._listing(others)} is in the namespace of {camera.name}")
        return []

    def _is_another_robots(self, topic: Topic, camera: Topic) -> bool:
        """Whether its namespace has a camera of its own, or is numbered like the camera's."""
        space, own = _parts(topic)[0], _parts(camera)[0]
        has_camera = any(_parts(t)[0] == space for t in self._of(_IMAGES))
        return space != own and (has_camera or re.sub(r"\d+", "", space) == re.sub(r"\d+", "", own))

    def _of(self, types: Sequence[str]) -> list[Topic]:
        return sorted(topic for topic in self._counts if topic.type in types)

    def _listing(self, topics: Sequence[Topic]) -> str:
        return ", ".join(f"{t.name} ({self._counts[t]} {t.type.rpartition('/')[2]})" for t in topics)

    def _named(self, name: str, types: Sequence[str], option: str) -> Topic:
        fitting = self._of(types)
        for topic in fitting:
            if topic.name.strip("/") == name.strip("/"):
                return topic
        what = "images" if _IMAGES[0] in types else " or ".join(kind.rpartition("/")[2] for kind in types)
        advice = f"choose one with {option}:" if fitting else "its topics are"
        raise InputError(
            f"{self._path} has no {what} on {name}; {advice} {self._listing(fitting or sorted(self._counts))}"
        )

    def _only_camera(self, named: Named) -> Topic:
        images = self._one_transport(self._of(_IMAGES)) or [
            t for t in self._of([CLOUD]) if _parts(t)[-1] == "features"
        ]
        if not images:
            problem = "has no images; its topics are" if self._counts else "has no messages"
            raise InputError(f"{self._path} {problem} {self._listing(sorted(self._counts))}".rstrip())
        taken = {without_transport(name).strip("/") for names in named.values() for name in names}
        rights = {right for topic in images for right in self._usual(Auxiliary.RIGHT, topic)}
        rights = {right for right in rights if self._usual(Auxiliary.CAMERA_INFO, right)}
        cameras = [t for t in images if not (_is_depth(t) or t in rights or "/".join(_parts(t)) in taken)]
        if len(cameras or images) > 1:
            raise InputError(
                f"{self._path} has several image topics; choose one with --topic: {self._listing(images)}"
            )
        return (cameras or images)[0]

    def _one_transport(self, topics: Sequence[Topic]) -> list[Topic]:
        """Of images that were recorded in several transports, the least lossy that has nearly all of them."""
        recordings = defaultdict(list)
        for topic in sorted(topics, key=lambda t: (t.name.endswith("/compressed"), t.type == COMPRESSED)):
            recordings[without_transport(topic.name)].append(topic)
        return sorted(
            next(t for t in same if self._counts[t] >= _NEARLY_ALL * max(self._counts[each] for each in same))
            for same in recordings.values()
        )

    def _usual(self, auxiliary: Auxiliary, camera: Topic) -> list[Topic]:
        """The topics that ROS's naming conventions give the camera, and that are nearest to it."""
        *folder, last = _parts(camera)
        topics = [
            t for t in self._of(_TYPES[auxiliary]) if _parts(t) != _parts(camera) and t.type != TRANSFORMS
        ]
        if auxiliary is Auxiliary.CAMERA_INFO:
            topics = [t for t in topics if _parts(t) == [*folder, "camera_info"]]
        elif auxiliary is Auxiliary.DEPTH:
            topics = [t for t in self._one_transport(topics) if _is_depth(t)]
            topics = [t for t in topics if not self._is_aligned_elsewhere(t, camera)]
            topics = [t for t in topics if re.search("align|regist|depth_to", t.name)] or topics
        elif auxiliary is Auxiliary.RIGHT:
            name = "/".join(_parts(camera))
            twins = {name.replace(*pair) for pair in _PAIRS} | {"/".join([*folder, "right", last])}
            topics = [t for t in self._one_transport(topics) if "/".join(_parts(t)) in twins]
        else:
            # In the camera's namespace or above, so never another robot's or /ground_truth/odom.
            topics = [t for t in topics if _parts(t)[-1] in _OF_THE_RIG[auxiliary]]
            topics = [t for t in topics if _parts(t)[:-1] == folder[: len(_parts(t)) - 1]]
        cameras = {tuple(_parts(t)) for t in self._of(_IMAGES) if not _is_depth(t)}
        # Of several cameras, depth that shares no namespace could be any one's.
        return _nearest(topics, camera, least=int(auxiliary is Auxiliary.DEPTH and len(cameras) > 1))

    def _is_aligned_elsewhere(self, depth: Topic, camera: Topic) -> bool:
        """As RealSense's aligned_depth_to_color is for the camera infra1."""
        target = re.search(r"depth_to_([^/]+)", depth.name)
        if target is None or target[1] in camera.name:
            return False
        return "infra" in camera.name or any(target[1] in _parts(t) for t in self._of(_IMAGES))

    def _any_odometry(self, camera: Topic) -> list[Topic]:
        """Odometry under any name but those of truth, of a position in a map, or of another robot."""
        topics = [t for t in self._of(_POSES[:1]) if not _NO_ODOMETRY.search(t.name)]
        return [t for t in topics if not self._is_another_robots(t, camera)]

    def _other_odometry(self, camera: Topic) -> list[Topic]:
        topics = [t for t in self._any_odometry(camera) if t.name != self._truth]
        fused = [t for t in topics if _parts(t)[-1] == "filtered"]  # robot_localization's
        return _nearest(fused or topics, camera)


def _parts(topic: Topic) -> list[str]:
    """A topic's names, without image_transport's suffix."""
    return without_transport(topic.name).strip("/").split("/")


def _has_trigger_poses(found: dict[Auxiliary, Topic]) -> bool:
    return Auxiliary.TRIGGER in found and found[Auxiliary.TRIGGER].type in _POSES


def _nearest(topics: Sequence[Topic], camera: Topic, least: int = 0) -> list[Topic]:
    """Those that share the most namespaces with the camera, and at least `least`."""
    shared = [_shared(_parts(topic)[:-1], _parts(camera)[:-1]) for topic in topics]
    return [topic for topic, count in zip(topics, shared, strict=True) if count == max(least, *shared)]


def _shared(names: list[str], others: list[str]) -> int:
    """How many leading namespaces are the same."""
    return sum(names[: depth + 1] == others[: depth + 1] for depth in range(min(len(names), len(others))))


def _is_depth(topic: Topic) -> bool:
    """A camera that is called depth_camera also has colour images."""
    return re.search(r"(^|/|_)depth(?!_?cam)|compressedDepth$", topic.name) is not None
