"""The keyframes whose whole view is most like a query's, by a scan of their Fisher vectors."""

from collections.abc import Iterable

import numpy as np

from dbow_loop.support.kernels import kernel

_BLOCK = 4096  # rows; growing block by block never copies, so it never pauses


class GlobalIndex:
    """int8 vectors under integer keys, compared by cosine."""

    def __init__(self, dimensions: int) -> None:
        self._dimensions = dimensions
        self._blocks: list[np.ndarray] = []
        self._rows: dict[int, int] = {}
        self._keys: list[int] = []

    def __len__(self) -> int:
        return len(self._keys)

    def __contains__(self, key: int) -> bool:
        return key in self._rows

    def vectors(self) -> tuple[list[int], np.ndarray]:
        """The keys in rising order, and a row for each."""
        keys = sorted(self._keys)
        rows = [self._vector(self._rows[key]) for key in keys]
        return keys, np.array(rows, np.int8).reshape(len(keys), self._dimensions)

    def add(self, key: int, vector: np.ndarray) -> None:
        row = len(self)
        if row == len(self._blocks) * _BLOCK:
            self._blocks.append(np.empty((_BLOCK, self._dimensions), np.int8))
        self._vector(row)[:] = vector
        self._rows[key] = row
        self._keys.append(key)

    def erase(self, key: int) -> None:
        row, last_key = self._rows.pop(key), self._keys.pop()
        if last_key != key:
            self._vector(row)[:] = self._vector(len(self))
            self._rows[last_key], self._keys[row] = row, last_key

    def query(self, vector: np.ndarray, count: int, exclude: Iterable[int] = ()) -> list[tuple[int, float]]:
        """Up to `count` (key, cosine) with a positive cosine: best first, ties by key."""
        vector = np.ascontiguousarray(vector, np.int8).reshape(self._dimensions)
        cosines = np.empty(len(self), np.float32)
        for start, block in zip(range(0, len(self), _BLOCK), self._blocks, strict=False):
            _cosines(block, vector, cosines[start : start + _BLOCK])
        cosines[[self._rows[key] for key in exclude if key in self._rows]] = 0
        floor = np.partition(cosines, -count)[-count] if len(self) > count else 0
        rows = np.flatnonzero((cosines >= floor) & (cosines > 0)).tolist()
        found = [(self._keys[row], float(cosines[row])) for row in rows]
        return sorted(found, key=lambda pair: (-pair[1], pair[0]))[:count]

    def _vector(self, row: int) -> np.ndarray:
        return self._blocks[row // _BLOCK][row % _BLOCK]


@kernel(nogil=True)
def _cosines(block: np.ndarray, vector: np.ndarray, cosines: np.ndarray) -> None:
    own = 0.0
    for element in vector:
        own += float(element) ** 2
    for row in range(len(cosines)):
        dot = squares = np.int32(0)
        for i in range(len(vector)):
            value = np.int32(block[row, i])
            dot = np.int32(dot + value * np.int32(vector[i]))
            squares = np.int32(squares + value * value)
        cosines[row] = dot / np.sqrt(max(own * float(squares), 1.0))
