"""Keyframes and loops as rows of the map file, so that memory holds the indexes only."""

import json
import math
import uuid
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import closing
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from dbow_loop.features.dense import GRID, decode_thumbnail
from dbow_loop.features.keypoints import Features
from dbow_loop.features.place_model import COMPONENTS
from dbow_loop.keyframe import Keyframe, KeyframeEntry
from dbow_loop.map.culling import Coverage
from dbow_loop.map.map_file import Access, MapFile, Statement
from dbow_loop.map.schema import ACTIVE_TABLES, LOOP_TABLES, RECORD_TABLES
from dbow_loop.result import Evidence, KeyframeInfo, Loop, Pose, PoseKind
from dbow_loop.sensors import Sensors
from dbow_loop.vocabulary.vocabulary import Vocabulary

_ENTRY = "keyframes.id, session, camera, frame_id, stamp_ns, frame_index, width, height, travel, clock_ns"
_ENTRIES = "keyframes JOIN cameras ON camera = number"


class Pictures(NamedTuple):
    jpeg: bytes | None = None  # the thumbnail; a frame of features has none
    png: bytes | None = None  # the full image, on request


class StoredLoop(NamedTuple):
    query: KeyframeInfo
    match: KeyframeInfo
    score: float
    evidence: Evidence
    inliers: int
    pose: Pose
    pose_frame: str


class Counts(NamedTuple):
    keyframes: int
    active: int
    images: int


class TrajectorySummary(NamedTuple):
    session: int
    camera: int
    frame_id: str
    keyframes: int
    first_stamp_ns: int
    last_stamp_ns: int


class Store:
    """Each method that writes is one transaction, and raises StorageError if it could not be made."""

    def __init__(self, name: str | Path, access: Access) -> None:
        self.file = MapFile(name, access)
        self._postponed: list[Statement] = []

    @classmethod
    def inspect(cls, path: str | Path) -> "closing[Store]":
        """Open a map file as it is at this moment, even while it is being written."""
        return closing(cls(Path(path), Access.INSPECT))

    @classmethod
    def salvage(cls, path: str | Path) -> "closing[Store]":
        """Open a map file that would be refused as incomplete or cut short."""
        return closing(cls(Path(path), Access.SALVAGE))

    @classmethod
    def draft(cls, path: str | Path) -> "closing[Store]":
        """Begin a new map file, which appears only with `publish`."""
        return closing(cls(Path(path), Access.DRAFT))

    def publish(self) -> None:
        self.commit()
        self.file.publish()

    def close(self) -> None:
        self.file.close()

    def commit(self, statements: Iterable[Statement] = ()) -> None:
        self.file.commit([*self._postponed, *statements])
        self._postponed.clear()

    def next_id(self) -> int:
        return int(self.file.row("SELECT coalesce(max(id) + 1, 0) FROM keyframes")[0])

    def next_session(self) -> int:
        return int(self.file.row("SELECT coalesce(max(number) + 1, 0) FROM sessions")[0])

    def counts(self) -> Counts:
        return Counts(*(self.file.row(f"SELECT count(*) FROM {table}")[0] for table in Counts._fields))

    def trajectories(self) -> list[TrajectorySummary]:
        columns = "session, camera, frame_id, count(*), min(stamp_ns), max(stamp_ns)"
        query = f"SELECT {columns} FROM {_ENTRIES} GROUP BY session, camera ORDER BY session, camera"
        return [TrajectorySummary(*row) for row in self.file.rows(query)]

    def cameras(self) -> dict[str, int]:
        return dict(self.file.rows("SELECT frame_id, number FROM cameras ORDER BY number"))

    def extractors(self) -> dict[int, dict[str, object]]:
        """Of each session that has keyframes."""
        used = "EXISTS (SELECT 1 FROM keyframes WHERE session = number)"
        query = f"SELECT number, extractor FROM sessions WHERE {used}"
        with self.file.reading():
            return {number: dict(json.loads(text)) for number, text in self.file.rows(query)}

    def fingerprints(self) -> dict[str, str]:
        return dict(self.file.rows("SELECT name, fingerprint FROM models"))

    def entries(self, **equal: int | None) -> Iterator[KeyframeEntry]:
        """Active and retired keyframes, in the order they were added.

        Only those with this `id`, `session`, `camera` or `stamp_ns`, where given.
        """
        condition = " AND ".join(["TRUE", *(f"keyframes.{column} = ?" for column in equal)])
        with self.file.reading():
            query = f"SELECT {_ENTRY} FROM {_ENTRIES} WHERE {condition} ORDER BY keyframes.id"
            yield from map(_entry, self.file.rows(query, *equal.values()))

    def keyframes(self) -> Iterator[KeyframeInfo]:
        return (entry.info for entry in self.entries())

    def active(self) -> Iterator[tuple[KeyframeEntry, Coverage]]:
        query = (
            f"SELECT {_ENTRY}, span, cover, cover_score FROM {_ENTRIES} JOIN active USING (id) ORDER BY id"
        )
        with self.file.reading():
            for *entry, span, cover, score in self.file.rows(query):
                yield _entry(entry), Coverage(_finite(span), cover and int(cover), _finite(score))

    def loops(self, retracted: bool = False) -> Iterator[StoredLoop]:
        """Those that stand, or else the others: in the order of their queries, each one's best first."""
        infos = {info.id: info for info in self.keyframes()}
        with self.file.reading():
            for query, match, *rest in self.file.rows(
                f"SELECT * FROM {LOOP_TABLES[retracted]} ORDER BY query_id, score DESC"
            ):
                yield _loop(infos[query], infos[match], rest)

    def loop(self, query: int, match: int) -> Loop | None:
        """A loop as it was reported, but for its pixels, which are not stored and so NaN."""
        if not (
            row := self.file.row("SELECT * FROM loops WHERE query_id = ? AND match_id = ?", query, match)
        ):
            return None
        with self.file.reading():
            (first,), (second,) = self.entries(id=query), self.entries(id=match)
            stored = _loop(first.info, second.info, row[2:])
            pixels = np.broadcast_to(np.float32(np.nan), (stored.inliers, 2))
        return Loop(*stored[:4], pixels, pixels, stored.pose, self.sensors(match).odometry)

    def holds(self, key: int) -> bool:
        return self.file.row("SELECT 1 FROM keyframes WHERE id = ?", key) is not None

    def has_odometry(self, end: int) -> bool:
        """Whether any keyframe with an id below `end` has."""
        return self.file.row("SELECT 1 FROM poses WHERE id < ?", end) is not None

    def poses(self) -> tuple[np.ndarray, np.ndarray, np.ndarray] | None:
        """Ids, optimised poses and their frames' numbers; None if a keyframe has come since."""
        if self.file.row("SELECT 1 FROM poses WHERE pose IS NULL"):
            return None
        with self.file.reading():
            rows = list(self.file.rows("SELECT id, frame, pose FROM poses ORDER BY id"))
            keys, frames = np.array([row[:2] for row in rows], np.int64).reshape(-1, 2).T
            poses = _array(b"".join(row[2] for row in rows), "<f8", len(rows), 4, 4)
            _finite(poses.sum())
        return keys, poses, frames

    def column(self, table: str, dtype: str, length: int = -1) -> Iterator[tuple[int, np.ndarray]]:
        """Each id and array of a table that holds one array for a keyframe."""
        with self.file.reading():
            for key, blob in self.file.rows(f"SELECT * FROM {table}"):
                yield key, np.frombuffer(blob, dtype).reshape(length)

    def images(self) -> Iterator[tuple[int, bytes]]:
        """The id and PNG of each keyframe that has its full image."""
        return self.file.rows("SELECT id, png FROM images")

    def place(self, key: int) -> np.ndarray | None:
        blob = self._blob("places", key)
        return None if blob is None else _array(blob, "i1", -1)

    def jpeg(self, key: int) -> bytes | None:
        return self._blob("thumbnails", key)

    def _blob(self, table: str, key: int) -> bytes | None:
        row = self.file.row(f"SELECT * FROM {table} WHERE id = ?", key)
        return row[1] if row else None

    def features(self, key: int) -> Features:
        with self.file.reading():
            query = "SELECT pixels, angles, octaves, descriptors, points FROM features WHERE id = ?"
            pixels, angles, octaves, descriptors, points = self.file.row(query, key)
            landmarks, count = self._blob("landmarks", key), len(octaves)
            features = Features(
                _array(pixels, "<f4", count, 2),
                _array(angles, "<f4", count),
                _array(octaves, "u1", count),
                _array(descriptors, "u1", count, 32),
                None if points is None else _array(points, "<f4", count, 3),
                None if landmarks is None else _array(landmarks, "<i8", count),
            )
            _finite(features.pixels.sum() + features.angles.sum())  # kernels index by both
        return features

    def sensors(self, key: int) -> Sensors:
        with self.file.reading():
            return Sensors.from_json(self.file.row("SELECT sensors FROM features WHERE id = ?", key)[0])

    def keyframe(self, entry: KeyframeEntry, vocabulary: Vocabulary, with_patches: bool) -> Keyframe:
        key = entry.info.id
        features = self.features(key)
        with self.file.reading():
            bow = vocabulary.from_words(_array(self._blob("words", key), "<i4", len(features)))
        patches = self.patches(key) if with_patches else None
        return Keyframe(*entry, features, bow, patches, self.sensors(key), self.jpeg(key))

    def described_words(self, key: int, vocabulary: Vocabulary) -> tuple[np.ndarray, np.ndarray]:
        with self.file.reading():
            words = vocabulary.checked_words(_array(self._blob("words", key), "<i4", -1))
            (descriptors,) = self.file.row("SELECT descriptors FROM features WHERE id = ?", key)
            return _array(descriptors, "u1", len(words), 32), words

    def patches(self, key: int) -> np.ndarray | None:
        blob = self._blob("patches", key)
        with self.file.reading():
            return None if blob is None else _array(blob, "i1", COMPONENTS, GRID * GRID)

    def thumbnail(self, key: int) -> np.ndarray | None:
        jpeg = self.jpeg(key)
        with self.file.reading():
            return None if jpeg is None else decode_thumbnail(jpeg)

    def retire(self, key: int, spans: Mapping[int, float]) -> None:
        """Takes effect with the next commit, which saves one. After a crash it is simply decided again."""
        tables = ACTIVE_TABLES if self.file.path else ACTIVE_TABLES + RECORD_TABLES
        self._postponed += _removal(key, tables, spans)

    def erase(self, key: int, spans: Mapping[int, float]) -> None:
        self._postponed += _removal(key, ACTIVE_TABLES + RECORD_TABLES, spans)


def session_row(number: int, extractor: Mapping[str, object]) -> Statement:
    return "INSERT OR IGNORE INTO sessions VALUES (?, ?, ?)", (
        number,
        str(uuid.uuid4()),
        json.dumps(extractor),
    )


def keyframe_rows(
    keyframe: Keyframe, place: np.ndarray | None, pictures: Pictures, coverage: Coverage
) -> Iterator[Statement]:
    info, features = keyframe.info, keyframe.features
    yield "INSERT OR IGNORE INTO cameras VALUES (?, ?)", (info.camera, info.frame_id)
    identity = info.id, info.session, info.camera, info.stamp_ns, info.index
    yield insertion("keyframes", *identity, *map(int, info.size), float(keyframe.distance), keyframe.clock)
    yield insertion(
        "features",
        info.id,
        keyframe.sensors.to_json(),
        _blob(features.pixels, "<f4"),
        _blob(features.angles, "<f4"),
        _blob(features.octaves, "u1"),
        _blob(features.descriptors, "u1"),
        _blob(features.points, "<f4"),
    )
    yield insertion("active", info.id, *coverage)
    if keyframe.sensors.odometry is not None:
        yield insertion("poses", info.id, None, None)
    blobs = {
        "landmarks": _blob(features.landmarks, "<i8"),
        "thumbnails": pictures.jpeg,
        "images": pictures.png,
        "words": _blob(keyframe.bow.feature_words, "<i4"),
        "places": _blob(place, "i1"),
        "patches": _blob(keyframe.patches, "i1"),
    }
    yield from (insertion(table, info.id, blob) for table, blob in blobs.items() if blob is not None)


def loop_row(loop: Loop, pose_frame: str) -> Statement:
    """Does nothing if either keyframe is not in the file, as may be for a loop that is found late."""
    pose = loop.pose
    known = pose.kind is not PoseKind.NONE
    values = (
        *(loop.query.id, loop.match.id, float(loop.score), loop.evidence.name.lower(), loop.inliers),
        *(pose.kind.name.lower(), pose_frame),
        *(_blob(matrix, "<f8") if known else None for matrix in (pose.transform, pose.covariance)),
    )
    both_stored = "(SELECT count(*) FROM keyframes WHERE id IN (?1, ?2)) = 2"
    return f"INSERT OR REPLACE INTO loops SELECT {', '.join('?' * len(values))} WHERE {both_stored}", values


def pose_rows(keys: np.ndarray, poses: np.ndarray, frames: np.ndarray) -> Iterator[Statement]:
    for key, pose, frame in zip(keys.tolist(), poses, frames.tolist(), strict=True):
        yield "UPDATE poses SET frame = ?, pose = ? WHERE id = ?", (frame, _blob(pose, "<f8"), key)


def retraction_rows(pairs: Iterable[tuple[int, int]]) -> Iterator[Statement]:
    """Move loops, by query and match. Their queries no longer count as repeats of a place."""
    for pair in pairs:
        that_loop = "FROM loops WHERE query_id = ? AND match_id = ?"
        yield f"INSERT OR REPLACE INTO retracted SELECT * {that_loop}", pair
        yield f"DELETE {that_loop}", pair
        yield "UPDATE active SET cover = NULL, cover_score = 0 WHERE id = ?", pair[:1]


def insertion(table: str, *values: object) -> Statement:
    return f"INSERT OR REPLACE INTO {table} VALUES ({', '.join('?' * len(values))})", values


def _removal(key: int, tables: Sequence[str], spans: Mapping[int, float]) -> Iterator[Statement]:
    yield from ((f"DELETE FROM {table} WHERE id = ?", (key,)) for table in tables)
    yield from (
        ("UPDATE active SET span = ? WHERE id = ?", (span, successor)) for successor, span in spans.items()
    )
    if "keyframes" in tables:
        for table in LOOP_TABLES:
            yield f"DELETE FROM {table} WHERE query_id = ? OR match_id = ?", (key, key)


def _loop(query: KeyframeInfo, match: KeyframeInfo, row: Sequence[Any]) -> StoredLoop:
    score, evidence, inliers, kind, frame, transform, covariance = row
    pose = Pose(PoseKind[kind.upper()])
    if pose.kind is not PoseKind.NONE:
        pose = Pose(pose.kind, _array(transform, "<f8", 4, 4), _array(covariance, "<f8", 6, 6))
    return StoredLoop(query, match, score, Evidence[evidence.upper()], inliers, pose, frame)


def _entry(row: Sequence[Any]) -> KeyframeEntry:
    key, session, camera, frame_id, stamp, index, width, height, distance, clock = row
    if min(width, height) < 1:
        raise ValueError(f"keyframe {key} has no size")
    info = KeyframeInfo(key, int(session), camera, frame_id, int(stamp), index, (width, height))
    return KeyframeEntry(info, _finite(distance), int(clock))


def _finite(value: float) -> float:
    if not math.isfinite(value):
        raise ValueError("a number is not finite")
    return value


def _blob(array: np.ndarray | None, dtype: str) -> bytes | None:
    return None if array is None else array.astype(dtype, copy=False).tobytes()


def _array(blob: Any, dtype: str, *shape: int) -> np.ndarray:
    # A copy, because numba would compile every kernel a second time for read-only arrays.
    return np.frombuffer(blob, dtype).reshape(shape).copy()
