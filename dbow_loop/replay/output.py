"""The files that a run writes."""

import csv
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager
from io import StringIO
from pathlib import Path

import numpy as np

from dbow_loop.config import Config
from dbow_loop.errors import InputError
from dbow_loop.map.store import StoredLoop
from dbow_loop.parameter_file import write_config
from dbow_loop.replay.csv_table import start_table
from dbow_loop.replay.details import FRAME_COLUMNS, FRAMES, MATCH_COLUMNS, MATCHES, frame_row, match_row
from dbow_loop.replay.stamps import format_stamp
from dbow_loop.result import Loop, PoseKind, Result
from dbow_loop.support.array_file import replacing

Row = Mapping[str, object]

LOOPS, RETRACTED, CANDIDATES = "loops.csv", "retracted.csv", "candidates.csv"
PARAMETERS = "params_used.yaml"
METRICS, REPORT = "metrics.json", "report.html"  # which `eval` adds
POSE_COLUMNS = ("tx", "ty", "tz", "qx", "qy", "qz", "qw")
_COVARIANCE = tuple(f"cov_{row}{column}" for row in range(6) for column in range(row, 6))
COLUMNS = (
    *(f"{side}_{what}" for what in ("index", "session", "camera", "stamp") for side in ("query", "match")),
    *("score", "inliers", "evidence", "pose", *POSE_COLUMNS, *_COVARIANCE),
)
_RUN_COLUMNS = (*COLUMNS, "reported_index")


@contextmanager
def run_output(folder: Path, config: Config) -> Iterator[Callable[[str, Result], None]]:
    """Give a function that writes one frame's result, under the frame's name.

    Files are named *.partial until the run succeeds, so a failed one neither destroys an earlier run nor
    passes for a whole one, and what it did find is kept.
    """
    if folder.exists() and not folder.is_dir():
        raise InputError(f"{folder} is a file, and the output needs a folder")
    folder.mkdir(parents=True, exist_ok=True)
    columns = {FRAMES: FRAME_COLUMNS, MATCHES: MATCH_COLUMNS}
    columns |= dict.fromkeys((CANDIDATES, RETRACTED, LOOPS), _RUN_COLUMNS)
    retracted: dict[tuple[str, ...], Row] = {}
    partial = {name: folder / f"{name}.partial" for name in (PARAMETERS, *columns)}
    write_config(config, partial[PARAMETERS])
    with ExitStack() as stack:
        tables = {}
        for name in columns:
            file = stack.enter_context(partial[name].open("w", newline="", encoding="utf-8"))
            tables[name] = start_table(file, columns[name])

        def write(name: str, result: Result) -> None:
            tables[FRAMES].writerow(frame_row(name, result))
            tables[MATCHES].writerows(map(match_row, result.loops))
            reported = {"reported_index": result.keyframe and result.keyframe.index}
            tables[LOOPS].writerows(loop_row(loop) | reported for loop in result.loops)
            tables[CANDIDATES].writerows(loop_row(loop) | reported for loop in result.candidates)
            retracted.update((_pair(row), row) for row in map(loop_row, result.retracted))

        yield write
    if retracted:
        _move_rows(retracted, partial[LOOPS], partial[RETRACTED])
    if (folder / LOOPS).exists():  # these would pass for the new run's
        for name in (METRICS, REPORT):
            (folder / name).unlink(missing_ok=True)
    for name, path in partial.items():
        path.replace(folder / name)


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
