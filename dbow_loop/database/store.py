"""The bulk of each keyframe, in SQLite, so that memory holds the indexes only."""

import sqlite3

import cv2
import numpy as np

from dbow_loop.features.keypoints import Features

_SCHEMA = """
PRAGMA page_size = 16384;
PRAGMA journal_mode = OFF;
CREATE TABLE features (
    id INTEGER PRIMARY KEY, pixels BLOB, angles BLOB, octaves BLOB, descriptors BLOB, words BLOB, patches BLOB
);
CREATE TABLE thumbnails (id INTEGER PRIMARY KEY, jpeg BLOB);
"""


class Store:
    """A temporary database, which SQLite deletes when it is closed or the process ends."""

    def __init__(self) -> None:
        self._connection = sqlite3.connect("", isolation_level=None, check_same_thread=False)
        self._connection.executescript(_SCHEMA)

    def add(
        self, key: int, features: Features, words: np.ndarray, patches: np.ndarray | None, jpeg: bytes
    ) -> None:
        arrays = (features.pixels, features.angles, features.octaves, features.descriptors, words, patches)
        blobs = [None if array is None else array.tobytes() for array in arrays]
        self._connection.execute("INSERT INTO features VALUES (?, ?, ?, ?, ?, ?, ?)", (key, *blobs))
        self._connection.execute("INSERT INTO thumbnails VALUES (?, ?)", (key, jpeg))

    def read(self, key: int) -> tuple[Features, np.ndarray, np.ndarray | None]:
        """A keyframe's features, their words, and its patches as one row."""
        row = self._connection.execute("SELECT * FROM features WHERE id = ?", (key,)).fetchone()
        pixels, angles, octaves, descriptors, words, patches = row[1:]
        features = Features(
            _array(pixels, np.float32).reshape(-1, 2),
            _array(angles, np.float32),
            _array(octaves, np.uint8),
            _array(descriptors, np.uint8).reshape(-1, 32),
        )
        return features, _array(words, np.int32), None if patches is None else _array(patches, np.int8)

    def thumbnail(self, key: int) -> np.ndarray:
        (jpeg,) = self._connection.execute("SELECT jpeg FROM thumbnails WHERE id = ?", (key,)).fetchone()
        return np.asarray(cv2.imdecode(_array(jpeg, np.uint8), cv2.IMREAD_GRAYSCALE))

    def close(self) -> None:
        self._connection.close()


def encode_thumbnail(thumbnail: np.ndarray) -> bytes:
    return cv2.imencode(".jpg", thumbnail, [cv2.IMWRITE_JPEG_QUALITY, 90])[1].tobytes()


def _array(blob: bytes, dtype: type) -> np.ndarray:
    # A copy, because numba would compile every kernel a second time for read-only arrays.
    return np.frombuffer(blob, dtype).copy()
