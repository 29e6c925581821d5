"""`dbow-loop run`: find the loops in a recording, without ROS."""

import argparse
import sys
from collections import deque
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import TYPE_CHECKING, Any

from dbow_loop.cli import options
from dbow_loop.errors import MapError

if TYPE_CHECKING:
    from dbow_loop.detector import LoopDetector
    from dbow_loop.frame import Frame
    from dbow_loop.replay import Recording
    from dbow_loop.replay.summary import Summary
    from dbow_loop.result import Result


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
        help="gets loops.csv, trajectory.tum, candidates.csv, each frame's outcome and the parameters",
    )
    options.add_config_options(parser)
    parser.set_defaults(handler=run)


def run(arguments: argparse.Namespace) -> None:
    from dbow_loop.detector import LoopDetector
    from dbow_loop.replay.output import LOOPS

    config = options.config_from(arguments)
    recording = options.recording_from(arguments, config)
    with LoopDetector(config) as detector:
        summary = replay(arguments, recording, detector)
    print(f"{summary}\nWrote {arguments.out / LOOPS}")


def replay(
    arguments: argparse.Namespace,
    recording: "Recording",
    detector: "LoopDetector",
    observe: Callable[["Result"], None] = lambda result: None,
) -> "Summary":
    """Feed the recording to the detector, show the progress, and write the run's files."""
    import cv2

    from dbow_loop.graph.trajectory import Trajectory
    from dbow_loop.replay.output import run_output
    from dbow_loop.replay.summary import Summary

    cv2.setNumThreads(1)  # the detector's own threads fill the cores better
    names = deque[str]()  # of the frames that the detector has taken and not yet answered

    def frames() -> Iterator["Frame"]:
        for record in recording.records():
            names.append(record.name)
            yield record.frame()

    early_notes = list(detector.notes)
    for note in early_notes:
        options.warn(note)
    summary = Summary()
    trajectory = detector.back_end.trajectory = Trajectory(detector.config.planar)
    with run_output(arguments.out, detector.config) as output:
        restamped = f", taken as {arguments.rate:g} frames a second" if arguments.rate else ""
        print(f"Reading {arguments.input} ({recording.description}{restamped})", flush=True)
        if recording.auxiliaries:
            print(f"With {', '.join(recording.auxiliaries)}", flush=True)
        with progress_bar(len(recording), "frame") as progress:
            for result in detector.process_all(frames()):
                name = names.popleft()
                output.write(name, result)
                summary.add(name, result)
                observe(result)
                progress.set_postfix_str(f"{summary.loops} loops", refresh=False)
                progress.update()
        options.print_warnings(recording)
        summary.check_usable()
        if trajectory.rigs:
            retracted = detector.optimize().retracted
            output.retract(retracted)
            output.write_trajectory(trajectory)
            summary.conclude(retracted, trajectory)
    for note in detector.notes:
        if note not in early_notes:
            options.warn(note)
    if detector.fault:
        raise MapError(f"the loops are in {arguments.out}, but the map is incomplete: {detector.fault}")
    return summary


def progress_bar(total: int, unit: str) -> Any:
    from tqdm import tqdm

    # A log file gets a line now and then, a terminal a live bar.
    return tqdm(total=total, unit=unit, mininterval=0.1 if sys.stderr.isatty() else 10)
