"""Which of a bag's topics are cameras, and which go with each camera."""

import re
from collections import Counter
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

from dbow_loop.errors import InputError
from dbow_loop.inputs.synchronizer import Auxiliary
from dbow_loop.replay.salvage import Topic

COMPRESSED, CLOUD = "sensor_msgs/msg/CompressedImage", "sensor_msgs/msg/PointCloud2"
OPTIONS = {
    Auxiliary.CAMERA_INFO: "--camera-info",
    Auxiliary.DEPTH: "--depth",
    Auxiliary.RIGHT: "--right",
    Auxiliary.ODOMETRY: "--odometry",
    Auxiliary.TRIGGER: "--trigger",
}
NONE = "none"  # in place of a topic's name: do without

_IMAGES, _INFO = ("sensor_msgs/msg/Image", COMPRESSED), ("sensor_msgs/msg/CameraInfo",)
_POSES = ("nav_msgs/msg/Odometry", "geometry_msgs/msg/PoseStamped")
_TYPES = {
    Auxiliary.CAMERA_INFO: _INFO,
    Auxiliary.DEPTH: _IMAGES,
    Auxiliary.RIGHT: _IMAGES,
    Auxiliary.ODOMETRY: _POSES,
    Auxiliary.TRIGGER: (*_POSES, "std_msgs/msg/Header"),
}
_OF_THE_RIG = {Auxiliary.ODOMETRY: ("odom", "odometry"), Auxiliary.TRIGGER: ("trigger",)}
_PAIRS = (("left", "right"), ("infra1", "infra2"), ("cam0", "cam1"))

Named = dict[Auxiliary, Sequence[str]]  # the user's choice: one topic for each camera


class CameraTopics(NamedTuple):
    frames: Topic
    auxiliaries: dict[Auxiliary, Topic]


class BagTopics:
    def __init__(self, path: Path, counts: Counter[Topic]) -> None:
        self._path, self._counts = path, counts

    def choose(self, wanted: Sequence[str], named: Named) -> list[CameraTopics]:
        cameras = [self._named(name, (*_IMAGES, CLOUD), "--topic") for name in wanted]
        cameras = cameras or [self._only_camera(named)]
        if len(set(cameras)) < len(cameras):
            raise InputError("--topic names the same topic twice")
        chosen = []
        for position, camera in enumerate(cameras):
            auxiliaries = {}
            for auxiliary, option in OPTIONS.items():
                names = list(named.get(auxiliary, ()))
                if len(names) == 1 and (auxiliary in _OF_THE_RIG or names == [NONE]):
                    names *= len(cameras)
                if len(names) not in (0, len(cameras)):
                    raise InputError(f"give {option} once for each --topic, with {NONE} for a camera without")
                if not names:
                    auxiliaries[auxiliary] = self._usual(auxiliary, camera)
                elif names[position] != NONE:
                    auxiliaries[auxiliary] = self._named(names[position], _TYPES[auxiliary], option)
            if right := auxiliaries.get(Auxiliary.RIGHT):
                auxiliaries[Auxiliary.RIGHT_INFO] = self._usual(Auxiliary.CAMERA_INFO, right)
            chosen.append(CameraTopics(camera, {kind: topic for kind, topic in auxiliaries.items() if topic}))
        return chosen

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
        images = self._of(_IMAGES) or [t for t in self._of([CLOUD]) if _parts(t)[-1] == "features"]
        if not images:
            problem = "has no images; its topics are" if self._counts else "has no messages"
            raise InputError(f"{self._path} {problem} {self._listing(sorted(self._counts))}".rstrip())
        taken = {name.strip("/") for names in named.values() for name in names}
        rights = {self._usual(Auxiliary.RIGHT, topic) for topic in images}
        cameras = [t for t in images if not (_is_depth(t) or t in rights or t.name.strip("/") in taken)]
        if len(cameras or images) > 1:
            raise InputError(
                f"{self._path} has several image topics; choose one with --topic: {self._listing(images)}"
            )
        return (cameras or images)[0]

    def _usual(self, auxiliary: Auxiliary, camera: Topic) -> Topic | None:
        """The topic that ROS's naming conventions give the camera, if there is exactly one."""
        folder, topics = _parts(camera)[:-1], [t for t in self._of(_TYPES[auxiliary]) if t != camera]
        if auxiliary is Auxiliary.CAMERA_INFO:
            topics = [t for t in topics if _parts(t) == [*folder, "camera_info"]]
        elif auxiliary is Auxiliary.DEPTH:
            topics = [t for t in topics if _is_depth(t)]
            topics = [t for t in topics if re.search("align|regist", t.name)] or topics
        elif auxiliary is Auxiliary.RIGHT:
            name = "/".join(_parts(camera))
            twins = {name.replace(*pair) for pair in _PAIRS} | {
                "/".join([*folder, "right", _parts(camera)[-1]])
            }
            twins.discard(name)
            topics = [
                t for t in topics if "/".join(_parts(t)) in twins and self._usual(Auxiliary.CAMERA_INFO, t)
            ]
        else:
            # Only in the camera's namespace or above, so never another robot's or /ground_truth/odom.
            topics = [t for t in topics if _parts(t)[-1] in _OF_THE_RIG[auxiliary]]
            topics = [t for t in topics if _parts(t)[:-1] == folder[: len(_parts(t)) - 1]]
        shared = [_shared(_parts(topic)[:-1], folder) for topic in topics]
        if auxiliary is Auxiliary.DEPTH and len([t for t in self._of(_IMAGES) if not _is_depth(t)]) > 1:
            shared = [count or -1 for count in shared]  # of several cameras, it could be any one's
        nearest = [topic for topic, count in zip(topics, shared, strict=True) if count == max(0, *shared)]
        return nearest[0] if len(nearest) == 1 else None


def _parts(topic: Topic) -> list[str]:
    """A topic's names, without image_transport's suffix."""
    return re.sub(r"/compressed(Depth)?$", "", topic.name).strip("/").split("/")


def _shared(names: list[str], others: list[str]) -> int:
    """How many leading namespaces are the same."""
    return sum(names[: depth + 1] == others[: depth + 1] for depth in range(min(len(names), len(others))))


def _is_depth(topic: Topic) -> bool:
    """A camera that is called depth_camera also has colour images."""
    return re.search(r"(^|/|_)depth(?!_?cam)|compressedDepth$", topic.name) is not None
