"""The folder layouts of KITTI odometry, TUM RGB-D and EuRoC. Their ground truth is never opened."""

import re
from itertools import pairwise
from pathlib import Path

from dbow_loop.errors import InputError
from dbow_loop.replay.folder import IMAGE_SUFFIXES, ImageFiles, image_files, without_strays
from dbow_loop.replay.recording import SECOND_NS
from dbow_loop.replay.stamps import Row, read_stamped_rows

_IMAGE_NAME = re.compile(rf"(?i)([^,;\0]+?({'|'.join(map(re.escape, IMAGE_SUFFIXES))}))([\"'\s,;]|$)")


def open_data_set(path: Path, camera: str | None) -> ImageFiles | None:
    """Open a sequence's first camera, or the one named; None if the folder has no known layout."""
    if folders := [folder for folder in sorted(path.glob("image_[0-3]")) if folder.is_dir()]:
        return _kitti(path / "times.txt", _choose(folders, camera))
    if (path / "rgb.txt").is_file():
        folder = _choose([path / "rgb"], camera)
        return _listed("TUM RGB-D", path / "rgb.txt", SECOND_NS, path, folder.name)
    for pattern in ("mav0/cam*/data.csv", "cam*/data.csv", "data.csv"):
        tables = sorted(path.absolute().glob(pattern))
        if folders := [table.parent for table in tables if (table.parent / "data").is_dir()]:
            folder = _choose(folders, camera)
            return _listed("EuRoC", folder / "data.csv", 1, folder / "data", folder.name)
    return None


def _choose(folders: list[Path], camera: str | None) -> Path:
    for folder in folders:
        if camera in (None, folder.name):
            return folder
    raise InputError(f"there is no camera {camera}; choose from {', '.join(path.name for path in folders)}")


def _kitti(table: Path, folder: Path) -> ImageFiles:
    if not table.is_file():
        raise InputError(f"{table} is missing; to do without stamps, name the folder {folder}")
    rows = read_stamped_rows(table, SECOND_NS)
    for row in rows:
        if row.rest:
            raise InputError(f"{table}, line {row.line}: expected one number, with a decimal point")
    _check_rising(table, rows)
    files = without_strays(image_files(folder))
    # A number in a name is the image's row, so a missing image does not shift the stamps of the others.
    numbers = [int(path.stem) for path in files if path.stem.isdecimal()]
    if len(files) == len(rows):
        numbers = list(range(len(rows)))
    elif not files or len(set(numbers)) < len(files) or max(numbers) >= len(rows):
        raise InputError(f"{table} has {len(rows)} stamps, but {folder} has {len(files)} images")
    stamped = [(rows[number].stamp_ns, path) for number, path in zip(numbers, files, strict=True)]
    recording = ImageFiles(f"KITTI, {folder.name}", stamped, folder.name)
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
