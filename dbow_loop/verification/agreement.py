"""Spatial agreement of two keyframes' dense patches: the evidence that is left at night."""

from typing import NamedTuple

import numpy as np
from numba import njit

from dbow_loop.features.background import PATCH_LENGTH
from dbow_loop.features.dense import GRID, patches_touching
from dbow_loop.verification.spread import beyond_one_object

# Neighbouring patches overlap by three quarters, so every second one of the query tells nearly as much.
_PROBES = np.arange(GRID * GRID).reshape(GRID, GRID)[::2, ::2].ravel()
_INDEX_MASK = 1023
_MAX_RISE = 6  # patches that a match may lie above or below; sideways it may lie anywhere
_LINES, _PADDING, _BAND = GRID // 2, _MAX_RISE * GRID, (2 * _MAX_RISE + 1) * GRID
_REACH = 10  # patches; further apart, parallax hides whether two matches belong together
_OVERHANG = 2  # patches whose centre is beside an object still see it


class Agreement(NamedTuple):
    """How strongly patches choose each other and move together."""

    spread: float = 0.0  # beyond any one object
    whole: float = 0.0


def probes(patches: np.ndarray, hidden: np.ndarray | None = None) -> np.ndarray:
    """The form in which a query's patches are compared, without those that touch the `hidden` box."""
    rows = np.ascontiguousarray(patches[:, _PROBES].T, np.float32)
    if hidden is not None:
        rows[patches_touching(hidden)[_PROBES]] = 0
    return rows


def agreement(query_probes: np.ndarray, patches: np.ndarray) -> Agreement:
    # Each line of probes meets only its band of patches. Such small products BLAS keeps on this thread,
    # and they are of small whole numbers, so exact on any machine.
    padded = _padded(patches)
    step, size = padded.strides
    bands = np.ndarray((_LINES, len(padded), _BAND), np.float32, padded, 0, (2 * GRID * size, step, size))
    similarities = query_probes.reshape(_LINES, _LINES, -1) @ bands
    support = _support(similarities.reshape(len(_PROBES), _BAND))
    return Agreement(beyond_one_object(support, _OVERHANG), float(support.sum()))


@njit(cache=True)
def _padded(patches: np.ndarray) -> np.ndarray:
    padded = np.zeros((len(patches), GRID * GRID + 2 * _PADDING), np.float32)
    for component in range(len(patches)):
        inner = padded[component, _PADDING:]
        for j in range(GRID * GRID):
            inner[j] = patches[component, j]
    return padded


@njit(cache=True, fastmath=True)
def _support(similarities: np.ndarray) -> np.ndarray:
    """For each probe with a mutual match: its cosine, times the cosines of the matches that confirm it."""
    # Positive floats order like their bits. With an index in the low bits, a maximum finds its place too.
    bits = similarities.view(np.int32)
    chosen_by = np.zeros(GRID * GRID + 2 * _PADDING, np.int32)
    choices = np.empty(len(_PROBES), np.int32)
    for probe in range(len(_PROBES)):
        row, rivals = bits[probe], chosen_by[_PROBES[probe] // GRID * GRID :]
        best = np.int32(0)
        for j in range(_BAND):
            value = np.int32(row[j] & ~_INDEX_MASK)
            best = max(best, np.int32(value | j))
            rivals[j] = max(rivals[j], np.int32(value | probe))
        choices[probe] = best

    matches = np.empty((5, len(_PROBES)), np.float32)
    x, y, shift_x, shift_y, cosines = matches[0], matches[1], matches[2], matches[3], matches[4]
    count = 0
    for probe in range(len(_PROBES)):
        choice, line = choices[probe] & _INDEX_MASK, _PROBES[probe] // GRID
        if choices[probe] > _INDEX_MASK and chosen_by[line * GRID + choice] & _INDEX_MASK == probe:
            x[count], y[count] = _PROBES[probe] % GRID, line
            shift_x[count], shift_y[count] = choice % GRID - x[count], choice // GRID - _MAX_RISE
            cosines[count] = similarities[probe, choice] / PATCH_LENGTH**2
            count += 1

    support = np.zeros((GRID, GRID), np.float32)
    for i in range(count):
        confirming = np.float32(0)
        for j in range(count):
            apart = max(abs(x[i] - x[j]), abs(y[i] - y[j]))
            slip = max(abs(shift_x[i] - shift_x[j]), abs(shift_y[i] - shift_y[j]))
            together = (apart > 0) & (apart <= _REACH) & (np.float32(4) * slip <= np.float32(3) + apart)
            confirming += cosines[j] if together else np.float32(0)
        support[int(y[i]), int(x[i])] = cosines[i] * confirming
    return support
