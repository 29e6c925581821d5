"""Measure speed and memory on real sequences. Run it on a quiet machine."""

import argparse
import sys
from collections.abc import Callable, Iterator
from importlib import import_module
from pathlib import Path

import cv2

from benchmarks import cli, detector, evaluation, geometry, labels, retrieval
from benchmarks.map import costs, large
from benchmarks.measuring import Figure
from benchmarks.workload import Workload
from dbow_loop.errors import DbowLoopError

ROWS: dict[str, Callable[[Workload], Iterator[Figure]]] = {
    "reference": retrieval.reference,
    "transform": retrieval.transform,
    "database": retrieval.database,
    "training": retrieval.training,
    "opening": retrieval.opening,
    "verdict": detector.verdict,
    "run": detector.run,
    "commands": cli.commands,
    "calls": cli.calls,
    "labels": labels.naming,
    "poses": geometry.real,
    "covariance": geometry.covariance,
    "directions": geometry.directions,
    "split": costs.split,
    "limit": costs.limit,
    "throughput": costs.throughput,
    "large": large.large,
    "patrol": large.patrol,
    "overhead": evaluation.overhead,
    "report": evaluation.long_report,
    "tuning": evaluation.tuning,
    "tuned": evaluation.tuning_gain,
    # Imported on demand, because the other rows need no ROS.
    "start": lambda _: import_module("benchmarks.ros.node").start(),
    "load": lambda _: import_module("benchmarks.ros.node").load(),
    "topics": lambda _: import_module("benchmarks.ros.node").topics(),
    "services": lambda _: import_module("benchmarks.ros.node").services(),
}


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m benchmarks", description=__doc__)
    parser.add_argument("sequences", type=Path, help="a folder of sequences, such as `dbow-loop run` reads")
    parser.add_argument("rows", nargs="*", metavar="ROW", help=f"any of {', '.join(ROWS)} (default: all)")
    parser.add_argument(
        "--cache",
        type=Path,
        default=Path.home() / ".cache" / "dbow_loop" / "benchmarks",
        help="keeps descriptors, the trained tree and maps; empty it to renew them (default: %(default)s)",
    )
    parser.add_argument("--scale", type=float, default=1.0, help="share of the long rows' work to do")
    arguments = parser.parse_args()
    if unknown := set(arguments.rows) - set(ROWS):
        parser.error(f"there is no row {min(unknown)}; choose from {', '.join(ROWS)}")

    cv2.setNumThreads(1)
    try:
        workload = Workload(arguments.sequences, arguments.cache, arguments.scale)
        print(f"| {'Row':<10} | {'What':<64} | {'Measured':>12} |\n|{'-' * 12}|{'-' * 66}|{'-' * 13}:|")
        for name in arguments.rows or ROWS:
            for what, value, unit in ROWS[name](workload):
                print(f"| {name:<10} | {what:<64} | {value:>9.3f} {unit:<2} |", flush=True)
    except DbowLoopError as error:
        sys.exit(f"benchmarks: error: {error}")


if __name__ == "__main__":
    main()
