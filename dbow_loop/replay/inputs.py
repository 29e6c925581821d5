"""Tell what kind of input a path is, and open it."""

from pathlib import Path

from dbow_loop.errors import InputError
from dbow_loop.replay.bag import Bag, bag_files
from dbow_loop.replay.data_sets import open_data_set
from dbow_loop.replay.folder import open_image_folder
from dbow_loop.replay.recording import Recording
from dbow_loop.replay.video import VIDEO_SUFFIXES, Video

MIN_RATE, MAX_RATE = 0.001, 10_000


def open_input(path: str | Path, topic: str | None = None, rate: float | None = None) -> Recording:
    """Open a bag, a video, a data set or a folder of images, or raise InputError.

    `topic` picks a bag's image topic or a data set's camera. `rate`, in frames a second, replaces the
    input's own stamps; images that have none come one a second.
    """
    if rate is not None and not MIN_RATE <= rate <= MAX_RATE:
        raise InputError(f"the rate must be from {MIN_RATE} to {MAX_RATE} frames a second, not {rate}")
    recording = _recognise(Path(path), topic)
    recording.rate = rate
    return recording


def _recognise(path: Path, topic: str | None) -> Recording:
    if not path.exists():
        raise InputError(f"{path} does not exist")
    if path.is_dir() and (data_set := open_data_set(path, topic)) is not None:
        return data_set
    folder = open_image_folder(path) if path.is_dir() else None
    files = bag_files(path)
    # A picture saved beside a bag does not make its folder an image folder, nor the other way round.
    if files and (folder is None or topic or len(folder) == 1 or (path / "metadata.yaml").exists()):
        return Bag(path, files, topic)
    if files:
        raise InputError(f"{path} holds both images and the bag {files[0].name}; name the bag or move it")
    if folder is None and (path.is_dir() or path.suffix.lower() not in VIDEO_SUFFIXES):
        raise InputError(
            f"{path} is not a bag, a video, a KITTI, TUM or EuRoC sequence, or a folder with images "
            "in it or in images/"
        )
    if topic:
        raise InputError(f"{path} has no topics or cameras to choose {topic} from")
    return Video(path) if folder is None else folder
