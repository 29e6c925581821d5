"""Lists of the pairs of frames that are loops."""

from decimal import Decimal
from pathlib import Path

import numpy as np

from dbow_loop.errors import InputError
from dbow_loop.evaluation.criteria import Criteria
from dbow_loop.evaluation.truth import ListedPairs, Truth
from dbow_loop.replay.number_table import NumberRow
from dbow_loop.replay.recording import SECOND_NS
from dbow_loop.replay.stamps import epoch_unit_ns


def listed_truth(path: Path, rows: list[NumberRow], stamps_ns: np.ndarray, criteria: Criteria) -> Truth:
    """Pairs of positions or, if any number cannot be one, of stamps."""
    values = np.array([row.cells for row in rows], float)
    if np.isfinite(values).all() and (values % 1 == 0).all() and values.max() < 1e9:
        frames, wrong = values.astype(np.int64), (values < 0) | (values >= len(stamps_ns))
        fault = f"is no frame; the input's go from 0 to {len(stamps_ns) - 1}"
    else:
        unit_ns = epoch_unit_ns([Decimal(np.nan_to_num(values).max())]) or SECOND_NS
        order = np.argsort(stamps_ns, kind="stable")
        stamps = stamps_ns[order].astype(float)
        frames = order[np.searchsorted((stamps[1:] + stamps[:-1]) / 2, values * unit_ns)]
        wrong = ~(abs(stamps_ns[frames] - values * unit_ns) <= np.median(np.diff(stamps)))
        fault = f"is the stamp of no image ({span(stamps_ns)})"
    if wrong.any():
        row, column = np.argwhere(wrong)[0]
        raise InputError(f"{path}, line {rows[row].line}: {rows[row].cells[column]} {fault}")
    return ListedPairs(stamps_ns, frames[:, 0], frames[:, 1], criteria)


def span(stamps_ns: np.ndarray) -> str:
    return f"{stamps_ns.min() / SECOND_NS:.3f} to {stamps_ns.max() / SECOND_NS:.3f} s"
