"""Loop matrices: MATLAB files, images and text, with a row and a column for each frame."""

from pathlib import Path
from typing import Any

import numpy as np

from dbow_loop.errors import InputError
from dbow_loop.evaluation.criteria import Criteria
from dbow_loop.evaluation.truth import GradedMatrix, Label, ListedPairs, Truth
from dbow_loop.replay.number_table import NumberTable

GRADES = (Label.FALSE, Label.RECENT, Label.NEAR, Label.LOOP)


def read_mat(path: Path) -> Any:
    """The file's only square matrix, dense or sparse."""
    from scipy.io import loadmat

    try:
        variables = loadmat(str(path))
    except NotImplementedError:
        raise InputError(f"{path} is in MATLAB's format 7.3; save it with the option -v7") from None
    except Exception as error:  # scipy raises whatever its parser meets
        raise InputError(f"{path} is not a MATLAB file, or is damaged") from error
    square = {
        name: value
        for name, value in variables.items()
        if getattr(value, "ndim", 0) == 2
        and value.shape[0] == value.shape[1] > 1
        and value.dtype.kind in "buif"
    }
    if len(square) != 1:
        raise InputError(f"{path} must hold one square matrix, and holds {', '.join(square) or 'none'}")
    return next(iter(square.values()))


def read_text(table: NumberTable) -> np.ndarray:
    rows = []
    for row in table:
        values = np.array(row.cells, float)
        if (wrong := ~np.isin(values, (1, *GRADES))).any():
            raise InputError(
                f"{table.path}, line {row.line}: a loop matrix holds 0 and 1, not {values[wrong][0]:g}"
            )
        rows.append(values.astype(np.uint8))
    return np.array(rows)


def matrix_truth(path: Path, matrix: Any, stamps_ns: np.ndarray, criteria: Criteria) -> Truth:
    count = len(stamps_ns)
    if matrix.shape != (count, count):
        raise InputError(f"{path} is {matrix.shape[0]}×{matrix.shape[1]}, but the input has {count} frames")
    dense = isinstance(matrix, np.ndarray)
    levels = set().union(*(np.unique(row).tolist() for row in (matrix if dense else [matrix.data]))) - {0}
    if dense and levels <= set(GRADES) and levels & {Label.RECENT, Label.NEAR}:
        loops = np.nonzero(matrix == Label.LOOP)
        transposed = len(loops[0]) and (loops[0] < loops[1]).all()
        return GradedMatrix(stamps_ns, (matrix.T if transposed else matrix).astype(np.uint8, copy=False))
    if len(levels) > 1:
        raise InputError(
            f"{path} has {len(levels) + 1} different values; a loop matrix has two, or 0, 64, 128 and 255"
        )
    if (np.count_nonzero(matrix) if dense else matrix.nnz) > 0.6 * count**2:
        raise InputError(f"{path} calls most pairs loops; a loop must be white or 1, the rest black or 0")
    first, second = matrix.nonzero()
    return ListedPairs(stamps_ns, first, second, criteria)
