"""One image topic of a ROS 1 or ROS 2 bag as frames."""

import re
from collections import Counter
from collections.abc import Iterator
from importlib.util import find_spec
from pathlib import Path
from typing import Any, NoReturn

import yaml

from dbow_loop.errors import FrameError, InputError
from dbow_loop.replay.bag_file import BagFile
from dbow_loop.replay.folder import visible_files
from dbow_loop.replay.recording import SECOND_NS, CompressedImage, RawImage, Record, Recording, StoredImage
from dbow_loop.replay.salvage import Topic

_RAW, _COMPRESSED = "sensor_msgs/msg/Image", "sensor_msgs/msg/CompressedImage"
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

    def __init__(self, path: Path, files: list[Path], topic: str | None) -> None:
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
        self._topic = _image_topic(path, counts, topic)
        self._count = counts[self._topic]
        self.description = f"bag{f' in {len(files)} parts' if len(files) > 1 else ''}, {self._topic.name}"
        self.compressed = self._topic.type == _COMPRESSED

    def __len__(self) -> int:
        return self._count

    def _read(self) -> Iterator[Record]:
        index, stamp_ns, camera = 0, 0, ""
        for file in self._files:
            for _, data in file.messages({self._topic}):
                name = f"message {index}"
                index += 1
                try:
                    message = file.deserialize(data, self._topic.type)
                except FrameError:
                    stamp_ns += 1  # its own is lost, and any other guess could pass for a jump in time
                    yield Record(name, stamp_ns, camera, _damaged)
                    continue
                header = message.header
                stamp_ns, camera = header.stamp.sec * SECOND_NS + header.stamp.nanosec, header.frame_id
                yield _record(name, stamp_ns, camera, self._image(message))

    def _image(self, message: Any) -> StoredImage:
        if self.compressed:
            return CompressedImage(message.data, message.format)
        return RawImage(
            message.data,
            message.width,
            message.height,
            message.step,
            message.encoding,
            bool(message.is_bigendian),
        )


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


def _image_topic(path: Path, counts: Counter[Topic], wanted: str | None) -> Topic:
    images = [topic for topic in counts if topic.type in (_RAW, _COMPRESSED)]
    chosen = [topic for topic in images if wanted is None or topic.name.strip("/") == wanted.strip("/")]
    if len(chosen) == 1:
        return chosen[0]
    if not images:
        problem = "has no images; its topics are" if counts else "has no messages"
    elif chosen:
        problem = "has several image topics; choose one with --topic:"
    else:
        problem = f"has no images on {wanted}; choose one with --topic:"
    listing = ", ".join(
        f"{topic.name} ({counts[topic]} {topic.type.rpartition('/')[2]})"
        for topic in sorted(images or counts)
    )
    raise InputError(f"{path} {problem} {listing}".rstrip())


def _record(name: str, stamp_ns: int, camera: str, image: StoredImage) -> Record:
    return Record(name, stamp_ns, camera, lambda: image)


def _damaged() -> NoReturn:
    raise FrameError("the message is damaged")
