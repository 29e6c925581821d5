"""Tell what kind of input a path is, and open it."""

from collections.abc import Sequence
from pathlib import Path

import numpy as np

from dbow_loop.config import Config
from dbow_loop.errors import InputError
from dbow_loop.features.calibration_file import read_calibration
from dbow_loop.inputs.poses import PoseHistory, Sample
from dbow_loop.inputs.topics import Auxiliary, Timing
from dbow_loop.replay.bag import Bag, bag_files
from dbow_loop.replay.bag_topics import NONE, OPTIONS, Named
from dbow_loop.replay.data_sets import open_data_set
from dbow_loop.replay.folder import ImageFiles, open_image_folder
from dbow_loop.replay.recording import Recording
from dbow_loop.replay.trajectory import read_trajectory
from dbow_loop.replay.video import VIDEO_SUFFIXES, Video

MIN_RATE, MAX_RATE = 0.001, 10_000


def open_input(
    path: str | Path,
    topic: str | Sequence[str] | None = None,
    rate: float | None = None,
    config: Config | None = None,
    named: Named | None = None,
) -> Recording:
    """Open a bag, a video, a data set or a folder of images, or raise InputError.

    `topic` picks a bag's camera topics or a data set's camera. `rate`, in frames a second, replaces the
    input's own stamps; images that have none come one a second. `named` picks a bag's auxiliary topics in
    place of the usual ones. Its odometry may also be a trajectory file, for any input.
    """
    if rate is not None and not MIN_RATE <= rate <= MAX_RATE:
        raise InputError(f"the rate must be from {MIN_RATE} to {MAX_RATE} frames a second, not {rate}")
    path, config, named = Path(path), config or Config(), dict(named or {})
    odometry = [Path(name) for name in named.get(Auxiliary.ODOMETRY, ()) if name != NONE]
    from_file = len(odometry) == 1 and odometry[0].is_file()
    if from_file:
        named[Auxiliary.ODOMETRY] = [NONE]
    recording = _recognise(path, [topic] if isinstance(topic, str) else list(topic or ()), config, named)
    recording.rate = rate
    if not isinstance(recording, Bag):
        _check_no_topics(path, named)
    if isinstance(recording, ImageFiles):
        _add_folder_sensors(recording, path, config, named)
    if from_file:
        _add_odometry(recording, odometry[0], config)
    return recording


def _check_no_topics(path: Path, named: Named) -> None:
    for auxiliary, names in named.items():
        for name in set(names) - {NONE}:
            if auxiliary is Auxiliary.ODOMETRY:
                raise InputError(f"--odometry needs one trajectory file, and {name} is none")
            raise InputError(f"{path} has no topics to choose {OPTIONS[auxiliary]} {name} from")


def _add_folder_sensors(recording: ImageFiles, path: Path, config: Config, named: Named) -> None:
    if "calibration" not in recording.constants and (path / "camera.yaml").exists():
        with recording.optional("the calibration"):
            recording.constants["calibration"] = read_calibration(path / "camera.yaml", config.rectified())
    for auxiliary, field in ((Auxiliary.DEPTH, "depth"), (Auxiliary.RIGHT, "right")):
        if named.get(auxiliary):
            recording.streams.pop(field, None)
    if named.get(Auxiliary.CAMERA_INFO):
        recording.constants.clear()
    used = [*(["calibration"] if recording.constants.get("calibration") else []), *recording.streams]
    recording.auxiliaries = [name.replace("right", "stereo") for name in used]


def _add_odometry(recording: Recording, path: Path, config: Config) -> None:
    trajectory = read_trajectory(path)
    if trajectory.stamps_ns is not None:
        rows = dict.fromkeys(trajectory.lost_ns) | dict(
            zip(trajectory.stamps_ns.tolist(), trajectory.poses, strict=True)
        )
        poses, tolerance = PoseHistory(len(rows)), Timing.of(config).tolerance
        for stamp_ns in sorted(rows):
            poses.add_pose(stamp_ns, rows[stamp_ns])
        recording.odometry = lambda _, stamp_ns: poses.at(stamp_ns, tolerance)
    elif len(trajectory.poses) == len(recording):
        known = {i: Sample(pose) for i, pose in enumerate(trajectory.poses) if np.isfinite(pose).all()}
        recording.odometry = lambda index, _: known.get(index)
    else:
        raise InputError(
            f"{path} has {len(trajectory.poses)} poses without stamps for {len(recording)} frames"
        )
    recording.auxiliaries = [*recording.auxiliaries, f"odometry {path}"]


def _recognise(path: Path, topics: list[str], config: Config, named: Named) -> Recording:
    topic = topics[0] if topics else None
    if not path.exists():
        raise InputError(f"{path} does not exist")
    if path.is_dir() and (data_set := open_data_set(path, topic, config)) is not None:
        if len(topics) > 1:
            raise InputError(f"{path} is read one camera at a time; its other camera gives stereo by itself")
        return data_set
    folder = open_image_folder(path) if path.is_dir() else None
    files = bag_files(path)
    # A picture saved beside a bag does not make its folder an image folder, nor the other way round.
    if files and (folder is None or topic or len(folder) == 1 or (path / "metadata.yaml").exists()):
        return Bag(path, files, topics, config, named)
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
