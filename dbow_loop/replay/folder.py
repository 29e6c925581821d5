"""Image files as frames."""

import re
from collections import Counter
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from decimal import Decimal
from functools import partial
from itertools import pairwise
from pathlib import Path
from typing import Any

import numpy as np

from dbow_loop.errors import InputError
from dbow_loop.images import decode_compressed, read_image_bytes
from dbow_loop.inputs.messages import CompressedImage
from dbow_loop.inputs.stamped import Stamped
from dbow_loop.replay.recording import DEFAULT_CAMERA, SECOND_NS, Record, Recording
from dbow_loop.replay.stamps import epoch_unit_ns

IMAGE_SUFFIXES = {".jpg", ".jpeg", ".png", ".bmp", ".pgm", ".ppm", ".pnm", ".tif", ".tiff", ".webp"}

_NUMBERED_SHARE = 0.8  # with this many names of one pattern, a name without a number is a stray
_STAMP_DECIMALS = 3  # fewer could as well be a numbering such as 1.9, 1.10


class _ImageFile(CompressedImage):
    """Unlike a message, a photograph is turned as its EXIF says."""

    def decode(self) -> np.ndarray:
        return decode_compressed(self.data)


class ImageFiles(Recording):
    """A list of stamped image files."""

    def __init__(self, description: str, files: Sequence[tuple[int, Path]], camera: str) -> None:
        super().__init__()
        self.description = description
        self.files = files
        self._camera = camera
        self.constants: dict[str, Any] = {}  # fields that all frames share, such as the calibration
        self.streams: dict[str, tuple[Stamped[Any], int]] = {}  # fields found by stamp, within a tolerance

    @contextmanager
    def optional(self, what: str) -> Iterator[None]:
        """A fault in a file that only poses need costs those, not the loops."""
        try:
            yield
        except (InputError, OSError) as error:
            self.warn(f"{what} is not used: {error}")

    def __len__(self) -> int:
        return len(self.files)

    def _read(self) -> Iterator[Record]:
        for stamp_ns, path in self.files:
            auxiliaries = dict(self.constants)
            for name, (stream, tolerance_ns) in self.streams.items():
                if found := stream.nearest(stamp_ns, tolerance_ns):
                    auxiliaries[name] = found[1]
            yield Record(path.name, stamp_ns, self._camera, partial(_load, path), auxiliaries)


def open_image_folder(path: Path) -> ImageFiles | None:
    """Open the images in a folder or in its images/, whichever has more; None if there are none."""
    found = max(image_files(path / "images"), image_files(path), key=len)
    if not found:
        return None
    files = without_strays(found)
    _check_one_stream(files)
    named = _stamps_in_names(files)
    description = "images stamped by their names" if named else "images without stamps"
    stamps = named or [index * SECOND_NS for index in range(len(files))]
    recording = ImageFiles(description, sorted(zip(stamps, files, strict=True)), DEFAULT_CAMERA)
    recording.has_stamps = bool(named)
    if strays := sorted(set(found) - set(files)):
        recording.warn(f"left out {len(strays)} images without a number, such as {strays[0].name}")
    return recording


def visible_files(folder: Path) -> list[Path]:
    """List a folder as people count, 2 before 10, without hidden files such as macOS's ._1.jpg."""

    def natural(path: Path) -> tuple[list[int | str], str]:
        parts = re.split(r"(\d+)", path.stem.casefold())
        return [int(part) if index % 2 else part for index, part in enumerate(parts)], path.name

    entries = folder.iterdir() if folder.is_dir() else ()
    return sorted((path for path in entries if path.name[0] != "." and not path.is_dir()), key=natural)


def image_files(folder: Path) -> list[Path]:
    return [path for path in visible_files(folder) if path.suffix.lower() in IMAGE_SUFFIXES]


def without_strays(files: list[Path]) -> list[Path]:
    """Drop the likes of mask.png from a numbered sequence."""
    patterns = Counter(re.sub(r"[\d.]*\d", "0", path.stem) for path in files)
    if max(patterns.values(), default=0) < max(2, _NUMBERED_SHARE * len(files)):
        return files
    return [path for path in files if re.search(r"\d", path.stem)] or files


def _check_one_stream(files: list[Path]) -> None:
    """Refuse the likes of 1_left.png, 1_right.png, 2_left.png, which would alternate as one camera."""
    moments = {path: re.sub(r"(?<=\d)\D+$", "", path.stem) for path in files}
    twins = [(first, second) for first, second in pairwise(files) if moments[first] == moments[second]]
    if len(twins) > max(1, len(files) // 3):
        first, second = twins[0]
        raise InputError(
            f"{first.parent} has several images for each number, such as {first.name} and {second.name}; "
            "give each kind a folder of its own"
        )


def _stamps_in_names(files: list[Path]) -> list[int] | None:
    """Read names such as 1305031102.175304 or left_1403715273262142976; None unless all are stamps."""
    matches = [match for path in files if (match := re.fullmatch(r"(\D*)(\d+(?:\.(\d+))?)(\D*)", path.stem))]
    if len(matches) < len(files) or len({(match[1], match[4]) for match in matches}) > 1:
        return None
    numbers = [Decimal(match[2]) for match in matches]
    unit_ns = epoch_unit_ns(numbers)
    if unit_ns is None and any(len(match[3] or "") >= _STAMP_DECIMALS for match in matches):
        unit_ns = SECOND_NS
    if unit_ns is None or len(set(numbers)) < len(numbers):
        return None
    return [round(number * unit_ns) for number in numbers]


def _load(path: Path) -> CompressedImage:
    return _ImageFile(read_image_bytes(path), path.suffix[1:].lower().replace("jpg", "jpeg"))
