"""The files that a run writes."""

import csv
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path

from dbow_loop.config import Config
from dbow_loop.errors import InputError
from dbow_loop.parameter_file import write_config
from dbow_loop.replay.stamps import format_stamp
from dbow_loop.result import Loop, Result

LOOPS, CANDIDATES, PARAMETERS = "loops.csv", "candidates.csv", "params_used.yaml"
COLUMNS = (
    *(f"{side}_{what}" for what in ("index", "session", "camera", "stamp") for side in ("query", "match")),
    *("score", "inliers", "evidence", "pose", "tx", "ty", "tz", "qx", "qy", "qz", "qw"),
)


@contextmanager
def run_output(folder: Path, config: Config) -> Iterator[Callable[[Result], None]]:
    """Give a function that writes one result.

    Files are named *.partial until the run succeeds, so a failed one neither destroys an earlier run nor
    passes for a whole one, and what it did find is kept.
    """
    if folder.exists() and not folder.is_dir():
        raise InputError(f"{folder} is a file, and the output needs a folder")
    folder.mkdir(parents=True, exist_ok=True)
    partial = {name: folder / f"{name}.partial" for name in (PARAMETERS, CANDIDATES, LOOPS)}
    write_config(config, partial[PARAMETERS])
    with ExitStack() as stack:
        tables = {}
        for name in (LOOPS, CANDIDATES):
            file = stack.enter_context(partial[name].open("w", newline="", encoding="utf-8"))
            tables[name] = csv.DictWriter(file, COLUMNS, lineterminator="\n")
            tables[name].writeheader()

        def write(result: Result) -> None:
            tables[LOOPS].writerows(map(_row, result.loops))
            tables[CANDIDATES].writerows(map(_row, result.candidates))

        yield write
    for name, path in partial.items():
        path.replace(folder / name)


def _row(loop: Loop) -> dict[str, object]:
    row: dict[str, object] = {
        "score": float(loop.score),  # in full, so that a threshold on it picks the same rows as min_score
        "inliers": loop.inliers,
        "evidence": loop.evidence.name.lower(),
        "pose": "none",
    }
    for side, keyframe in (("query", loop.query), ("match", loop.match)):
        row[f"{side}_index"] = keyframe.index
        row[f"{side}_session"] = keyframe.session
        row[f"{side}_camera"] = keyframe.camera
        row[f"{side}_stamp"] = format_stamp(keyframe.stamp_ns)
    return row
