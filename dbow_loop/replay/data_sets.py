"""The folder layouts of KITTI (odometry and raw), TUM RGB-D and EuRoC. Their ground truth is never opened."""

import re
from collections.abc import Callable
from functools import partial
from itertools import pairwise
from pathlib import Path

from dbow_loop.config import Config
from dbow_loop.errors import InputError
from dbow_loop.features.calibration import Calibration
from dbow_loop.features.calibration_file import read_calibration
from dbow_loop.images import read_image
from dbow_loop.inputs.optics import STEREO_SHARE
from dbow_loop.inputs.stamped import Stamped
from dbow_loop.replay.data_set_sensors import kitti_calibration, read_tum_depth
from dbow_loop.replay.folder import IMAGE_SUFFIXES, ImageFiles, image_files, without_strays
from dbow_loop.replay.recording import SECOND_NS
from dbow_loop.replay.stamps import Row, read_dated_rows, read_stamped_rows
from dbow_loop.support import rigid

_IMAGE_NAME = re.compile(rf"(?i)([^,;\0]+?({'|'.join(map(re.escape, IMAGE_SUFFIXES))}))([\"'\s,;]|$)")


def open_data_set(path: Path, camera: str | None, config: Config) -> ImageFiles | None:
    """Open a sequence's first camera, or the one named; None if the folder has no known layout."""
    if folders := [folder for folder in sorted(path.glob("image_[0-3]")) if folder.is_dir()]:
        return _kitti_with_sensors(_choose(folders, camera), config)
    for pattern in ("image_0[0-3]/timestamps.txt", "timestamps.txt"):
        tables = sorted(path.resolve().glob(pattern))
        if folders := [table.parent for table in tables if image_files(table.parent / "data")]:
            return _kitti_raw_with_sensors(_choose(folders, camera), config)
    if (path / "rgb.txt").is_file():
        folder = _choose([path / "rgb"], camera)
        return _tum_with_sensors(folder, config)
    for pattern in ("mav0/cam*/data.csv", "cam*/data.csv", "data.csv"):
        tables = sorted(path.absolute().glob(pattern))
        if folders := [table.parent for table in tables if (table.parent / "data").is_dir()]:
            return _euroc_with_sensors(_choose(folders, camera), config)
    return None


def _kitti_with_sensors(folder: Path, config: Config) -> ImageFiles:
    times, table = folder.with_name("times.txt"), folder.with_name("calib.txt")
    if not times.is_file():
        raise InputError(f"{times} is missing; to do without stamps, name the folder {folder}")
    rows = read_stamped_rows(times, SECOND_NS)
    for row in rows:
        if row.rest:
            raise InputError(f"{times}, line {row.line}: expected one number, with a decimal point")
    open_camera = partial(_kitti, "KITTI", times, rows, "")
    recording = open_camera(folder)
    if table.exists():
        _add_kitti_sensors(recording, folder, open_camera, partial(kitti_calibration, table), config)
    return recording


def _kitti_raw_with_sensors(folder: Path, config: Config) -> ImageFiles:
    times, table = folder / "timestamps.txt", folder.parent.parent / "calib_cam_to_cam.txt"
    open_camera = partial(_kitti, "KITTI raw", times, read_dated_rows(times), "data")
    recording = open_camera(folder)
    # Only the drives named _sync are rectified, and number both cameras' images alike.
    if table.exists() and folder.match("*_sync/image_0[0-3]"):
        calibration = partial(kitti_calibration, table, key="P_rect_0")
        _add_kitti_sensors(recording, folder, open_camera, calibration, config)
    return recording


def _add_kitti_sensors(
    recording: ImageFiles,
    folder: Path,
    open_camera: Callable[[Path], ImageFiles],
    calibration: Callable[[int], Calibration | None],
    config: Config,
) -> None:
    number = int(folder.name[-1])
    twin = folder.with_name(f"{folder.name[:-1]}{number ^ 1}")
    with recording.optional("the calibration"):
        recording.constants["calibration"] = calibration(number)
    if recording.constants and twin.is_dir():
        with recording.optional(twin.name):
            _add_right(recording, open_camera(twin), calibration(number ^ 1), config)


def _tum_with_sensors(folder: Path, config: Config) -> ImageFiles:
    path = folder.parent
    recording = _listed("TUM RGB-D", path / "rgb.txt", SECOND_NS, path, folder.name)
    if (path / "depth.txt").exists():
        with recording.optional("depth"):
            files = _listed("", path / "depth.txt", SECOND_NS, path, "").files
            depths = Stamped.of((stamp_ns, partial(read_tum_depth, file)) for stamp_ns, file in files)
            recording.streams["depth"] = depths, round(config.sync_tolerance * SECOND_NS)
    return recording


def _euroc_with_sensors(folder: Path, config: Config) -> ImageFiles:
    recording = _euroc(folder)
    twin = folder.with_name({"cam0": "cam1", "cam1": "cam0"}.get(folder.name, folder.name))
    if (folder / "sensor.yaml").exists():
        with recording.optional("the calibration"):
            if calibration := read_calibration(folder / "sensor.yaml"):
                recording.constants["calibration"] = calibration
                recording.constants["mounting"] = rigid.from_values(calibration.placement)
    if recording.constants and twin != folder and (twin / "data.csv").exists():
        with recording.optional(twin.name):
            _add_right(recording, _euroc(twin), read_calibration(twin / "sensor.yaml"), config)
    return recording


def _euroc(folder: Path) -> ImageFiles:
    return _listed("EuRoC", folder / "data.csv", 1, folder / "data", folder.name)


def _add_right(left: ImageFiles, right: ImageFiles, calibration: Calibration | None, config: Config) -> None:
    images = Stamped.of((stamp_ns, partial(read_image, file)) for stamp_ns, file in right.files)
    left.streams["right"] = images, round(config.sync_tolerance * SECOND_NS / STEREO_SHARE)
    left.constants["right_calibration"] = calibration


def _choose(folders: list[Path], camera: str | None) -> Path:
    for folder in folders:
        if camera in (None, folder.name):
            return folder
    raise InputError(f"there is no camera {camera}; choose from {', '.join(path.name for path in folders)}")


def _kitti(layout: str, table: Path, rows: list[Row], inside: str, folder: Path) -> ImageFiles:
    _check_rising(table, rows)
    files = without_strays(image_files(folder / inside))
    # A number in a name is the image's row, so a missing image does not shift the stamps of the others.
    numbers = [int(path.stem) for path in files if path.stem.isdecimal()]
    if len(files) == len(rows):
        numbers = list(range(len(rows)))
    elif not files or len(set(numbers)) < len(files) or max(numbers) >= len(rows):
        raise InputError(f"{table} has {len(rows)} stamps, but {folder} has {len(files)} images")
    stamped = [(rows[number].stamp_ns, path) for number, path in zip(numbers, files, strict=True)]
    recording = ImageFiles(f"{layout}, {folder.name}", stamped, folder.name)
    if len(files) < len(rows):
        recording.warn(f"{folder} has images for only {len(files)} of the {len(rows)} stamps")
    return recording


def _listed(layout: str, table: Path, unit_ns: int, folder: Path, camera: str) -> ImageFiles:
    """Open a table of stamps and file names."""
    unique = {(row.stamp_ns, _file_name(table, row)): row for row in read_stamped_rows(table, unit_ns)}
    entries = sorted(unique)
    _check_rising(table, [unique[entry] for entry in entries])
    files = [(stamp_ns, folder / name) for stamp_ns, name in entries]
    if not any(path.is_file() for _, path in files):
        raise InputError(f"none of the images that {table} lists exists, such as {files[0][1]}")
    return ImageFiles(f"{layout}, {camera}", files, camera)


def _file_name(table: Path, row: Row) -> str:
    match = _IMAGE_NAME.match(row.rest.lstrip("\"' ,;"))
    # With a decimal comma, the stamp's fraction would pass for the start of the name.
    if not match or re.match(r"\d+[\"']?[\s,;]", match[1]):
        raise InputError(
            f"{table}, line {row.line}: expected a stamp (with no decimal comma) and an image's name"
        )
    return match[1].replace("\\", "/")


def _check_rising(table: Path, rows: list[Row]) -> None:
    for earlier, row in pairwise(rows):
        if row.stamp_ns <= earlier.stamp_ns:
            raise InputError(
                f"{table}, line {row.line}: the stamp is no later than that on line {earlier.line}; "
                "were the rows reordered, or rounded by a spreadsheet?"
            )
