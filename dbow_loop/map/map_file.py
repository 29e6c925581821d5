"""The SQLite database under a map: opening it without harm, and writing to it all or nothing."""

import os
import shlex
import sqlite3
from collections.abc import Iterable, Iterator, Sequence
from contextlib import ExitStack, closing, contextmanager, suppress
from enum import Enum, auto
from pathlib import Path
from typing import Any

from dbow_loop.errors import DbowLoopError, MapError, StorageError
from dbow_loop.map.draft import Draft
from dbow_loop.map.file_lock import FileLock
from dbow_loop.map.schema import APPLICATION_ID, MIGRATIONS, PAGE_SIZE, SCHEMA, VERSION, VIEWS
from dbow_loop.map.write_ahead_log import Header, Log, Writer, connect, has_our_id, log_of, set_aside

Statement = tuple[str, Sequence[Any]]

_TEMPORARY = ("", ":memory:")  # SQLite's names for a file that it deletes itself, and for none at all


class Access(Enum):
    WRITE = auto()  # alone, but for inspectors
    CHANGE = auto()  # as WRITE, but the file must exist
    READ = auto()  # beside other readers; the file does not change meanwhile
    INSPECT = auto()  # beside anyone; sees the map as it was at the opening
    SALVAGE = auto()  # as INSPECT, but takes a file that is incomplete or cut short
    DRAFT = auto()  # a new file, which exists only once it is published


class MapFile:
    """Opens for reading whatever the access, so that a file that is refused is untouched."""

    def __init__(self, name: str | Path, access: Access) -> None:
        self.path = None if name in _TEMPORARY else Path(name).expanduser().resolve()
        self.name = f"map {name}" if self.path else "the temporary map"
        self.writable = self.path is None or access is Access.DRAFT
        self.salvaging = access is Access.SALVAGE
        self.notes: list[str] = []  # what was found beside the file
        self._writer: Writer | None = None
        self._log = Log.NONE
        with ExitStack() as held:
            if self.path is None:
                self._connection = _blank(connect(str(name)))
            elif access is Access.DRAFT:
                self._draft = held.enter_context(closing(Draft(Path(name))))
                with self._writing():
                    self._connection = _blank(self._draft.connection)
            else:
                self._lock = self._locked(self.path, access, held)
                self._connection = self._reader(self.path)
            self._held = held.pop_all()

    def start_writing(self) -> None:
        """Raises StorageError if the disk fails, or MapError if the file is read-only or in use."""
        if self._writer:
            with self._writing():
                self._writer.prepare()
        elif self.path and not self.writable:
            self._check_writable(self.path)
            if not self._lock.take(exclusive=True):
                self._lock.take(exclusive=False)
                raise self._in_use()
            self._connection.close()
            try:
                with self._writing():
                    self._writer = self._new_writer(self.path)
            finally:
                self._connection = self._writer.connection if self._writer else self._reader(self.path)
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
            if self._writer:
                self._writer.prepare()
            self._connection.execute("BEGIN")
            for statement in statements:
                self._connection.execute(*statement)

    def publish(self) -> None:
        """Give a draft its name. Nothing may be written afterwards."""
        with self._writing():
            self._draft.publish()

    def version(self) -> int:
        return _pragma(self._connection, "user_version")

    def megabytes(self) -> float:
        return _bytes(self._connection) / 1e6

    def uses_log(self) -> bool:
        return self._log is Log.OWN

    def check(self) -> None:
        """Read every page, and raise MapError if any is out of place."""
        with self.reading():
            _check(self._connection)

    @contextmanager
    def reading(self) -> Iterator[None]:
        """Whatever is wrong with the rows that are decoded within means that the file is damaged."""
        try:
            yield
        except MapError:
            raise
        except (sqlite3.Error, DbowLoopError, ValueError, TypeError, KeyError) as error:
            raise self._refusal(f"is damaged or unreadable: {' '.join(str(error).split())}") from error

    def close(self) -> None:
        self.writable = False
        writer, self._writer = self._writer, None
        (writer or self._connection).close()
        self._held.close()

    @contextmanager
    def _writing(self) -> Iterator[None]:
        try:
            yield
        except (sqlite3.Error, OSError) as error:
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
        self._has_writer = not lock.take(exclusive=access in (Access.WRITE, Access.CHANGE))
        if self._has_writer and access in (Access.WRITE, Access.CHANGE, Access.READ):
            raise self._in_use()
        return lock

    def _in_use(self) -> MapError:
        return MapError(f"{self.name} is in use: a map has one writer, or else any number of readers")

    def _refusal(self, why: str) -> MapError:
        if self.path is None or self.salvaging:
            return MapError(f"{self.name} {why}")
        command = f"dbow-loop map recover {shlex.quote(str(self.path))} --out recovered.db"
        return MapError(f"{self.name} {why}; to save what is there, run: {command}")

    def _check_writable(self, path: Path) -> None:
        # The mode counts even for root, whom the system would let write.
        if not (os.access(path, os.W_OK) and os.access(path.parent, os.W_OK) and path.stat().st_mode & 0o222):
            raise MapError(f"{self.name} or its folder is read-only; it serves only with localization:=true")

    def _reader(self, path: Path) -> sqlite3.Connection:
        self._log = self._judged_log(path)
        if not path.stat().st_size:
            return _blank(connect(":memory:"))
        if not has_our_id(self._lock):
            raise MapError(f"{self.name} is some other file, not a dbow_loop map")
        with self.reading(), ExitStack() as unless_accepted:
            connection = self._connect(path, with_log=self._log is Log.OWN)
            unless_accepted.callback(connection.close)
            if self._has_writer:
                connection.execute("BEGIN")
            if not (version := self._checked_version(connection)):
                return _blank(connect(":memory:"))  # its creation was cut short
            for view in VIEWS.get(version, ()):
                connection.execute(view)
            if not (self._has_writer or self.salvaging) and path.stat().st_size > _bytes(connection):
                raise self._refusal("was copied while it grew, so its parts are of different times")
            unless_accepted.pop_all()
        return connection

    def _judged_log(self, path: Path) -> Log:
        """Never UNMARKED. Refuses a file that needs a log which is not there."""
        header, log = Header.of(self._lock), log_of(path)
        if not has_our_id(self._lock):
            return Log.NONE if header.judge(log) is Log.NONE else Log.STALE
        with self.reading():
            found = header.judge(log)
        if self._has_writer and (found is not Log.NONE or not header.incomplete):
            return Log.OWN  # its writer has seen to that, and may be changing the marks
        if found is Log.UNMARKED:
            found = Log.OWN if self._log_fits(path) else Log.STALE
        if header.incomplete and found is not Log.OWN:
            why = f"was not closed, and its newest keyframes are in a log that is not at {log}"
            if stray := header.stray_log(path.parent):
                why += f"; `{shlex.join(['mv', '-b', str(stray), str(log)])}` makes it whole"
            if not self.salvaging:
                raise self._refusal(why)
            self.notes = [f"{self.name} {why}"]
        elif found is Log.STALE:
            self.notes = [f"{self.name} is whole by itself; {log} is not its log, and is ignored"]
        return found

    def _log_fits(self, path: Path) -> bool:
        """Whether file and log make a sound map, which has every session that the file has alone."""
        sessions, own = "SELECT uuid FROM sessions", set()
        with suppress(sqlite3.Error), closing(self._connect(path, with_log=False)) as alone:
            own = set(alone.execute(sessions))
        try:
            with closing(self._connect(path, with_log=True)) as both:
                _check(both)
                return own <= set(both.execute(sessions)) and path.stat().st_size <= _bytes(both)
        except sqlite3.Error:
            # Unless the file is sound without it, the log may be all that is left of the map.
            with self.reading(), closing(self._connect(path, with_log=False)) as alone:
                if not self.salvaging:
                    _check(alone)
            return False

    def _connect(self, path: Path, with_log: bool) -> sqlite3.Connection:
        uri = f"{path.as_uri()}?mode=ro"
        if not with_log:  # this needs no write access, and leaves nothing beside the file
            connection = connect(f"{uri}&immutable=1")
        elif self._has_writer or os.access(path.parent, os.W_OK):
            connection = connect(uri)
        else:  # the log's index then lies in memory instead of beside the file; our own lock is enough
            connection = connect(f"{uri}&vfs=unix-none")
            connection.execute("PRAGMA locking_mode = EXCLUSIVE")
        if self.salvaging:
            connection.execute(
                "PRAGMA writable_schema = ON"
            )  # also makes SQLite bear a file that is cut short
        return connection

    def _checked_version(self, connection: sqlite3.Connection) -> int:
        version = _pragma(connection, "user_version")
        if version > VERSION:
            raise MapError(f"{self.name} has format {version}, and this release reads up to {VERSION}")
        return version

    def _new_writer(self, path: Path) -> Writer:
        if not (path.exists() and os.path.samestat(path.stat(), os.fstat(self._lock.descriptor))):
            raise OSError("it was moved or replaced while in use")
        if self._log is Log.STALE:
            self.notes = [
                f"{self.name} had a log beside it that was not its own; that is now {set_aside(path)}"
            ]
        elif self._log is Log.SPENT:
            set_aside(path).unlink()
        elif self._log is Log.OWN:
            # Closing deletes the old log. Copies of a crashed map would otherwise go on with the same salts.
            Writer(path, self._lock).close()
        if not path.stat().st_size:
            _mark_as_ours(path)
        writer = Writer(path, self._lock)
        with ExitStack() as on_failure:
            on_failure.callback(writer.close)
            _migrate(writer.connection)
            on_failure.pop_all()
        return writer


def _migrate(connection: sqlite3.Connection) -> None:
    """In one transaction, so that a crash leaves the old format or the new."""
    if statements := MIGRATIONS.get(_pragma(connection, "user_version")):
        mark = _pragma(connection, "schema_version")  # which ties the file to its log, and must stay
        with connection:
            connection.execute("BEGIN")
            for statement in (
                *statements,
                f"PRAGMA user_version = {VERSION}",
                f"PRAGMA schema_version = {mark}",
            ):
                connection.execute(statement)


def _mark_as_ours(path: Path) -> None:
    """Write one page with no journal, so that no crash leaves a file that a reader would have to repair."""
    try:
        with closing(connect(f"{path.as_uri()}?mode=rw")) as connection:
            connection.executescript(
                f"PRAGMA page_size = {PAGE_SIZE}; PRAGMA journal_mode = MEMORY;"
                f"PRAGMA application_id = {APPLICATION_ID};"
                "PRAGMA journal_mode = OFF; PRAGMA journal_mode = WAL;"
            )
    except sqlite3.Error:
        os.truncate(path, 0)
        raise


def _blank(connection: sqlite3.Connection) -> sqlite3.Connection:
    connection.executescript(
        f"PRAGMA page_size = {PAGE_SIZE}; PRAGMA journal_mode = MEMORY; PRAGMA synchronous = OFF;"
        f"PRAGMA application_id = {APPLICATION_ID}; {SCHEMA}"
    )
    return connection


def _check(connection: sqlite3.Connection) -> None:
    (verdict,) = connection.execute("PRAGMA quick_check(1)").fetchone()
    if verdict != "ok":
        raise sqlite3.DatabaseError(verdict)


def _bytes(connection: sqlite3.Connection) -> int:
    return _pragma(connection, "page_count") * _pragma(connection, "page_size")


def _pragma(connection: sqlite3.Connection, name: str) -> int:
    return int(connection.execute(f"PRAGMA {name}").fetchone()[0])
