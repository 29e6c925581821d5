"""A run's files as arrays. A frame is known by its position in the input, from 0."""

import csv
from array import array
from collections import Counter, defaultdict
from collections.abc import Callable, Collection, Mapping
from dataclasses import dataclass, field
from decimal import Decimal
from pathlib import Path
from typing import NamedTuple

import numpy as np

from dbow_loop.config import Config
from dbow_loop.errors import InputError
from dbow_loop.parameter_file import load_config
from dbow_loop.replay import Recording
from dbow_loop.replay.details import FRAMES, MATCHES
from dbow_loop.replay.number_table import NumberTable
from dbow_loop.replay.output import (
    CANDIDATES,
    LOOPS,
    ODOMETRY,
    PARAMETERS,
    POSE_COLUMNS,
    RETRACTED,
    TRAJECTORY,
)
from dbow_loop.replay.trajectory import poses_from
from dbow_loop.result import PoseKind

ELSEWHERE = -1  # the position of a keyframe that came with the map, not with this input
_SIDES = ("query", "match")
Row = dict[str, str]


@dataclass(frozen=True, eq=False)
class Pairs:
    """Judged pairs of frames, in columns."""

    query: np.ndarray
    match: np.ndarray
    score: np.ndarray
    inliers: np.ndarray
    kind: np.ndarray  # of the pose
    delay: np.ndarray  # frames from the query to the one that reported the pair
    pose: np.ndarray  # tx ty tz qx qy qz qw

    @classmethod
    def of(cls, values: Collection[float]) -> "Pairs":
        """From the rows' values, one after the other."""
        table = np.array(values, float).reshape(-1, 6 + len(POSE_COLUMNS))
        query, match, inliers, kind, delay = table[:, [0, 1, 3, 4, 5]].astype(np.int64).T
        return cls(query, match, table[:, 2], inliers, kind, delay, table[:, 6:])

    def __len__(self) -> int:
        return len(self.query)


class Outcome(NamedTuple):
    """What became of a frame."""

    name: str
    size: tuple[int, int] | None = None  # of a keyframe
    stage: str = ""  # that stopped it
    parameter: str = ""
    reason: str = ""


@dataclass(eq=False)
class Run:
    """Only loops.csv is needed, so another program's loops can be scored too."""

    folder: Path
    config: Config | None = None
    stamps_ns: list[int] = field(default_factory=list)
    cameras: list[str] = field(default_factory=list)
    outcomes: list[Outcome] = field(default_factory=list)
    positions: dict[tuple[int, int], int] = field(default_factory=dict)  # of keyframes, by session and index
    milliseconds: dict[str, list[float]] = field(default_factory=lambda: defaultdict(list))  # by step
    loops: Pairs = field(init=False)
    retracted: Pairs = field(default_factory=lambda: Pairs.of([]))  # no longer among the loops
    candidates: Pairs | None = None
    path: np.ndarray | None = None  # the body's corrected pose at each frame, or NaN
    odometry: np.ndarray | None = None  # likewise
    in_map: Mapping[tuple[int, int], int] = field(default_factory=dict)  # see `MappedKeyframes.positions`

    @classmethod
    def load(
        cls,
        folder: Path,
        recording: Recording | None = None,
        in_map: Mapping[tuple[int, int], int] | None = None,
    ) -> "Run":
        """Give the `recording` of a run that was made earlier, to check that it is the run's input."""
        if not (folder / LOOPS).is_file():
            raise InputError(f"{folder} is not the folder of a run: it has no {LOOPS}")
        run = cls(folder, config_of(folder), in_map=in_map or {})
        if (folder / FRAMES).is_file():
            _each_row(folder / FRAMES, run._add_frame)
        if recording is not None:
            run._tie_to([(record.name, record.stamp_ns, record.camera) for record in recording.records()])
        run.loops = run._pairs(folder / LOOPS)
        if (folder / RETRACTED).is_file():
            run.retracted = run._pairs(folder / RETRACTED, also_of_map=True)
        if (folder / CANDIDATES).is_file():
            run.candidates = run._pairs(folder / CANDIDATES)
        if (folder / TRAJECTORY).is_file() and (folder / ODOMETRY).is_file():
            run.path, run.odometry = run._poses(folder / TRAJECTORY), run._poses(folder / ODOMETRY)
        return run

    @property
    def is_keyframe(self) -> np.ndarray:
        return np.array([outcome.size is not None or not self.positions for outcome in self.outcomes])

    def matches(self, pairs: Collection[tuple[int, int]]) -> dict[tuple[int, int], np.ndarray]:
        """Some inliers of these loops: rows of x y in the query and x y in the match."""
        found = {}

        def take(row: Row) -> None:
            if (pair := self._pair(row)) in pairs:
                found[pair] = np.array(row["pixels"].split(), float).reshape(-1, 4)

        if (self.folder / MATCHES).is_file():
            _each_row(self.folder / MATCHES, take)
        return found

    def _tie_to(self, frames: list[tuple[str, int, str]]) -> None:
        stamps_ns = [stamp_ns for _, stamp_ns, _ in frames]
        if not self.outcomes:
            self.stamps_ns, self.outcomes = stamps_ns, [Outcome(name) for name, _, _ in frames]
            self.cameras = [camera for _, _, camera in frames]
        elif len(frames) != len(self.outcomes):
            raise InputError(
                f"the run {self.folder} had {len(self.outcomes)} frames, and this input has {len(frames)}"
            )
        elif stamps_ns != self.stamps_ns:
            raise InputError(
                f"the run {self.folder} had other stamps; give its input, and its --rate if it had one"
            )

    def _add_frame(self, row: Row) -> None:
        size = None
        if row["index"]:
            size = int(row["width"]), int(row["height"])
            self.positions[int(row["session"]), int(row["index"])] = len(self.outcomes)
        self.stamps_ns.append(int(Decimal(row["stamp"]).scaleb(9)))
        self.cameras.append(row["frame_id"])
        self.outcomes.append(Outcome(row["name"], size, row["stage"], row["parameter"], row["reason"]))
        spent = {
            step: float(value) for step, value in (cell.split("=") for cell in row["milliseconds"].split())
        }
        for step, value in spent.items():
            self.milliseconds[step].append(value)
        if size:
            self.milliseconds["keyframe"].append(sum(spent.values()))

    def _pairs(self, path: Path, also_of_map: bool = False) -> Pairs:
        values = array("d")

        def take(row: Row) -> None:
            if also_of_map and self.positions and row.get("reported_index") == "":
                return  # an earlier run reported it
            delay = int(row.get("reported_index") or row["query_index"]) - int(row["query_index"])
            if delay < 0:
                raise ValueError("a loop cannot be reported before its query")
            kind = PoseKind[(row.get("pose") or "none").upper()]
            pose = [float(row[name]) for name in POSE_COLUMNS] if kind else [np.nan] * len(POSE_COLUMNS)
            score = float(row.get("score", 1))
            if not np.isfinite(score) or (kind and not np.isfinite(pose).all()):
                raise ValueError("the score or the pose is not finite")
            values.extend([*self._pair(row), score, int(row.get("inliers") or 0), kind, delay, *pose])

        _each_row(path, take)
        return Pairs.of(values)

    def _poses(self, path: Path) -> np.ndarray:
        """Each line of the file goes to the first frame of its stamp. Stamps may recur in a later session."""
        lines: dict[int, list[list[str]]] = defaultdict(list)
        for row in NumberTable(path) if path.stat().st_size else ():
            if len(row.cells) != 1 + len(POSE_COLUMNS):
                raise InputError(f"{path}, line {row.line}: a pose is stamp x y z qx qy qz qw")
            lines[int(Decimal(row.cells[0]).scaleb(9))].append(row.cells[1:])
        values, seen = np.full((len(self.stamps_ns), len(POSE_COLUMNS)), np.nan), Counter[tuple[int, str]]()
        for frame, (stamp_ns, camera) in enumerate(zip(self.stamps_ns, self.cameras, strict=True)):
            turn, seen[stamp_ns, camera] = seen[stamp_ns, camera], seen[stamp_ns, camera] + 1
            if turn < len(lines.get(stamp_ns, ())) and lines[stamp_ns][turn]:
                values[frame], lines[stamp_ns][turn] = np.array(lines[stamp_ns][turn], float), []
        return poses_from(values)

    def _pair(self, row: Row) -> tuple[int, int]:
        query, match = ((int(row.get(f"{side}_session") or 0), int(row[f"{side}_index"])) for side in _SIDES)
        if self.positions:
            if query not in self.positions:
                raise ValueError(f"frame {query[1]} is no keyframe in {FRAMES}")
            return self.positions[query], self.positions.get(match, self.in_map.get(match, ELSEWHERE))
        if query[0] != match[0]:
            raise ValueError(f"a run of several sessions needs its {FRAMES}")
        if not 0 <= match[1] < query[1] < len(self.outcomes):
            raise ValueError(f"a match is an earlier frame, and frames go from 0 to {len(self.outcomes) - 1}")
        return query[1], match[1]


def config_of(folder: Path) -> Config | None:
    return load_config(folder / PARAMETERS) if (folder / PARAMETERS).is_file() else None


def _each_row(path: Path, take: Callable[[Row], None]) -> None:
    with path.open(newline="", encoding="utf-8-sig") as file:
        rows = csv.DictReader(file, restval="", skipinitialspace=True)
        try:
            for row in rows:
                if any(row.values()):
                    take(row)
        except KeyError as error:
            raise InputError(f"{path}, line {rows.line_num}: {error} is missing or unknown") from None
        except (ValueError, ArithmeticError, csv.Error) as error:
            raise InputError(f"{path}, line {rows.line_num}: {error}") from None
