"""The camera topics of a ROS 1 or ROS 2 bag as frames, each with its auxiliary inputs."""

import re
from collections import Counter
from collections.abc import Iterator
from functools import partial
from importlib.util import find_spec
from pathlib import Path
from typing import Any, NoReturn

import yaml

from dbow_loop.config import Config
from dbow_loop.errors import FrameError, InputError
from dbow_loop.inputs.messages import features_from, raw_fields, stamp_of
from dbow_loop.inputs.synchronizer import Auxiliary
from dbow_loop.inputs.transforms import StaticTransforms
from dbow_loop.replay.bag_file import BagFile
from dbow_loop.replay.bag_synchronizer import BagSynchronizer
from dbow_loop.replay.bag_topics import BagTopics, Named
from dbow_loop.replay.folder import visible_files
from dbow_loop.replay.recording import CompressedImage, RawImage, Record, Recording
from dbow_loop.replay.salvage import Topic

_TRANSFORMS = "tf2_msgs/msg/TFMessage"
_BAG_NAME = re.compile(r"(.*)\.(bag|bag\.active|db3|mcap)(\.zstd?)?", re.IGNORECASE)


def bag_files(path: Path) -> list[Path]:
    """Return the files of the bag at `path` in order, or none. A crash leaves no metadata.yaml to ask."""
    if path.name == "metadata.yaml":
        path = path.parent
    files = [
        file for file in (visible_files(path) if path.is_dir() else [path]) if _BAG_NAME.fullmatch(file.name)
    ]
    # A recorder that died while compressing leaves a file next to its unfinished .zstd.
    return [file for file in files if file.with_suffix("") not in files]


class Bag(Recording):
    """Frames come in the order of recording, with their headers' stamps and frame_id."""

    def __init__(
        self, path: Path, files: list[Path], topics: list[str], config: Config, named: Named
    ) -> None:
        super().__init__()
        if find_spec("rosbags") is None:
            raise InputError("reading a bag needs the Python package rosbags, which is not installed")
        if len({re.sub(r"\d+", "0", _BAG_NAME.sub(r"\1", file.name)) for file in files}) > 1:
            raise InputError(f"{path} holds several bags; name one: {', '.join(file.name for file in files)}")
        self._files = [BagFile(file, self.warn) for file in files]
        counts = sum((file.counts for file in self._files), Counter[Topic]())
        if not counts and self.warnings:
            raise InputError(self.warnings[0])
        if path not in files and (missing := _missing_files(files[0].with_name("metadata.yaml"), files)):
            self.warn(f"{path} lacks {', '.join(missing)}; using the other parts")
        self._cameras = BagTopics(path, counts).choose(topics, named)
        self._counts, self._config = counts, config
        names = ", ".join(camera.frames.name for camera in self._cameras)
        self.description = f"bag{f' in {len(files)} parts' if len(files) > 1 else ''}, {names}"
        self.auxiliaries = list(dict.fromkeys(t.name for c in self._cameras for t in c.auxiliaries.values()))

    def __len__(self) -> int:
        return sum(self._counts[camera.frames] for camera in self._cameras)

    def _read(self) -> Iterator[Record]:
        synchronizer = BagSynchronizer(self._cameras, self._config, self._static_transforms(), self.warn)
        cameras = {camera.frames for camera in self._cameras}
        auxiliaries = {topic for camera in self._cameras for topic in camera.auxiliaries.values()}
        last = dict.fromkeys(cameras, (0, ""))  # each camera's stamp and frame_id
        counts = Counter[Topic]()
        for topic, message in self._messages(cameras | auxiliaries):
            if topic in auxiliaries and message is not None:
                synchronizer.add_auxiliary(topic, message)
            if topic in cameras:
                name = f"message {counts[topic]}" + (f" of {topic.name}" if len(cameras) > 1 else "")
                counts[topic] += 1
                # A damaged message's stamp is lost, and any other guess could pass for a jump in time.
                guess = last[topic][0] + 1, last[topic][1]
                last[topic] = guess if message is None else (stamp_of(message), message.header.frame_id)
                synchronizer.add_record(topic, _record(name, *last[topic], message))
            yield from synchronizer.ready()
        yield from synchronizer.flush()

    def _messages(self, topics: set[Topic]) -> Iterator[tuple[Topic, Any]]:
        """A damaged message is None."""
        for file in self._files:
            for topic, data in file.messages(topics):
                try:
                    yield topic, file.deserialize(data, topic.type)
                except FrameError:
                    yield topic, None

    def _static_transforms(self) -> StaticTransforms:
        """Read first, because a recorder may have got them after the first images."""
        transforms = StaticTransforms()
        if any(
            camera.auxiliaries.keys() & {Auxiliary.ODOMETRY, Auxiliary.TRIGGER} for camera in self._cameras
        ):
            topics = {
                t for t in self._counts if t.type == _TRANSFORMS and t.name.split("/")[-1] == "tf_static"
            }
            for _, message in self._messages(topics):
                if message is not None:
                    transforms.add(message)
        return transforms


def _missing_files(metadata: Path, files: list[Path]) -> list[str]:
    """Return the parts that metadata.yaml lists and the folder lacks. A crash may have left it unusable."""
    try:
        listed = yaml.safe_load(metadata.read_bytes())["rosbag2_bagfile_information"]["relative_file_paths"]
        names = [Path(name).name for name in listed]
    except (OSError, yaml.YAMLError, LookupError, TypeError):
        return []
    if len(names) <= len(files):  # renamed or unpacked since, perhaps, but all there
        return []
    return [name for name in names if metadata.with_name(name) not in files]


def _record(name: str, stamp_ns: int, camera: str, message: Any) -> Record:
    if message is None:
        return Record(name, stamp_ns, camera, partial(_refuse, "the message is damaged"))
    if hasattr(message, "fields"):
        no_image = partial(_refuse, "the frame has features and no image")
        return Record(name, stamp_ns, camera, no_image, {"features": partial(features_from, message)})
    if hasattr(message, "format"):
        return Record(name, stamp_ns, camera, partial(CompressedImage, message.data, message.format))
    return Record(name, stamp_ns, camera, partial(RawImage, *raw_fields(message)))


def _refuse(reason: str) -> NoReturn:
    raise FrameError(reason)
