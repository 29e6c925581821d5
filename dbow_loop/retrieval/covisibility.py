"""Which keyframes see the same landmarks of a front end.

Ids count within one trajectory only: each run and each robot numbers its landmarks from the start.
"""

import numpy as np

from dbow_loop.result import KeyframeInfo
from dbow_loop.retrieval.inverted_index import COUNT_BITS, MAX_COUNT, InvertedIndex

_LIST_BITS = 32 - COUNT_BITS


class Covisibility:
    """An inverted index in which an id's low bits are the word, and its high bits stand for the count."""

    def __init__(self) -> None:
        self._index = InvertedIndex(1 << _LIST_BITS)
        self._slots: dict[int, int] = {}
        self._free_slots: list[int] = []
        self._entries: dict[int, tuple[KeyframeInfo, np.ndarray]] = {}  # by slot, with its lists

    def __contains__(self, key: int) -> bool:
        return key in self._slots

    def add(self, info: KeyframeInfo, landmarks: np.ndarray | None) -> None:
        if landmarks is not None:
            lists, tags = _addresses(info, landmarks)
            slot = self._free_slots.pop() if self._free_slots else len(self._slots)
            self._index.add(slot, lists, tags)
            self._slots[info.id], self._entries[slot] = slot, (info, lists)

    def discard(self, key: int) -> None:
        if key in self._slots:
            slot = self._slots.pop(key)
            self._index.erase(slot, self._entries.pop(slot)[1])
            self._free_slots.append(slot)

    def sharing(self, info: KeyframeInfo, landmarks: np.ndarray | None) -> set[int]:
        """The other keyframes of that trajectory with any of these landmarks."""
        if landmarks is None:
            return set()
        lists, tags = _addresses(info, landmarks)
        positions, starts, ends = self._index.runs(lists).T
        lengths = ends - starts
        postings = self._index.pool[np.arange(lengths.sum()) + (ends - lengths.cumsum()).repeat(lengths)]
        slots = np.unique(postings[postings & MAX_COUNT == tags[positions].repeat(lengths)] >> COUNT_BITS)
        others = (self._entries[slot][0] for slot in slots.tolist())
        trajectory = info.session, info.camera
        return {other.id for other in others if (other.session, other.camera) == trajectory} - {info.id}


def _addresses(info: KeyframeInfo, landmarks: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Each landmark's list and tag. Of two ids that would share a list, a keyframe keeps the first."""
    offset = hash((info.session, info.camera)) % (1 << 32)  # so that trajectories do not crowd the same lists
    ids = landmarks[landmarks >= 0].astype(np.int64) + offset
    lists, first = np.unique(ids % (1 << _LIST_BITS), return_index=True)
    return lists.astype(np.int32), (ids[first] >> _LIST_BITS & MAX_COUNT).astype(np.int32)
