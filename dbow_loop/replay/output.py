"""The files that a run writes."""

import csv
import re
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager
from io import StringIO
from pathlib import Path

import numpy as np

from dbow_loop.config import Config
from dbow_loop.errors import InputError
from dbow_loop.graph.trajectory import Trajectory
from dbow_loop.map.store import StoredLoop
from dbow_loop.parameter_file import write_config
from dbow_loop.replay.csv_table import start_table
from dbow_loop.replay.details import FRAME_COLUMNS, FRAMES, MATCH_COLUMNS, MATCHES, frame_row, match_row
from dbow_loop.replay.stamps import format_stamp
from dbow_loop.result import Loop, PoseKind, Result
from dbow_loop.support import rigid
from dbow_loop.support.array_file import replacing

Row = Mapping[str, object]

LOOPS, RETRACTED, CANDIDATES = "loops.csv", "retracted.csv", "candidates.csv"
PARAMETERS, TRAJECTORY, ODOMETRY = "params_used.yaml", "trajectory.tum", "odometry.tum"
METRICS, REPORT = "metrics.json", "report.html"  # which `eval` adds
POSE_COLUMNS = ("tx", "ty", "tz", "qx", "qy", "qz", "qw")
_COVARIANCE = tuple(f"cov_{row}{column}" for row in range(6) for column in range(row, 6))
COLUMNS = (
    *(f"{side}_{what}" for what in ("index", "session", "camera", "stamp") for side in ("query", "match")),
    *("score", "inliers", "evidence", "pose", *POSE_COLUMNS, *_COVARIANCE),
)
_RUN_COLUMNS = (*COLUMNS, "reported_index")


class RunOutput:
    """Takes a run's results, within `run_output`."""

    def __init__(self, folder: Path, files: ExitStack) -> None:
        self.partial: dict[str, Path] = {}  # by the name that each file will get
        self.retracted: dict[tuple[str, ...], Row] = {}
        self._folder, self._tables = folder, {}
        columns = {FRAMES: FRAME_COLUMNS, MATCHES: MATCH_COLUMNS}
        for name, own in (columns | dict.fromkeys((CANDIDATES, RETRACTED, LOOPS), _RUN_COLUMNS)).items():
            file = files.enter_context(self.path(name).open("w", newline="", encoding="utf-8"))
            self._tables[name] = start_table(file, own)

    def path(self, name: str) -> Path:
        return self.partial.setdefault(name, self._folder / f"{name}.partial")

    def write(self, name: str, result: Result) -> None:
        """One frame's result, under the frame's name."""
        self._tables[FRAMES].writerow(frame_row(name, result))
        loops = sorted(result.loops, key=lambda loop: loop.query.id)  # as the node publishes them
        self._tables[MATCHES].writerows(map(match_row, loops))
        reported = {"reported_index": result.keyframe and result.keyframe.index}
        self._tables[LOOPS].writerows(loop_row(loop) | reported for loop in loops)
        self._tables[CANDIDATES].writerows(loop_row(loop) | reported for loop in result.candidates)
        self.retract(result.retracted)

    def retract(self, loops: Iterable[Loop]) -> None:
        self.retracted.update((_pair(row), row) for row in map(loop_row, loops))

    def write_trajectory(self, trajectory: Trajectory) -> None:
        """The second rig's files are trajectory_2.tum and odometry_2.tum, and so on."""
        for number, rig in enumerate(trajectory.rigs, 1):
            rows, suffix = list(trajectory.rows(rig)), f"_{number}." if number > 1 else "."
            for name, column in ((TRAJECTORY, "pose"), (ODOMETRY, "odometry")):
                text = tum_text((row.stamp_ns, getattr(row, column)) for row in rows)
                self.path(name.replace(".", suffix)).write_text(text)


@contextmanager
def run_output(folder: Path, config: Config) -> Iterator[RunOutput]:
    """Files are named *.partial until the run succeeds, so a failed one neither destroys an earlier run nor
    passes for a whole one, and what it did find is kept.
    """
    if folder.exists() and not folder.is_dir():
        raise InputError(f"{folder} is a file, and the output needs a folder")
    folder.mkdir(parents=True, exist_ok=True)
    with ExitStack() as files:
        output = RunOutput(folder, files)
        write_config(config, output.path(PARAMETERS))
        yield output
    if output.retracted:
        _move_rows(output.retracted, output.path(LOOPS), output.path(RETRACTED))
    if (folder / LOOPS).exists():  # these would pass for the new run's
        stale = [METRICS, REPORT]
        for odometry in folder.glob("odometry*.tum"):  # a run writes pairs, so a lone file is the user's
            pair = [odometry.name, odometry.name.replace("odometry", "trajectory")]
            if re.fullmatch(r"odometry(_\d+)?", odometry.stem) and (folder / pair[1]).exists():
                stale += pair
        for name in stale:
            (folder / name).unlink(missing_ok=True)
    for name in sorted(output.partial, key=lambda name: name == LOOPS):  # which marks a run as whole
        output.path(name).replace(folder / name)


def tum_text(poses: Iterable[tuple[int, np.ndarray]]) -> str:
    """Stamped poses as lines of `seconds x y z qx qy qz qw`."""
    rows = ([format_stamp(stamp), *map("{:.9f}".format, rigid.to_values(pose))] for stamp, pose in poses)
    return "".join(" ".join(row) + "\n" for row in rows)


def _move_rows(retracted: dict[tuple[str, ...], Row], source: Path, target: Path) -> None:
    """A loop of this run moves as it was reported. One that came with the map has no `reported_index`."""
    with source.open(newline="", encoding="utf-8") as file:
        rows = {_pair(row): row for row in csv.DictReader(file)}
    moved = [rows.pop(pair, row) for pair, row in retracted.items()]
    write_table(target, _RUN_COLUMNS, moved)
    write_table(source, _RUN_COLUMNS, rows.values())


def _pair(row: Row) -> tuple[str, ...]:
    return tuple(str(row[f"{side}_{what}"]) for side in ("query", "match") for what in ("session", "index"))


def write_table(path: Path, columns: Sequence[str], rows: Iterable[Row]) -> None:
    text = StringIO()
    start_table(text, columns).writerows(rows)
    with replacing(path) as file:
        file.write(text.getvalue().encode())


def loop_row(loop: Loop | StoredLoop) -> dict[str, object]:
    row: dict[str, object] = {
        "score": float(loop.score),  # in full, so that a threshold on it picks the same rows as min_score
        "inliers": loop.inliers,
        "evidence": loop.evidence.name.lower(),
        "pose": loop.pose.kind.name.lower(),
    }
    if loop.pose.kind:
        row |= zip(POSE_COLUMNS, loop.pose.values.tolist(), strict=True)
    if loop.pose.kind is PoseKind.METRIC:
        row |= zip(_COVARIANCE, loop.pose.covariance[np.triu_indices(6)].tolist(), strict=True)
    for side, keyframe in (("query", loop.query), ("match", loop.match)):
        row[f"{side}_index"] = keyframe.index
        row[f"{side}_session"] = keyframe.session
        row[f"{side}_camera"] = keyframe.camera
        row[f"{side}_stamp"] = format_stamp(keyframe.stamp_ns)
    return row
