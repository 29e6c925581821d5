"""The metrics in words, a column for each run: the same table for the terminal and the report."""

from collections.abc import Callable, Sequence
from statistics import median
from typing import Any

Metrics = dict[str, Any]


def _share(key: str) -> Callable[[Metrics], str | None]:
    return lambda metrics: None if metrics.get(key) is None else f"{metrics[key]:.1f}%"


def _count(key: str, even_zero: bool = True) -> Callable[[Metrics], str | None]:
    return lambda metrics: (
        str(metrics[key]) if metrics.get(key) or (even_zero and metrics.get(key) == 0) else None
    )


def _spread(key: str, unit: str) -> Callable[[Metrics], str | None]:
    return lambda metrics: "{:g} / {:g}".format(*metrics[key]) + unit if key in metrics else None


def _metres(key: str) -> Callable[[Metrics], str | None]:
    return lambda metrics: f"{metrics[key]:.3f} m" if key in metrics else None


def _unless_same(key: str, other: str) -> Callable[[Metrics], str | None]:
    return lambda metrics: None if metrics.get(key) == metrics.get(other) else _share(key)(metrics)


def _highest_wrong(metrics: Metrics) -> str | None:
    return None if metrics.get("highest_wrong_score") is None else f"{metrics['highest_wrong_score']:.2f}"


def _revisits(metrics: Metrics) -> str | None:
    return f"{metrics['revisits_found']} of {len(metrics['revisits'])}" if "revisits" in metrics else None


def _delay(metrics: Metrics) -> str | None:
    delays = [
        each["delay_seconds"] for each in metrics.get("revisits", []) if each["delay_seconds"] is not None
    ]
    return f"{median(delays):.1f} / {max(delays):.1f} s" if delays else None


_ROWS: dict[str, Callable[[Metrics], str | None]] = {
    "Revisits found": _revisits,
    "Recall among keyframes": _share("keyframe_recall"),
    "False loops": _count("false_loops"),
    "False loops that were retracted": _count("false_but_retracted", even_zero=False),
    "Error of the odometry": _metres("odometry_error"),
    "Error of the corrected trajectory": _metres("trajectory_error"),
    "Error in the map, median / worst": _spread("localization_median_max", " m"),
    "Frames": _count("frames"),
    "Frames with a pose": _count("frames_with_pose"),
    "Keyframes": _count("keyframes"),
    "Loop frames in the truth": _count("loop_frames"),
    "Loops": _count("loops"),
    "Loops that were retracted": _count("retracted_loops", even_zero=False),
    "Loops too recent to count": _count("recent_loops", even_zero=False),
    "Loops that the truth does not cover": _count("unjudged_loops", even_zero=False),
    "Precision": _share("precision"),
    "Recall among all frames": _unless_same("recall", "keyframe_recall"),
    "Recall among all frames, without late loops": _unless_same("recall_at_once", "recall"),
    "Largest recall of all frames, no false loop": _share("max_recall_at_full_precision"),
    "Average precision": _share("average_precision"),
    "Highest score of a wrong candidate": _highest_wrong,
    "Delay, median / longest": _delay,
    "Metric poses": _count("metric_loops", even_zero=False),
    "Their position error, median / 95%": _spread("metres_median_p95", " m"),
    "Their rotation error, median / 95%": _spread("degrees_median_p95", "°"),
    "Poses without scale": _count("direction_loops", even_zero=False),
    "Their bearing error, median / 95%": _spread("bearing_degrees_median_p95", "°"),
    "Their turn error, median / 95%": _spread("direction_degrees_median_p95", "°"),
}
Table = list[list[str]]  # each row is a name, and then a cell for each run


def tables(runs: Sequence[Metrics]) -> dict[str, Table]:
    """Return the tables by title, without the rows that no run has."""
    judged = "truth" in runs[0]
    columns: dict[str, list[dict[str, str | None]]] = {
        "Results": [{name: cell(run) for name, cell in _ROWS.items()} for run in runs],
        "Revisits, and the delay to the first loop": [
            dict(map(_revisit, run.get("revisits", []))) for run in runs
        ],
        f"{'Missed loop frames' if judged else 'Frames without a loop'}, by stage (and parameter)": [
            dict(map(_stage, run["missed_by" if judged else "stopped_by"])) for run in runs
        ],
        "Milliseconds, median / 95% / 99%": [
            {
                step: "{p50:.1f} / {p95:.1f} / {p99:.1f}".format(**spent)
                for step, spent in run["milliseconds"].items()
            }
            for run in runs
        ],
    }
    found = {}
    for title, cells in columns.items():
        names = dict.fromkeys(name for column in cells for name in column)
        rows = [name for name in names if any(column.get(name) for column in cells)]
        if rows:
            found[title] = [[name, *(column.get(name) or "–" for column in cells)] for name in rows]
    return found


def as_text(runs: Sequence[Metrics], most_rows: int = 28) -> str:
    lines = [f"Truth: {runs[0]['truth']}", f"A loop: {runs[0]['criteria']}"] if "truth" in runs[0] else []
    heads = [run["run"] if len(runs) > 1 else "" for run in runs]
    for title, table in tables(runs).items():
        widths = [
            max(14, len(head), *(len(row[index]) for row in table)) for index, head in enumerate(heads, 1)
        ]
        lines.append("")
        for name, *cells in [[title, *heads], *([f"  {name}", *cells] for name, *cells in table[:most_rows])]:
            lines.append((f"{name:<46}" + "  ".join(map(str.rjust, cells, widths))).rstrip())
        if len(table) > most_rows:
            lines.append(f"  and {len(table) - most_rows} more")
    return "\n".join(lines)


def _revisit(revisit: Metrics) -> tuple[str, str | None]:
    delay = "missed" if revisit["delay_seconds"] is None else f"{revisit['delay_seconds']:.1f} s"
    first, last = revisit["first_frame"], revisit["last_frame"]
    return f"frames {first} to {last}" if last > first else f"frame {first}", delay


def _stage(row: Metrics) -> tuple[str, str | None]:
    return row["stage"] + (f" ({row['parameter']})" if row["parameter"] else ""), str(row["frames"])
