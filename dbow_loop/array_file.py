"""Versioned files of plain named arrays: NumPy's .npz, with no pickle."""

import os
import uuid
import zipfile
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import Any, BinaryIO

import numpy as np

from dbow_loop.errors import InputError

Layout = Mapping[str, tuple[Any, int]]  # name -> (dtype, number of dimensions)


@contextmanager
def replacing(path: str | Path) -> Iterator[BinaryIO]:
    """Open a file that takes the place of `path` only once it is written whole."""
    target = Path(path).resolve()
    partial = target.parent / f".{uuid.uuid4().hex}.partial"
    try:
        try:
            with partial.open("xb") as file:
                yield file
                file.flush()
                os.fsync(file.fileno())
            partial.replace(target)
        finally:
            partial.unlink(missing_ok=True)
    except OSError as error:
        raise InputError(f"cannot write {path}: {error.strerror}") from error


def write_arrays(path: str | Path, kind: str, version: int, arrays: Mapping[str, Any]) -> None:
    """Write `arrays` atomically. The same arrays give the same bytes."""
    with replacing(path) as file, zipfile.ZipFile(file, "w") as archive:
        for name, array in {"kind": kind, "version": version, **arrays}.items():
            with archive.open(zipfile.ZipInfo(f"{name}.npy"), "w", force_zip64=True) as member:
                np.lib.format.write_array(member, np.asarray(array, order="C"), allow_pickle=False)


def read_arrays(path: str | Path, kind: str, version: int, layout: Layout) -> dict[str, np.ndarray]:
    """Read the arrays that `layout` names, or raise an InputError that says what is wrong with the file."""
    try:
        with np.load(path, allow_pickle=False) as archive:
            found_kind, found_version = str(archive["kind"]), int(archive["version"])
            arrays = {name: archive[name] for name in layout if name in archive}
    except OSError as error:
        raise InputError(f"cannot read {path}: {error.strerror}") from error
    except (ValueError, KeyError, TypeError, EOFError, zipfile.BadZipFile) as error:
        raise InputError(f"{path} is damaged or is not a {kind} file") from error
    if found_kind != kind:
        raise InputError(f"{path} is not a {kind} file")
    if found_version != version:
        raise InputError(f"{path} has format version {found_version}, but this release reads {version}")
    for name, (dtype, dimensions) in layout.items():
        if name not in arrays or arrays[name].dtype != dtype or arrays[name].ndim != dimensions:
            raise InputError(f"{path} is damaged: its array {name} is missing or of the wrong type")
    return arrays
