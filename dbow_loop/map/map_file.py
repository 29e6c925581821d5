"""The SQLite database under a map: opening it without harm, and writing to it all or nothing."""

import os
import sqlite3
from collections.abc import Iterable, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from enum import Enum, auto
from pathlib import Path
from typing import Any

from dbow_loop.errors import DbowLoopError, MapError, StorageError
from dbow_loop.map.file_lock import FileLock
from dbow_loop.map.schema import APPLICATION_ID, SCHEMA, VERSION

Statement = tuple[str, Sequence[Any]]

_TEMPORARY = ("", ":memory:")  # SQLite's names for a file that it deletes itself, and for none at all
_PAGE_SIZE = 16384  # so that opening reads the words of four keyframes at a time
_LOG_BYTES = 1 << 24  # the write-ahead log is folded into the file at this size


class Access(Enum):
    WRITE = auto()  # alone, but for inspectors
    READ = auto()  # beside other readers; the file does not change meanwhile
    INSPECT = auto()  # beside anyone; sees the map as it was at the opening


class MapFile:
    """Opens for reading whatever the access, so that a file that is refused is untouched."""

    def __init__(self, name: str | Path, access: Access) -> None:
        self.path = None if name in _TEMPORARY else Path(name).expanduser().resolve()
        self.name = f"map {name}" if self.path else "the temporary map"
        self.writable = self.path is None
        self._held = ExitStack()
        if self.path is None:
            self._connection = _blank(str(name))
            return
        with ExitStack() as held:
            self._lock = self._locked(self.path, access, held)
            self._connection = self._reader(self.path)
            self._held = held.pop_all()

    def start_writing(self) -> None:
        """Raises StorageError if the disk fails, or MapError if the file is read-only or in use."""
        if self.path is not None:
            self._check_writable(self.path)
            if not self._lock.take(exclusive=True):
                self._lock.take(exclusive=False)
                raise self._in_use()
            with self._writing():
                writer = self._writer(self.path)
            self._connection.close()
            self._connection = writer
        self.writable = True

    def rows(self, query: str, *values: Any) -> Iterator[Any]:
        with self.reading():
            # Not from the cursor itself, which an abandoned generator would close after its connection.
            yield from iter(self._connection.execute(query, values).fetchone, None)

    def row(self, query: str, *values: Any) -> Any:
        """The first row, or None."""
        with self.reading():
            return self._connection.execute(query, values).fetchone()

    def commit(self, statements: Iterable[Statement]) -> None:
        """Carry out all of `statements`, durably, or raise StorageError and carry out none."""
        with self._writing(), self._connection:
            self._connection.execute("BEGIN")
            for statement in statements:
                self._connection.execute(*statement)

    def settle(self) -> None:
        """Fold the log into the file, so that the file alone is the map. `close` tries that silently."""
        with self._writing():
            self._connection.execute("PRAGMA wal_checkpoint(TRUNCATE)").fetchall()

    def megabytes(self) -> float:
        return _pragma(self._connection, "page_count") * _pragma(self._connection, "page_size") / 1e6

    @contextmanager
    def reading(self) -> Iterator[None]:
        """Whatever is wrong with the rows that are decoded within means that the file is damaged."""
        try:
            yield
        except MapError:
            raise
        except (sqlite3.Error, DbowLoopError, ValueError, TypeError, KeyError) as error:
            raise MapError(f"{self.name} is damaged or unreadable: {error}") from error

    def close(self) -> None:
        self.writable = False
        self._connection.close()
        self._held.close()

    @contextmanager
    def _writing(self) -> Iterator[None]:
        try:
            yield
        except sqlite3.Error as error:
            self.writable = False
            raise StorageError(f"cannot write {self.name}: {error}") from error

    def _locked(self, path: Path, access: Access, held: ExitStack) -> FileLock:
        if path.exists() and not path.is_file():
            raise MapError(f"{self.name} is not a file")
        if not path.parent.is_dir():
            raise MapError(f"cannot open {self.name}: there is no folder {path.parent}")
        try:
            lock = FileLock(path, create=access is Access.WRITE)
        except OSError as error:
            raise MapError(f"cannot open {self.name}: {error.strerror}") from error
        held.callback(lock.close)
        self._has_writer = not lock.take(exclusive=access is Access.WRITE)
        if self._has_writer and access is not Access.INSPECT:
            raise self._in_use()
        return lock

    def _in_use(self) -> MapError:
        return MapError(f"{self.name} is in use: a map has one writer, or else any number of readers")

    def _check_writable(self, path: Path) -> None:
        # The mode counts even for root, whom the system would let write.
        if not (os.access(path, os.W_OK) and os.access(path.parent, os.W_OK) and path.stat().st_mode & 0o222):
            raise MapError(f"{self.name} or its folder is read-only; it serves only with localization:=true")

    def _reader(self, path: Path) -> sqlite3.Connection:
        if not path.stat().st_size:
            return _blank(":memory:")
        # A file at rest is read as immutable: that needs no write access, and leaves nothing beside it.
        log = Path(f"{path}-wal")
        at_rest = not (self._has_writer or (log.exists() and log.stat().st_size))
        with self.reading(), ExitStack() as unless_accepted:
            connection = _connect(f"{path.as_uri()}?mode=ro&immutable={at_rest:d}")
            unless_accepted.callback(connection.close)
            if self._has_writer:
                connection.execute("BEGIN")
            if not self._checked_version(connection):
                return _blank(":memory:")  # its creation was cut short
            unless_accepted.pop_all()
        return connection

    def _checked_version(self, connection: sqlite3.Connection) -> int:
        try:
            ours = _pragma(connection, "application_id") == APPLICATION_ID
        except sqlite3.DatabaseError as error:
            if "not a database" not in str(error):
                raise
            ours = False
        if not ours:
            raise MapError(f"{self.name} is some other file, not a dbow_loop map")
        version = _pragma(connection, "user_version")
        if version > VERSION:
            raise MapError(f"{self.name} has format {version}, and this release reads up to {VERSION}")
        return version

    def _writer(self, path: Path) -> sqlite3.Connection:
        with ExitStack() as on_failure:
            connection = _connect(f"{path.as_uri()}?mode=rw")
            on_failure.callback(connection.close)
            if not path.stat().st_size:
                _mark_as_ours(connection, path)
            connection.executescript(
                "PRAGMA journal_mode = WAL;"
                "PRAGMA synchronous = FULL;"  # a commit outlasts a loss of power
                f"PRAGMA wal_autocheckpoint = {_LOG_BYTES // _PAGE_SIZE};"
                f"PRAGMA journal_size_limit = {2 * _LOG_BYTES};"
            )
            if not _pragma(connection, "user_version"):
                connection.executescript(SCHEMA)
            on_failure.pop_all()
        return connection


def _mark_as_ours(connection: sqlite3.Connection, path: Path) -> None:
    """Write one page with no journal, so that no crash leaves a file that a reader would have to repair."""
    try:
        connection.executescript(
            f"PRAGMA page_size = {_PAGE_SIZE}; PRAGMA journal_mode = MEMORY;"
            f"PRAGMA application_id = {APPLICATION_ID}; PRAGMA journal_mode = OFF;"
        )
    except sqlite3.Error:
        os.truncate(path, 0)
        raise


def _connect(uri: str) -> sqlite3.Connection:
    connection = sqlite3.connect(uri, uri=True, isolation_level=None, check_same_thread=False)
    connection.execute("PRAGMA secure_delete = OFF")  # some builds would write zeros over each retired row
    return connection


def _blank(name: str) -> sqlite3.Connection:
    connection = _connect(name)
    connection.executescript(f"PRAGMA page_size = {_PAGE_SIZE}; PRAGMA journal_mode = MEMORY; {SCHEMA}")
    return connection


def _pragma(connection: sqlite3.Connection, name: str) -> int:
    return int(connection.execute(f"PRAGMA {name}").fetchone()[0])
