"""True poses from a bag: a topic of poses or odometry, or the TF tree."""

from array import array
from collections import defaultdict
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np

from dbow_loop.errors import InputError
from dbow_loop.inputs.messages import frame_name, pose_from, stamp_of
from dbow_loop.inputs.transforms import TransformBuffer, is_static
from dbow_loop.replay.bag import bag_files
from dbow_loop.replay.bag_file import BagFile, read_messages
from dbow_loop.replay.bag_topics import TRANSFORMS
from dbow_loop.replay.salvage import Topic
from dbow_loop.replay.trajectory import Trajectory

_TYPES = {
    TRANSFORMS,
    "nav_msgs/msg/Odometry",
    "geometry_msgs/msg/PoseStamped",
    "geometry_msgs/msg/PoseWithCovarianceStamped",
    "geometry_msgs/msg/TransformStamped",
}


class _Poses:
    """Stamped poses, packed as they arrive."""

    def __init__(self) -> None:
        self._stamps, self._values = array("q"), array("d")

    def add(self, message: Any) -> None:
        if (pose := pose_from(message)) is not None:
            self._stamps.append(stamp_of(message))
            self._values.frombytes(pose.tobytes())

    def link(self, source: str) -> Trajectory | np.ndarray:
        """The trajectory, or one pose for what never moves."""
        poses = np.array(self._values).reshape(-1, 4, 4)
        if not len(poses):
            raise InputError(f"{source} has no valid pose")
        if (poses == poses[0]).all():
            return poses[0]
        return Trajectory.ordered(np.array(self._stamps), poses, source)


class BagPoses:
    def __init__(self, path: Path) -> None:
        # The reading of the images has already told of any damage.
        self._files = [BagFile(file, lambda warning: None) for file in bag_files(path)]
        self._topics = {topic for file in self._files for topic in file.counts if topic.type in _TYPES}

    @property
    def names(self) -> list[str]:
        return sorted(topic.name for topic in self._topics if not _is_static(topic))

    def is_tf(self, name: str) -> bool:
        return Topic(name, TRANSFORMS) in self._topics

    def static_transforms(self) -> TransformBuffer:
        transforms = TransformBuffer()
        for message in self._messages(set(filter(_is_static, self._topics))):
            transforms.add(message.transforms)
        return transforms

    def trajectory(self, name: str) -> tuple[Trajectory, str]:
        """The poses on a topic, and the frame that they are of, if the messages name it."""
        track, frame = _Poses(), ""
        for message in self._messages({topic for topic in self._topics if topic.name == name}):
            track.add(message)
            frame = getattr(message, "child_frame_id", "")
        if not isinstance(link := track.link(name), Trajectory):
            raise InputError(f"the pose on {name} never changes")
        return link, frame

    def chain(self, name: str, frame: str) -> tuple[str, list[Trajectory | np.ndarray]]:
        """The root of the TF tree above `frame`, and the links from there down to it."""
        # By child, then parent.
        tracks: dict[str, dict[str, _Poses]] = defaultdict(lambda: defaultdict(_Poses))
        for message in self._messages(
            {topic for topic in self._topics if topic.name == name or _is_static(topic)}
        ):
            for link in message.transforms:
                tracks[frame_name(link.child_frame_id)][frame_name(link.header.frame_id)].add(link)
        frames, links, root = ", ".join(sorted(tracks)), list[Trajectory | np.ndarray](), frame_name(frame)
        while parents := tracks.pop(root, None):
            if len(parents) > 1:
                raise InputError(f"{name} gives the frame {root} several parents: {', '.join(parents)}")
            parent, track = parents.popitem()
            links.insert(0, track.link(f"{name} from {parent} to {root}"))
            root = parent
        if not any(isinstance(link, Trajectory) for link in links):
            raise InputError(
                f"{name} never moves the frame {frame!r}; choose with --truth-frame from {frames}"
            )
        return root, links

    def _messages(self, topics: set[Topic]) -> Iterator[Any]:
        """A damaged one leaves a gap, which the result counts."""
        return (message for _, message in read_messages(self._files, topics) if message is not None)


def _is_static(topic: Topic) -> bool:
    return topic.type == TRANSFORMS and is_static(topic.name)
