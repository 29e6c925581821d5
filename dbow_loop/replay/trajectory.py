"""Trajectory files in the formats of TUM, KITTI and EuRoC."""

import re
from dataclasses import dataclass, replace
from decimal import Decimal
from pathlib import Path

import numpy as np
from scipy.spatial.transform import Rotation

from dbow_loop.errors import InputError
from dbow_loop.replay.number_table import NumberTable
from dbow_loop.replay.recording import SECOND_NS
from dbow_loop.replay.stamps import epoch_unit_ns

_TUM, _EUROC = [0, 1, 2, 3, 4, 5, 6, 7], [0, 1, 2, 3, 5, 6, 7, 4]  # the columns of t x y z qx qy qz qw
_EUROC_WIDTHS = (11, 17)  # with the velocity, and with the biases too
_EUROC_NAME = re.compile(r"p_rs_r|b_?[wa](_rs_s)?_?[xyz]\b")  # its position, or an IMU's bias
_MATRIX_WIDTHS = (12, 13, 16)  # 3×4, the same after a stamp, and 4×4
_NAMES = [
    r"(.*[._ ])?(stamp|timestamp|time|t|secs?|seconds)([._ ]?[mun]?s)?",
    *(rf"(t|p|p_.*|pos|(.*\.)?(position|translation))?[._ ]?{axis}" for axis in "xyz"),
    *(rf"(q|q_.*|quat|(.*\.)?(quaternion|orientation|rotation))[._ ]?{axis}" for axis in "xyzw"),
]
_UNITS_NS = {"s": SECOND_NS, "ms": 10**6, "us": 10**3, "ns": 1}
_TOLERANCE = 0.02  # of a rotation's length, for files with few decimals
_GAP_PERIODS, _MIN_GAP_NS = 3, SECOND_NS // 4


@dataclass(frozen=True, eq=False)
class Trajectory:
    """Poses of a body in the world."""

    stamps_ns: np.ndarray | None  # int64, rising; None for KITTI's format, whose row i is frame i
    poses: np.ndarray  # N × 4 × 4; only without stamps may one be NaN, for unknown
    euroc: bool = False  # read from a file in EuRoC's form, whose poses are those of the IMU
    lost_ns: tuple[int, ...] = ()  # the stamps of rows without a pose

    @classmethod
    def ordered(cls, stamps_ns: np.ndarray, poses: np.ndarray, source: str) -> "Trajectory":
        """Sort by stamp, and keep one known pose for each."""
        known = np.isfinite(poses).all(axis=(1, 2))
        lost_ns = tuple(np.setdiff1d(stamps_ns[~known], stamps_ns[known]).tolist())
        stamps_ns, poses = stamps_ns[known], poses[known]
        order = np.lexsort((*poses[:, :3, 3].T, stamps_ns))
        unique, first = np.unique(stamps_ns[order], return_index=True)
        if len(unique) < 2:
            raise InputError(f"{source} has fewer than two poses with different stamps")
        # Motion capture repeats a stamp now and then, and joined files repeat whole rows.
        moved = np.diff(poses[order, :3, 3], axis=0).any(axis=1)
        if (moved & (np.diff(stamps_ns[order]) == 0)).sum() > len(unique) / 10:
            raise InputError(
                f"{source} has many different poses with the same stamp; "
                "were the stamps rounded, or did the clock restart?"
            )
        return cls(unique, poses[order[first]], lost_ns=lost_ns)

    def at(self, stamps_ns: np.ndarray) -> np.ndarray:
        """Interpolate the poses; NaN beyond the ends and within gaps."""
        own = self.stamps_ns
        assert own is not None, "poses without stamps go by position"
        poses = np.full((len(stamps_ns), 4, 4), np.nan)
        if len(own) < 2:
            return poses
        period = np.median(np.diff(own))
        after = np.clip(np.searchsorted(own, stamps_ns), 1, len(own) - 1)
        since, until = stamps_ns - own[after - 1], own[after] - stamps_ns
        bridged = (since >= 0) & (until >= 0) & (since + until <= max(_GAP_PERIODS * period, _MIN_GAP_NS))
        touching = np.minimum(abs(since), abs(until)) <= min(period / 2, SECOND_NS // 50)
        if (known := bridged | touching).any():
            share = np.where(bridged, since / (since + until), abs(until) < abs(since))[known, None]
            start, end = self.poses[after[known] - 1], self.poses[after[known]]
            turn = Rotation.from_matrix(start[:, :3, :3].transpose(0, 2, 1) @ end[:, :3, :3]).as_rotvec()
            start[:, :3, :3] = start[:, :3, :3] @ Rotation.from_rotvec(share * turn).as_matrix()
            start[:, :3, 3] += share * (end[:, :3, 3] - start[:, :3, 3])
            poses[known] = start
        return poses


def read_trajectory(path: Path) -> Trajectory:
    """Read any of the formats, told by the header or else by the number of columns."""
    table = NumberTable(path)
    rows = list(table)
    lines = np.array([row.line for row in rows])
    values = np.array([row.cells for row in rows], float)
    width = values.shape[1]
    header = table.header
    columns = _named_columns(path, header)
    if columns is None and width in _MATRIX_WIDTHS:
        poses, time = _from_matrices(path, lines, values[:, width % 2 :][:, :12]), 0
        if width % 2 == 0:
            return Trajectory(None, poses)
    else:
        columns = columns or _usual_columns(path, rows[0].line, rows[0].cells)
        _check_quaternions(path, lines, values[:, columns[4:]])
        poses, time = poses_from(values[:, columns[1:]]), columns[0]
    stamps = _stamps_ns(
        path, lines, [Decimal(row.cells[time]) for row in rows], header[time] if header else ""
    )
    euroc = (columns == _EUROC and width in _EUROC_WIDTHS) or any(map(_EUROC_NAME.match, header))
    return replace(Trajectory.ordered(stamps, poses, str(path)), euroc=euroc)


def poses_from(rows: np.ndarray) -> np.ndarray:
    """Turn rows of x y z qx qy qz qw into 4×4 poses; NaN where a row is no pose."""
    poses = np.full((len(rows), 4, 4), np.nan)
    if (known := np.isfinite(rows).all(axis=1) & rows[:, 3:].any(axis=1)).any():
        poses[known] = np.eye(4)
        poses[known, :3, :3] = Rotation.from_quat(rows[known, 3:]).as_matrix()
        poses[known, :3, 3] = rows[known, :3]
    return poses


def _named_columns(path: Path, header: list[str]) -> list[int] | None:
    names = [name.partition("[")[0] for name in header]
    found = [[index for index, name in enumerate(names) if re.fullmatch(pattern, name)] for pattern in _NAMES]
    if not all(found[1:]):
        return None
    if not found[0] and min(map(min, found[1:])) != 1:
        raise InputError(f"{path} names no column of stamps; call it timestamp")
    # `rostopic echo -p` gives the recorder's time first, and then the header's.
    time = next((index for index in found[0] if "stamp" in names[index]), (found[0] or [0])[0])
    return [time, *(indices[0] for indices in found[1:])]


def _usual_columns(path: Path, line: int, cells: list[str]) -> list[int]:
    if len(cells) in _EUROC_WIDTHS:
        return _EUROC
    if len(cells) != len(_TUM):
        raise InputError(
            f"{path}, line {line}: {len(cells)} numbers, but a trajectory has 8 "
            "(TUM: stamp x y z qx qy qz qw), 12 (KITTI) or 17 (EuRoC), or a header with those names"
        )
    if path.suffix.lower() == ".csv" and float(cells[0]) > 1e17:
        raise InputError(
            f"{path} could be in TUM's order or EuRoC's; start it with the line that fits, "
            "'stamp,x,y,z,qx,qy,qz,qw' or 'stamp,x,y,z,qw,qx,qy,qz'"
        )
    return _TUM


def _check_quaternions(path: Path, lines: np.ndarray, quaternions: np.ndarray) -> None:
    lengths = np.linalg.norm(quaternions, axis=1)
    # NaN and all zeros are how trackers write that they were lost.
    if (wrong := (abs(lengths - 1) > _TOLERANCE) & (lengths > 0)).any():
        raise InputError(
            f"{path}, line {lines[wrong][0]}: the quaternion's length is {lengths[wrong][0]:.3g}, not 1; "
            "are the columns stamp x y z qx qy qz qw?"
        )


def _from_matrices(path: Path, lines: np.ndarray, values: np.ndarray) -> np.ndarray:
    poses = np.tile(np.eye(4), (len(values), 1, 1))
    poses[:, :3] = values.reshape(-1, 3, 4)
    poses[~np.isfinite(values).all(axis=1)] = np.nan
    errors = abs(poses[:, :3, :3] @ poses[:, :3, :3].transpose(0, 2, 1) - np.eye(3)).max(axis=(1, 2))
    if (wrong := errors > 2 * _TOLERANCE).any():
        raise InputError(
            f"{path}, line {lines[wrong][0]}: the numbers are not a pose's 3×4 matrix, row by row"
        )
    return poses


def _stamps_ns(path: Path, lines: np.ndarray, values: list[Decimal], name: str) -> np.ndarray:
    for line, value in zip(lines, values, strict=True):
        if not value.is_finite() or not 0 <= value < 2**62:
            raise InputError(f"{path}, line {line}: the stamp {value!s:.40} is out of range")
    stated = re.search(r"[\[_ ]([mun]?s)\]?$", name)
    step = np.median(np.diff(np.unique(np.array(values, float)))) if len(set(values)) > 1 else 0
    # A simulator's clock starts at 0, and no pose comes a day after the last.
    unit_ns = epoch_unit_ns(values) or (_UNITS_NS[stated[1]] if stated else 1 if step >= 1e5 else SECOND_NS)
    if max(values) * unit_ns >= 2**62:
        line = lines[values.index(max(values))]
        raise InputError(f"{path}, line {line}: the stamp {max(values)} is not in the unit of the others")
    return np.array([round(value * unit_ns) for value in values], np.int64)
