"""Spatial agreement of two keyframes' dense patches: the evidence that is left at night."""

import math

import numpy as np

from dbow_loop.features.dense import GRID
from dbow_loop.features.place_model import PATCH_LENGTH
from dbow_loop.support.intrinsics import TILE_COLUMNS, TILE_ROWS, multiply_tile
from dbow_loop.support.kernels import kernel

# Neighbouring patches overlap by three quarters, so every second one of the query tells nearly as much.
_PROBES = np.arange(GRID * GRID).reshape(GRID, GRID)[::2, ::2].ravel()
_INDEX_BITS = 10
_INDEX_MASK = (1 << _INDEX_BITS) - 1
_MAX_RISE = 6  # patches that a match may lie above or below; sideways it may lie anywhere
_REACH = 10  # patches; further apart, parallax hides whether two matches belong together
_NOISE = 8.0  # keeps the ratio of two tiny agreements from meaning anything
assert GRID // 2 % TILE_ROWS == GRID * GRID % TILE_COLUMNS == 0, "probes and patches must fill whole tiles"


def probes(patches: np.ndarray) -> np.ndarray:
    """The form in which a query's patches are compared: probes × pairs of components × 2."""
    return np.ascontiguousarray(patches.take(_PROBES, axis=1).T, np.int16).reshape(len(_PROBES), -1, 2)


def mirrored_probes(patches: np.ndarray, mirror: np.ndarray) -> np.ndarray:
    """The `probes` of the view flipped from left to right. `mirror` flips one patch."""
    flipped = patches.reshape(-1, GRID, GRID)[..., ::-1].reshape(patches.shape)
    own = probes(flipped)
    return np.rint(own.reshape(len(own), -1).astype(np.float32) @ mirror).astype(np.int16).reshape(own.shape)


def agreement(query_probes: np.ndarray, patches: np.ndarray) -> float:
    """The logarithm of how strongly patches choose each other and move together."""
    return math.log(_NOISE + _agreement(query_probes, np.ascontiguousarray(patches)))


@kernel(nogil=True)
def _agreement(query_probes: np.ndarray, patches: np.ndarray) -> float:
    return _support(_mutual_matches(query_probes, patches))


@kernel(nogil=True, fastmath=True)
def _mutual_matches(query_probes: np.ndarray, patches: np.ndarray) -> np.ndarray:
    """Rows of x, y, shift in x, shift in y and cosine, with a column for each probe that has a match."""
    paired = np.empty((len(patches) // 2, GRID * GRID, 2), np.int16)
    for pair in range(len(paired)):
        even, odd = patches[2 * pair], patches[2 * pair + 1]
        for j in range(GRID * GRID):
            paired[pair, j, 0], paired[pair, j, 1] = even[j], odd[j]
    similarities, chosen_by = np.empty((TILE_ROWS, GRID * GRID), np.int32), np.zeros(GRID * GRID, np.int32)
    choices, products = np.empty(len(_PROBES), np.int32), np.empty(len(_PROBES), np.float32)
    for first in range(0, len(_PROBES), TILE_ROWS):
        line = _PROBES[first] // GRID
        start, end = max(line - _MAX_RISE, 0) * GRID, min(line + _MAX_RISE + 1, GRID) * GRID
        for column in range(start - start % TILE_COLUMNS, end, TILE_COLUMNS):
            multiply_tile(query_probes[first:], paired, similarities, column)
        for probe in range(first, first + TILE_ROWS):
            best = _choose(similarities[probe - first, start:end], probe, chosen_by[start:end])
            choice = start + (best & _INDEX_MASK)
            choices[probe] = choice if best > _INDEX_MASK else -1
            products[probe] = similarities[probe - first, choice]

    matches, count = np.empty((5, len(_PROBES)), np.float32), 0
    for probe, choice in enumerate(choices):
        if choice >= 0 and chosen_by[choice] & _INDEX_MASK == probe:
            y, x = divmod(_PROBES[probe], GRID)
            matches[0, count], matches[1, count] = x, y
            matches[2, count], matches[3, count] = choice % GRID - x, choice // GRID - y
            matches[4, count] = products[probe] / PATCH_LENGTH**2
            count += 1
    return matches[:, :count].copy()


@kernel(nogil=True)
def _choose(similarities: np.ndarray, probe: int, chosen_by: np.ndarray) -> int:
    """Offer a probe to each patch and return its own best, each as a similarity above an index."""
    best = np.int32(0)
    for j in range(len(similarities)):
        value = np.int32(similarities[j] << _INDEX_BITS)
        best = max(best, np.int32(value | j))
        chosen_by[j] = max(chosen_by[j], np.int32(value | probe))
    return int(best)


@kernel(nogil=True, fastmath=True)
def _support(matches: np.ndarray) -> float:
    """The sum of each mutual match's cosine, times the cosines of the matches that confirm it."""
    x, y, shift_x, shift_y, cosines = matches[0], matches[1], matches[2], matches[3], matches[4]
    support = 0.0
    for i in range(len(cosines)):
        confirming = np.float32(0)
        for j in range(len(cosines)):
            apart = max(abs(x[i] - x[j]), abs(y[i] - y[j]))
            slip = max(abs(shift_x[i] - shift_x[j]), abs(shift_y[i] - shift_y[j]))
            together = (apart > 0) & (apart <= _REACH) & (np.float32(4) * slip <= np.float32(3) + apart)
            confirming += cosines[j] if together else np.float32(0)
        support += cosines[i] * confirming
    return support
