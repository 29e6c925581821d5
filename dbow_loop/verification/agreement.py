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
    # Small whole numbers, so the product is exact whatever the BLAS.
    support = _support(query_probes @ patches.astype(np.float32))
    return Agreement(beyond_one_object(support, _OVERHANG), float(support.sum()))


@njit(cache=True, nogil=True, fastmath=True)
def _support(similarities: np.ndarray) -> np.ndarray:
    """For each probe with a mutual match: its cosine, times the cosines of the matches that confirm it."""
    # Positive floats order like their bits. With an index in the low bits, a maximum finds its place too.
    bits = similarities.view(np.int32)
    chosen_by = np.zeros(GRID * GRID, np.int32)
    choices = np.empty(len(_PROBES), np.int32)
    for probe in range(len(_PROBES)):
        line = _PROBES[probe] // GRID
        start, end = max(0, line - _MAX_RISE) * GRID, min(GRID, line + _MAX_RISE + 1) * GRID
        row, rivals = bits[probe, start:end], chosen_by[start:end]
        best = np.int32(0)
        for j in range(len(row)):
            value = np.int32(row[j] & ~_INDEX_MASK)
            best = max(best, np.int32(value | (start + j)))
            rivals[j] = max(rivals[j], np.int32(value | probe))
        choices[probe] = best

    matches = np.empty((5, len(_PROBES)), np.float32)
    x, y, shift_x, shift_y, cosines = matches[0], matches[1], matches[2], matches[3], matches[4]
    count = 0
    for probe in range(len(_PROBES)):
        choice = choices[probe] & _INDEX_MASK
        if choices[probe] > _INDEX_MASK and chosen_by[choice] & _INDEX_MASK == probe:
            x[count], y[count] = _PROBES[probe] % GRID, _PROBES[probe] // GRID
            shift_x[count], shift_y[count] = choice % GRID - x[count], choice // GRID - y[count]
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
