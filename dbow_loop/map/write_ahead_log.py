"""Binding a map file to its write-ahead log, which SQLite would replay into any file of the right name.

A mark in the file's header names a log by its salt, which SQLite draws at random for a new log and raises
by one each time it starts the log over. While a map is written, the file's own mark says that it is
incomplete, and the mark in the log says that it is whole. So whoever folds the log in, or copies the map
through SQLite, gets a file that says it is whole, and `cp` of the file alone gets one that says it is not.

The mark is the schema cookie. SQLite only compares that with its last value, and it lies in the first page,
which is folded in first. Offsets are those of https://sqlite.org/fileformat2.html.
"""

import os
import sqlite3
import zlib
from contextlib import ExitStack, suppress
from enum import Enum, auto
from pathlib import Path
from typing import NamedTuple

from dbow_loop.map.file_lock import FileLock
from dbow_loop.map.schema import APPLICATION_ID, PAGE_SIZE, SCHEMA

_COOKIE, _APPLICATION = 40, 68  # in the file
_SALT, _LOG_HEADER, _FRAME_HEADER, _FRAME_SALT = 16, 32, 24, 8  # in the log
_WHOLE, _INCOMPLETE, _DIGEST = 2 << 29, 3 << 29, (1 << 29) - 1
_FIRST = _WHOLE  # the first commit of every log of ours, whose salt is not known until then
_FRAMES = 1024  # the log is folded into the file at this length, 16 MB


class Log(Enum):
    """What lies beside a map file."""

    NONE = auto()
    OWN = auto()
    STALE = auto()  # of another file, or of this one at another time
    SPENT = auto()  # stale, and holds marks only, as after a crash while the map was being opened
    UNMARKED = auto()  # of release 0.1.0 or of another program; only its contents can tell


class Header(NamedTuple):
    mark: int

    @classmethod
    def of(cls, file: FileLock) -> "Header":
        return cls(_number(file.descriptor, _COOKIE))

    @property
    def incomplete(self) -> bool:
        return self.mark & ~_DIGEST == _INCOMPLETE

    def judge(self, log: Path) -> Log:
        if not (log.is_file() and log.stat().st_size):
            return Log.NONE
        with log.open("rb") as file:
            salt, first = (
                _number(file.fileno(), at) for at in (_SALT, _LOG_HEADER + _FRAME_HEADER + _COOKIE)
            )
        if self.mark in (_mark(_WHOLE, salt), _mark(_INCOMPLETE, salt), _mark(_INCOMPLETE, salt - 1)):
            return Log.OWN
        if first == _FIRST and log.stat().st_size <= _frame_offset(2):
            return Log.SPENT
        return Log.STALE if self.incomplete or first == _FIRST else Log.UNMARKED

    def stray_log(self, folder: Path) -> Path | None:
        """The file's own log, under whatever name `mv` or `set_aside` left it."""
        for log in sorted(folder.glob("*-wal*")):
            with suppress(OSError):
                if self.judge(log) is Log.OWN:
                    return log
        return None


def has_our_id(file: FileLock) -> bool:
    return _number(file.descriptor, _APPLICATION) == APPLICATION_ID


def log_of(path: Path) -> Path:
    return Path(f"{path}-wal")


def set_aside(path: Path) -> Path:
    """Keep a stale log out of SQLite's reach. The file that needs it may only have been moved."""
    kept = Path(f"{log_of(path)}.{os.urandom(4).hex()}")
    log_of(path).rename(kept)
    Path(f"{path}-shm").unlink(missing_ok=True)
    return kept


def connect(uri: str) -> sqlite3.Connection:
    connection = sqlite3.connect(uri, uri=True, isolation_level=None, check_same_thread=False)
    connection.execute("PRAGMA secure_delete = OFF")  # some builds would write zeros over each retired row
    return connection


class Writer:
    """The connection that writes a map file. It folds the log in itself, so that the marks stay true."""

    def __init__(self, path: Path, file: FileLock) -> None:
        self._file = file
        self._marks: dict[int, int] = {}  # the last of each kind
        self._own_mark = Header.of(file).mark
        with ExitStack() as held:
            self.connection = connect(f"{path.as_uri()}?mode=rw")
            # The last connection to close folds the log in, whatever became of the file, unless read-only.
            self._guard = connect(f"{path.as_uri()}?mode=ro")
            held.callback(self._guard.close)
            held.callback(self.connection.close)
            self.connection.executescript(
                "PRAGMA journal_mode = WAL; PRAGMA wal_autocheckpoint = 0;"
                f"PRAGMA journal_size_limit = {2 * _FRAMES * PAGE_SIZE};"
            )
            for connection in (self.connection, self._guard):  # opens the log
                ((version,),) = connection.execute("PRAGMA user_version").fetchall()
            self._log = held.enter_context(log_of(path).open("rb")).fileno()
            if not version:
                self.connection.executescript(SCHEMA)
            if not Header.of(file).incomplete:
                self._checkpoint()  # an unmarked log must not get a mark while the file needs it
            self._fold()
            self._held = held.pop_all()

    def prepare(self) -> None:
        """Call before each commit. Raises OSError if the commit would not last, or would harm another map."""
        if self._overwritten() or not os.fstat(self._file.descriptor).st_nlink:
            raise OSError("it was replaced or deleted while in use")
        if not os.fstat(self._log).st_nlink:
            raise OSError("its log was deleted while in use")
        full = _number(self._log, _frame_offset(_FRAMES) + _FRAME_SALT) == _number(self._log, _SALT)
        if full or not Header.of(self._file).incomplete:  # another program may have folded the log in
            self._fold()

    def close(self) -> None:
        """Leave the file whole and alone, if the disk and the readers allow. Otherwise its log stays."""
        with suppress(sqlite3.Error):
            if not self._overwritten() and self._fold() and self._checkpoint():
                self._guard.close()
        self._held.close()

    def _overwritten(self) -> bool:
        return Header.of(self._file).mark not in (self._own_mark, *self._marks.values())

    def _fold(self) -> bool:
        """Return whether all of the log is now in the file. A reader of an earlier state prevents that."""
        self.connection.execute("PRAGMA synchronous = NORMAL")  # the checkpoint or the next commit syncs
        try:
            self._write_mark(_INCOMPLETE)
            folded = self._checkpoint()
            self._own_mark = Header.of(self._file).mark
            self._write_mark(_WHOLE)
        finally:
            self.connection.execute("PRAGMA synchronous = FULL")  # a commit outlasts a loss of power
        return folded

    def _write_mark(self, kind: int) -> None:
        self.connection.execute(f"PRAGMA schema_version = {_FIRST}")
        self._marks[kind] = _mark(kind, _number(self._log, _SALT))
        self.connection.execute(f"PRAGMA schema_version = {self._marks[kind]}")

    def _checkpoint(self) -> bool:
        ((busy, frames, folded),) = self.connection.execute("PRAGMA wal_checkpoint(PASSIVE)").fetchall()
        return bool(not busy and frames == folded)


def _mark(kind: int, salt: int) -> int:
    """Hashed, because VACUUM adds one to the cookie of a file that no log fits any more."""
    return kind | zlib.crc32((salt % 2**32).to_bytes(4, "big")) & _DIGEST


def _frame_offset(frame: int) -> int:
    return _LOG_HEADER + frame * (_FRAME_HEADER + PAGE_SIZE)


def _number(descriptor: int, offset: int) -> int:
    return int.from_bytes(os.pread(descriptor, 4, offset), "big")
