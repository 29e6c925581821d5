"""Lines of numbers. NumPy's own text readers take longer than ORB-SLAM does, and far longer before 1.23."""

from typing import NamedTuple

import numpy as np

from dbow_loop.errors import InputError
from dbow_loop.support.kernels import kernel
from dbow_loop.vocabulary.descriptors import DESCRIPTOR_BYTES

_ID, _BYTE, _WEIGHT = range(3)
ID = [_ID]
DESCRIPTOR = [_BYTE] * DESCRIPTOR_BYTES
WEIGHT = [_WEIGHT]

_WEIGHT_CHARACTERS = 32
_NEWLINE, _SPACE, _ZERO = b"\n 0"


class Table(NamedTuple):
    ids: np.ndarray  # a column per ID
    descriptors: np.ndarray
    weights: np.ndarray


def read_table(text: bytes, start: int, columns: list[int], row_name: str) -> Table:
    """Read text[start:], each of whose lines is blank or holds `columns`, such as ID + WEIGHT."""
    most_rows = min(text.count(b"\n"), len(text) // (2 * len(columns))) + 1
    ids = np.empty((most_rows, columns.count(_ID)), np.int64)
    descriptors = np.empty((most_rows, columns.count(_BYTE)), np.uint8)
    weights = np.zeros((most_rows, _WEIGHT_CHARACTERS * columns.count(_WEIGHT)), np.uint8)
    rows, whole = _scan(np.frombuffer(text, np.uint8)[start:], np.array(columns), ids, descriptors, weights)
    if not whole:
        raise InputError(
            f"{row_name} {rows + 1} is cut short or malformed: it should be {len(columns)} numbers"
        )
    try:
        numbers = weights[:rows].ravel().view(f"S{_WEIGHT_CHARACTERS}").astype(np.float64)
    except ValueError as error:
        raise InputError("a weight is not a number") from error
    return Table(ids[:rows], descriptors[:rows], numbers)


@kernel(nogil=True)
def _scan(
    text: np.ndarray, columns: np.ndarray, ids: np.ndarray, descriptors: np.ndarray, weights: np.ndarray
) -> tuple[int, bool]:
    """Returns the number of good rows, and whether they are all of the text."""
    row = column = id_count = byte_count = at = 0
    while at <= len(text):
        if at == len(text) or text[at] == _NEWLINE:
            if 0 < column < len(columns):
                return row, False
            row += column > 0
            column = id_count = byte_count = 0
            at += 1
            continue
        if _is_blank(text[at]):
            at += 1
            continue
        if column == len(columns):
            return row, False

        kind, value, start = columns[column], 0, at
        while at < len(text) and not _is_blank(text[at]):
            if kind == _WEIGHT:
                if at - start == _WEIGHT_CHARACTERS or text[at] < _SPACE:
                    return row, False
                weights[row, at - start] = text[at]
            else:
                digit = text[at] - _ZERO
                value = 10 * value + digit
                if not 0 <= digit <= 9 or value >> (8 if kind == _BYTE else 31):
                    return row, False
            at += 1
        if kind == _ID:
            ids[row, id_count] = value
            id_count += 1
        elif kind == _BYTE:
            descriptors[row, byte_count] = value
            byte_count += 1
        column += 1
    return row, True


@kernel(nogil=True, inline="always")
def _is_blank(character: int) -> bool:
    return character == _SPACE or 9 <= character <= 13  # tab to carriage return
