"""Versioned files of plain named arrays: NumPy's .npz, with no pickle."""

import math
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


@contextmanager
def reading(path: str | Path, kind: str) -> Iterator[BinaryIO]:
    """Open a file. An InputError raised meanwhile gives the reason only, and gains the file's name here."""
    try:
        if not Path(path).is_file():  # opening a pipe would wait for ever
            raise InputError("it is not a file" if Path(path).exists() else "there is no such file")
        with Path(path).open("rb") as file:
            yield file
    except (InputError, OSError) as error:
        raise InputError(f"cannot read the {kind} {path}: {getattr(error, 'strerror', error)}") from error


def read_arrays(path: str | Path, kind: str, version: int, layout: Layout) -> dict[str, np.ndarray]:
    """Read the arrays that `layout` names, or raise an InputError that says what is wrong with the file."""
    with reading(path, kind) as file:
        return parse_arrays(file, kind, version, layout)


def parse_arrays(file: BinaryIO, kind: str, version: int, layout: Layout) -> dict[str, np.ndarray]:
    """As `read_arrays`, for a file opened by `reading`."""
    file_size = os.fstat(file.fileno()).st_size
    try:
        with zipfile.ZipFile(file) as archive:
            names = {"kind", "version", *layout} & {name.removesuffix(".npy") for name in archive.namelist()}
            arrays = {name: _read_member(archive, f"{name}.npy", file_size) for name in names}
    except Exception as error:  # zipfile and NumPy raise a dozen unrelated types for damaged bytes
        raise InputError(f"it is damaged, cut short or not a {kind} file") from error
    if str(arrays.get("kind")) != kind:
        raise InputError(f"it holds no {kind}")
    if str(arrays.get("version")) != str(version):
        raise InputError(f"it is not of format version {version}, which this release reads")
    for name, (dtype, dimensions) in layout.items():
        if name not in arrays or arrays[name].dtype != dtype or arrays[name].ndim != dimensions:
            raise InputError(f"its array {name} is missing or of the wrong type")
    return {name: arrays[name] for name in layout}


def _read_member(archive: zipfile.ZipFile, name: str, file_size: int) -> np.ndarray:
    with archive.open(name) as member:
        np.lib.format.read_magic(member)
        shape, _, dtype = np.lib.format.read_array_header_1_0(member)
        size = math.prod(shape) * dtype.itemsize
        # Before allocating. Reading to the member's very end also makes zipfile check its sum.
        if size > file_size or member.tell() + size != archive.getinfo(name).file_size or not dtype.itemsize:
            raise ValueError("the array's header does not fit its data")
        member.seek(0)
        return np.asarray(np.lib.format.read_array(member, allow_pickle=False), order="C")
