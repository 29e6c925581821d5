"""For each word, the keyframes that hold it and how often.

A posting is one uint32: the keyframe's slot and the word's count. A word's list is a chain of chunks in one
pool, newest first. Chunks grow from 2 to 128 cells along the chain and never move, so short lists waste
little, long ones read quickly and no add ever copies the index. A chunk's last cell links to the one before.
"""

from typing import Any

import numpy as np

from dbow_loop.support.intrinsics import prefetch
from dbow_loop.support.kernels import kernel

COUNT_BITS = 12
MAX_COUNT = (1 << COUNT_BITS) - 1
MAX_SLOTS = 1 << (32 - COUNT_BITS)

_CELLS = np.array([2, 4, 8, 16, 32, 64, 128])  # of a list's first chunk, its second, ... and all later ones
_ROOM = _CELLS - (np.arange(len(_CELLS)) > 0)  # postings in each: the first needs no link
_BEFORE = _ROOM.cumsum() - _ROOM  # postings in the chunks before
_LARGEST = len(_CELLS) - 1
_LARGEST_ROOM = int(_ROOM[-1])
_BEFORE_LARGEST = int(_BEFORE[-1])
_RANK_OF_POSTING = np.arange(_LARGEST + 1).repeat(_ROOM)
_NEWEST, _LENGTH = 0, 1  # the columns of `_lists`
_POOL_STEP = 1 << 18
_LOOK_AHEAD = 8
_CELLS_PER_CACHE_LINE = 16


class InvertedIndex:
    """Callers pass distinct, valid int32 words: the kernels check nothing."""

    def __init__(self, word_count: int) -> None:
        self._lists = np.zeros((word_count, 2), np.uint32)
        self.pool = np.zeros(_POOL_STEP, np.uint32)
        self._free = np.zeros(len(_CELLS), np.int64)  # a chain of unused chunks of each size; 0 ends it
        self._used = 1

    def lengths(self, words: np.ndarray) -> np.ndarray:
        """The number of keyframes that hold each word."""
        return self._lists.take(words, axis=0)[:, _LENGTH]

    def runs(self, words: np.ndarray) -> np.ndarray:
        """Rows of (position in `words`, start, end) in rising position: pool[start:end] are its postings."""
        return _find_runs(self._lists, self.pool, words)

    def add(self, slot: int, words: np.ndarray, counts: np.ndarray) -> None:
        needed = self._used + len(words) * int(_CELLS[-1])
        if needed > len(self.pool):
            # In place: realloc remaps a large block's pages instead of copying them.
            self.pool.resize(needed + _POOL_STEP, refcheck=False)
        self._used = _append(self._lists, self.pool, self._free, self._used, slot, words, counts)

    def erase(self, slot: int, words: np.ndarray) -> None:
        _remove(self._lists, self.pool, self._free, slot, words, self.runs(words))


@kernel(nogil=True, inline="always")
def prefetch_run(pool: np.ndarray, runs: np.ndarray, current: int) -> None:
    """Start loading the postings that a loop over `runs` will soon reach."""
    ahead = min(current + _LOOK_AHEAD, len(runs) - 1)
    for cell in range(runs[ahead, 1], runs[ahead, 2] + _CELLS_PER_CACHE_LINE - 1, _CELLS_PER_CACHE_LINE):
        prefetch(pool, cell)


@kernel(nogil=True, inline="always")
def _locate(posting: Any) -> tuple[int, int]:
    """The rank in its chain of the chunk that holds a list's n-th posting, and the place within it."""
    if posting < _BEFORE_LARGEST:
        rank = _RANK_OF_POSTING[posting]
        return rank, posting - _BEFORE[rank]
    beyond = posting - _BEFORE_LARGEST
    return _LARGEST + beyond // _LARGEST_ROOM, beyond % _LARGEST_ROOM


@kernel(nogil=True)
def _find_runs(lists: np.ndarray, pool: np.ndarray, words: np.ndarray) -> np.ndarray:
    for word in words:
        prefetch(lists, 2 * word)
    total = 0
    for word in words:
        if lists[word, _LENGTH]:
            total += _locate(lists[word, _LENGTH] - 1)[0] + 1
    runs = np.empty((total, 3), np.int64)

    walks = np.empty((len(words), 2), np.int64)  # the row and rank of the last chunk found in each chain
    walking = 0
    row = 0
    for position in range(len(words)):
        length = lists[words[position], _LENGTH]
        if length:
            rank, place = _locate(length - 1)
            start = np.int64(lists[words[position], _NEWEST])
            runs[row, 0], runs[row, 1], runs[row, 2] = position, start, start + place + 1
            walks[walking, 0], walks[walking, 1] = row, rank
            walking += rank > 0
            row += rank + 1

    # One link of every chain at a time, so that the waits for memory overlap.
    while walking:
        unfinished = 0
        for walk in range(walking):
            row, rank = walks[walk, 0], walks[walk, 1]
            start = np.int64(pool[runs[row, 1] + _ROOM[min(rank, _LARGEST)]])
            end = start + _ROOM[min(rank - 1, _LARGEST)]
            prefetch(pool, end)
            runs[row + 1, 0], runs[row + 1, 1], runs[row + 1, 2] = runs[row, 0], start, end
            walks[unfinished, 0], walks[unfinished, 1] = row + 1, rank - 1
            unfinished += rank > 1
        walking = unfinished
    return runs


@kernel(nogil=True)
def _append(
    lists: np.ndarray,
    pool: np.ndarray,
    free: np.ndarray,
    used: int,
    slot: int,
    words: np.ndarray,
    counts: np.ndarray,
) -> int:
    for word in words:
        prefetch(lists, 2 * word)
    for i in range(len(words)):
        ahead = words[min(i + _LOOK_AHEAD, len(words) - 1)]
        prefetch(pool, lists[ahead, _NEWEST] + _locate(np.int64(lists[ahead, _LENGTH]))[1])
        word = words[i]
        rank, place = _locate(np.int64(lists[word, _LENGTH]))
        if place == 0:
            size = min(rank, _LARGEST)
            chunk = free[size]
            if chunk:
                free[size] = pool[chunk]
            else:
                chunk = used
                used += _CELLS[size]
            pool[chunk + _CELLS[size] - 1] = lists[word, _NEWEST]
            lists[word, _NEWEST] = chunk
        pool[lists[word, _NEWEST] + place] = slot << COUNT_BITS | counts[i]
        lists[word, _LENGTH] += 1
    return used


@kernel(nogil=True)
def _remove(
    lists: np.ndarray, pool: np.ndarray, free: np.ndarray, slot: int, words: np.ndarray, runs: np.ndarray
) -> None:
    done = -1
    for run in range(len(runs)):
        prefetch_run(pool, runs, run)
        if runs[run, 0] == done:
            continue
        for cell in range(runs[run, 1], runs[run, 2]):
            if pool[cell] >> COUNT_BITS == slot:
                done = runs[run, 0]
                word = words[done]
                lists[word, _LENGTH] -= 1
                rank, place = _locate(np.int64(lists[word, _LENGTH]))
                chunk = lists[word, _NEWEST]
                pool[cell] = pool[chunk + place]  # the list's last posting fills the gap
                if place == 0:
                    size = min(rank, _LARGEST)
                    lists[word, _NEWEST] = pool[chunk + _CELLS[size] - 1]
                    pool[chunk] = free[size]
                    free[size] = chunk
                break
