"""The camera topics of a ROS 1 or ROS 2 bag as frames, each with its auxiliary inputs."""

import re
from collections import Counter
from collections.abc import Iterator
from importlib.util import find_spec
from itertools import islice
from pathlib import Path

import yaml

from dbow_loop.config import Config
from dbow_loop.errors import InputError
from dbow_loop.inputs.topics import INFOS, Auxiliary
from dbow_loop.inputs.transforms import is_static
from dbow_loop.replay.bag_file import BagFile, read_messages
from dbow_loop.replay.bag_synchronizer import BagSynchronizer
from dbow_loop.replay.bag_topics import BagTopics, Named
from dbow_loop.replay.folder import visible_files
from dbow_loop.replay.recording import Record, Recording
from dbow_loop.replay.salvage import Topic

_TF_OPENING = 500  # messages, within which the odometry shows
_MAX_METADATA_BYTES, _MAX_METADATA_DEPTH = 2**21, 16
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
        self._path, self._counts, self._config = path, counts, config
        self._wanted, self._named = topics, named
        self._file_warnings = list(self.warnings)
        self._choose_topics()
        names = ", ".join(camera.frames.name for camera in self._cameras)
        self.description = f"bag{f' in {len(files)} parts' if len(files) > 1 else ''}, {names}"

    def __len__(self) -> int:
        return sum(self._counts[camera.frames] for camera in self._cameras)

    def withhold(self, truth: str) -> None:
        """Keep a topic of true poses from the frames, unless the user has named it as an input too."""
        if self.odometry is None:  # else a trajectory file has replaced all of the bag's
            self.warnings = list(self._file_warnings)
            self._choose_topics(truth)

    def _choose_topics(self, truth: str = "") -> None:
        self._cameras = BagTopics(self._path, self._counts, self.warn, truth).choose(
            self._wanted, self._named
        )
        used = [topic.name for camera in self._cameras for topic in camera.auxiliaries.values()]
        if self._has_tf_odometry():
            used.append(f"odometry from TF ({self._config.odom_frame} to {self._config.base_frame})")
        self.auxiliaries = list(dict.fromkeys(used))

    def _read(self) -> Iterator[Record]:
        synchronizer = BagSynchronizer(self._cameras, self._config, self.warn)
        topics = {t for c in self._cameras for t in (c.frames, *c.auxiliaries.values(), *c.transforms)}
        static = {topic for topic in topics if is_static(topic.name)}
        # What is latched is read first, because a recorder may have got it long after the first images.
        latched = {
            topic
            for camera in self._cameras
            for kind, topic in camera.auxiliaries.items()
            if kind in INFOS and 2 * self._counts[topic] <= self._counts[camera.frames]
        }
        for topic, message in read_messages(self._files, static | latched):
            if message is not None and (topic in static or topic in latched):
                synchronizer.add(topic, message)
                latched.discard(topic)
        for topic, message in read_messages(self._files, topics - static):
            synchronizer.add(topic, message)
            yield from synchronizer.ready()
        yield from synchronizer.flush()

    def _has_tf_odometry(self) -> bool:
        cameras = [c for c in self._cameras if c.tf_odometry and Auxiliary.ODOMETRY not in c.auxiliaries]
        synchronizer = BagSynchronizer(cameras[:1], self._config, self.warn)
        topics = {topic for camera in cameras[:1] for topic in camera.transforms}
        if all(is_static(topic.name) for topic in topics):
            return False
        for topic, message in islice(read_messages(self._files, topics), _TF_OPENING):
            synchronizer.add(topic, message)
            if synchronizer.has_tf_odometry(cameras[0]):
                return True
        return False


def _missing_files(metadata: Path, files: list[Path]) -> list[str]:
    """Return the parts that metadata.yaml lists and the folder lacks. A crash may have left it unusable."""
    try:
        names = list(dict.fromkeys(_listed_files(metadata)))
    except (OSError, yaml.YAMLError):
        return []
    if len(names) <= len(files):  # renamed or unpacked since, perhaps, but all there
        return []
    present = {file.name for file in files}
    return [name for name in names if name not in present]


def _listed_files(metadata: Path) -> Iterator[str]:
    """From YAML's events: loading would expand aliases, and a few lines of them can stand for gigabytes."""
    with metadata.open("rb") as file:
        content = file.read(_MAX_METADATA_BYTES)
    depth, is_listing = 0, False
    for event in yaml.parse(content, yaml.CBaseLoader):
        depth += isinstance(event, yaml.CollectionStartEvent) - isinstance(event, yaml.CollectionEndEvent)
        if depth > _MAX_METADATA_DEPTH or (is_listing and isinstance(event, yaml.CollectionEndEvent)):
            return
        if isinstance(event, yaml.ScalarEvent):
            if is_listing and _BAG_NAME.fullmatch(event.value):
                yield Path(event.value).name
            is_listing = is_listing or event.value == "relative_file_paths"
