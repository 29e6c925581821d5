"""Copying one map's rows into another, under new numbers."""

from collections.abc import Iterator
from contextlib import AbstractContextManager, nullcontext, suppress
from itertools import islice

from dbow_loop.errors import MapError
from dbow_loop.keyframe import KeyframeEntry
from dbow_loop.map.map_file import Statement
from dbow_loop.map.schema import LOOP_TABLES, MODEL_TABLES, RECORD_TABLES
from dbow_loop.map.store import Store, insertion, loop_row
from dbow_loop.result import Loop

_BATCH = 2000  # rows to a commit


def copy_map(source: Store, target: Store) -> dict[int, int]:
    """Append `source` to `target`, and return the new number of each session that has keyframes.

    A session that both hold, because they grew from copies of one file, is kept once.
    Of a source that is being salvaged, whatever cannot be read is left out.
    """
    sessions: dict[int, int] = {}
    for number in sorted({entry.info.session for entry in _entries(source)}):
        uuid, extractor = source.file.row("SELECT uuid, extractor FROM sessions WHERE number = ?", number)
        known = target.file.row("SELECT number FROM sessions WHERE uuid = ?", uuid)
        sessions[number] = known[0] if known else target.next_session()
        target.commit([insertion("sessions", sessions[number], uuid, extractor)])
    cameras = target.cameras()
    for frame_id in source.cameras():
        target.commit([insertion("cameras", cameras.setdefault(frame_id, len(cameras)), frame_id)])
    rows = _rows(source, target, sessions, cameras)
    with source.file.reading():
        while batch := list(islice(rows, _BATCH)):
            target.commit(batch)
    return sessions


def revive(store: Store) -> None:
    """Make every keyframe active, each standing for its own step again. Reindexing must follow."""
    span = "min(1, coalesce(travel - lag(travel) OVER (PARTITION BY session, camera ORDER BY id), 1))"
    best_loops = "SELECT query_id AS id, match_id, max(score) AS score FROM loops GROUP BY query_id"
    coverages = (
        f"SELECT id, {span}, match_id, coalesce(score, 0) FROM keyframes LEFT JOIN ({best_loops}) USING (id)"
    )
    store.commit([(f"INSERT OR REPLACE INTO active {coverages}", ())])


def _rows(
    source: Store, target: Store, sessions: dict[int, int], cameras: dict[str, int]
) -> Iterator[Statement]:
    held = {(info.session, info.index): info.id for info in target.keyframes()}
    last_index = dict(held.keys())
    fitting = [name for name, _ in source.fingerprints().items() & target.fingerprints().items()]
    tables = [*RECORD_TABLES[1:], *(table for name in fitting for table in MODEL_TABLES[name])]
    ids: dict[int, int] = {}
    next_id = target.next_id()
    for info, distance, clock in _entries(source):
        session = sessions[info.session]
        if info.index <= last_index.get(session, -1):
            if (session, info.index) in held:  # or else it was erased in the other copy
                ids[info.id] = held[session, info.index]
            continue
        with _unless_unreadable(source):
            if source.file.salvaging:
                source.features(info.id), source.sensors(info.id)  # it is nothing without these
            identity = next_id, session, cameras[info.frame_id], info.stamp_ns, info.index
            rows = [insertion("keyframes", *identity, *info.size, distance, clock)]
            for table in tables:
                with _unless_unreadable(source):
                    if row := source.file.row(f"SELECT * FROM {table} WHERE id = ?", info.id):
                        # Only the first map's optimised poses are in the new map's frame.
                        values = (None, None) if table == "poses" and held else row[1:]
                        rows.append(insertion(table, next_id, *values))
            if row := source.file.row("SELECT span, cover, cover_score FROM active WHERE id = ?", info.id):
                rows.append(insertion("active", next_id, row[0], ids.get(row[1]), row[2]))
            ids[info.id], next_id = next_id, next_id + 1
            yield from rows
    for table in LOOP_TABLES:
        with _unless_unreadable(source):
            for query, match, *rest in source.file.rows(f"SELECT * FROM {table}"):
                if query in ids and match in ids:
                    yield insertion(table, ids[query], ids[match], *rest)
    # Of two copies of a map, only one may have retracted a loop.
    yield "DELETE FROM loops WHERE (query_id, match_id) IN (SELECT query_id, match_id FROM retracted)", ()


def _unless_unreadable(source: Store) -> AbstractContextManager[None]:
    return suppress(MapError) if source.file.salvaging else nullcontext()


def _entries(source: Store) -> Iterator[KeyframeEntry]:
    """When salvaging, those before the first that cannot be read."""
    with _unless_unreadable(source):
        yield from source.entries()


def add_loop(store: Store, loop: Loop, pose_frame: str) -> bool:
    """Record a loop between stored keyframes. Return whether it is new."""
    query, match = loop.query, loop.match
    for table in LOOP_TABLES:
        if store.file.row(f"SELECT 1 FROM {table} WHERE query_id = ? AND match_id = ?", query.id, match.id):
            return False
    covering = "UPDATE active SET cover = ?, cover_score = ? WHERE id = ? AND cover IS NULL"
    store.commit([loop_row(loop, pose_frame), (covering, (match.id, float(loop.score), query.id))])
    return True
