"""A folder that holds a folder of images for each label."""

from collections.abc import Callable
from pathlib import Path

import numpy as np

from dbow_loop.errors import FrameError, InputError
from dbow_loop.images import decode_on_white, read_image_bytes
from dbow_loop.labels.classifiers import MAX_EXAMPLES
from dbow_loop.labels.model import check_labels
from dbow_loop.replay.folder import image_files


def read_labelled(
    folder: Path, prepare: Callable[[np.ndarray], np.ndarray], warn: Callable[[str], object]
) -> tuple[list[np.ndarray], list[str]]:
    """Return each image, as `prepare` reduces it, and each one's label. Unusable ones are skipped."""
    images: list[np.ndarray] = []
    labels: list[str] = []
    for label, paths in _files_by_label(folder).items():
        faults = []
        for path in paths:
            try:
                images.append(prepare(decode_on_white(read_image_bytes(path))))
                labels.append(label)
            except FrameError as error:
                faults.append(f"{path}: {error}")
        if len(faults) == len(paths):
            raise InputError(f"no image of the label {label} can be used; {faults[0]}")
        if faults:
            warn(f"images of {label} skipped: {len(faults)}. The first was {faults[0]}")
    if strays := image_files(folder):
        warn(f"images in no label's folder skipped: {len(strays)}. The first was {strays[0]}")
    return images, labels


def _files_by_label(folder: Path) -> dict[str, list[Path]]:
    if not folder.is_dir():
        raise InputError(f"{folder} is not a folder")
    files = {inner.name: _images_below(inner) for inner in _subfolders(folder)}
    check_labels(list(files))
    if len(files) < 2:
        raise InputError(
            f"{folder} needs a folder of images for each of 2 or more labels; it has {len(files)}"
        )
    for label, paths in files.items():
        if not paths:
            raise InputError(f"{folder / label} has no images; add some, or remove the folder")
    if (total := sum(map(len, files.values()))) > MAX_EXAMPLES:
        raise InputError(f"{folder} has {total:,} images, over the limit of {MAX_EXAMPLES:,}")
    return files


def _images_below(folder: Path) -> list[Path]:
    deeper = (inner for inner in _subfolders(folder) if not inner.is_symlink())  # a link may lead in a circle
    return image_files(folder) + [path for inner in deeper for path in _images_below(inner)]


def _subfolders(folder: Path) -> list[Path]:
    return sorted(
        path for path in folder.iterdir() if path.is_dir() and not path.name.startswith((".", "__MACOSX"))
    )
