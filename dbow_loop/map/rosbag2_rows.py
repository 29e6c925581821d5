"""The rows of a damaged rosbag2 database. It is no part of a map, and is here because all SQL is.

rosbags opens a .db3 as immutable, which hides the messages in a crash's write-ahead log, and it refuses a
file that has lost a page.
"""

import sqlite3
from collections.abc import Callable, Iterator
from contextlib import closing
from pathlib import Path

_MAX_FAILURES = 1000  # rows in a row


def has_write_ahead_log(path: Path) -> bool:
    log = path.with_name(f"{path.name}-wal")
    return log.is_file() and log.stat().st_size > 0


def readable_rows(path: Path, damaged: Callable[[], None]) -> Iterator[tuple[str, str, bytes]]:
    """Yield the topic, type and data of each whole message."""
    mode = "mode=ro" if has_write_ahead_log(path) else "immutable=1"
    with closing(sqlite3.connect(f"{path.absolute().as_uri()}?{mode}", uri=True)) as db:
        db.execute("PRAGMA writable_schema = ON")  # or SQLite refuses a file shorter than its header says
        topics = {key: (name, kind) for key, name, kind in db.execute("SELECT id, name, type FROM topics")}
        # Row by row, because a cursor stops at the first bad page and SQLite's tree may have lost any.
        key, failures = 0, 0
        while failures < _MAX_FAILURES:
            key += 1
            try:
                query = "SELECT id, topic_id, data FROM messages WHERE id >= ? ORDER BY id LIMIT 1"
                row = db.execute(query, (key,)).fetchone()
            except sqlite3.DatabaseError:
                damaged()
                failures += 1
                continue
            if row is None:
                return
            key, failures = max(key, row[0]), 0
            if row[1] in topics and isinstance(row[2], bytes):
                yield *topics[row[1]], row[2]
