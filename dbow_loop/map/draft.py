"""A new map file that has no name until it is whole, so that not even SIGKILL leaves a part of it behind."""

import os
import shutil
import sqlite3
from pathlib import Path
from tempfile import NamedTemporaryFile

from dbow_loop.errors import InputError
from dbow_loop.map.write_ahead_log import connect
from dbow_loop.support.array_file import replacing

_WAL_MODE = 18, b"\2\2"  # where the header has it, and how


class Draft:
    """On the target's disk, as the temporary folder may be too small for a map."""

    def __init__(self, target: Path) -> None:
        if os.path.lexists(target):
            raise InputError(f"{target} exists, and the new map must be a new file")
        if not target.parent.is_dir():
            raise InputError(f"cannot write {target}: there is no folder {target.parent}")
        self._target = target
        with NamedTemporaryFile(dir=target.parent) as named:  # SQLite opens by name only
            self.connection: sqlite3.Connection = connect(Path(named.name).resolve().as_uri())
            self._file = Path(named.name).open("r+b")  # noqa: SIM115

    def publish(self) -> None:
        """By a copy, since a file that has lost its name cannot get another."""
        offset, mode = _WAL_MODE
        os.pwrite(self._file.fileno(), mode, offset)
        try:
            unnamed = os.open(self._target.parent, os.O_TMPFILE | os.O_WRONLY, 0o666)
        except OSError:  # FAT and network disks have no such files
            with replacing(self._target) as copy:
                shutil.copyfileobj(self._file, copy)
            return
        with os.fdopen(unnamed, "wb") as copy:
            shutil.copyfileobj(self._file, copy)
            copy.flush()
            os.fsync(unnamed)
            # Python follows the link only if it is given a descriptor, which an absolute path then ignores.
            os.link(f"/proc/self/fd/{unnamed}", self._target, src_dir_fd=unnamed)
            os.fsync(unnamed)

    def close(self) -> None:
        self._file.close()
