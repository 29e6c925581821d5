"""`dbow-loop run`: find the loops in a recording, without ROS."""

import argparse
import sys
from collections import deque
from collections.abc import Iterator
from pathlib import Path
from typing import TYPE_CHECKING, Any

from dbow_loop.cli import options

if TYPE_CHECKING:
    from dbow_loop.frame import Frame


def register(subparsers: Any) -> None:
    parser = subparsers.add_parser(
        "run", help="find the loops in a recording", description="Find the loops in a recording, without ROS."
    )
    options.add_input_options(parser)
    parser.add_argument(
        "--out",
        type=Path,
        required=True,
        metavar="DIR",
        help="gets loops.csv, candidates.csv and the parameters",
    )
    options.add_config_options(parser)
    parser.set_defaults(handler=run)


def run(arguments: argparse.Namespace) -> None:
    from tqdm import tqdm

    from dbow_loop.detector import LoopDetector
    from dbow_loop.replay.output import LOOPS, run_output
    from dbow_loop.replay.summary import Summary

    config = options.config_from(arguments)
    recording = options.recording_from(arguments)
    names = deque[str]()  # of the frames that the detector has taken and not yet answered

    def frames() -> Iterator["Frame"]:
        for record in recording.records():
            names.append(record.name)
            yield record.frame()

    summary = Summary()
    with LoopDetector(config) as detector, run_output(arguments.out, config) as write:
        restamped = f", taken as {arguments.rate:g} frames a second" if arguments.rate else ""
        print(f"Reading {arguments.input} ({recording.description}{restamped})", flush=True)
        # A log file gets a line now and then, a terminal a live bar.
        interval = 0.1 if sys.stderr.isatty() else 10
        with tqdm(total=len(recording), unit="frame", mininterval=interval) as progress:
            for result in detector.process_all(frames()):
                write(result)
                summary.add(names.popleft(), result)
                progress.set_postfix_str(f"{summary.loops} loops", refresh=False)
                progress.update()
        options.print_warnings(recording)
        summary.check_usable()
    print(f"{summary}\nWrote {arguments.out / LOOPS}")
