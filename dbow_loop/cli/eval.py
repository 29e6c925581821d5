"""`dbow-loop eval`: run and score, or score an earlier run."""

import argparse
import gc
import json
import os
import sys
from contextlib import ExitStack
from pathlib import Path
from typing import TYPE_CHECKING, Any

from dbow_loop.cli import options
from dbow_loop.cli.run import replay
from dbow_loop.cli.truth_options import add_truth_options, criteria_from
from dbow_loop.config import Config
from dbow_loop.errors import DbowLoopError, InputError

if TYPE_CHECKING:
    import numpy as np

    from dbow_loop.evaluation.map_truth import MappedKeyframes
    from dbow_loop.evaluation.metrics import Evaluation
    from dbow_loop.evaluation.sources import TruthSource
    from dbow_loop.evaluation.thumbnails import Thumbnails
    from dbow_loop.labels.model import LabelModel
    from dbow_loop.replay import Recording

GATE_FAILED = 3  # 1 is an error, and 2 a wrong command line


def register(subparsers: Any) -> None:
    parser = subparsers.add_parser(
        "eval",
        help="find the loops, score them and write a report",
        description="Find the loops in a recording, score them against the truth, and write a report.",
    )
    options.add_input_options(parser)
    parser.add_argument(
        "--out", type=Path, metavar="DIR", help="gets the run's files, the metrics and the report"
    )
    parser.add_argument(
        "--run", type=Path, metavar="DIR", help="score this earlier run of INPUT; the default --out"
    )
    parser.add_argument(
        "--compare",
        type=Path,
        action="append",
        default=[],
        metavar="DIR",
        help="show another run of INPUT beside it; may be repeated",
    )
    options.add_config_options(parser)
    add_truth_options(parser)
    parser.add_argument(
        "--map-truth",
        type=Path,
        metavar="FILE|INPUT",
        help="for a run that localises: the true trajectory of the map's sessions, or their recording "
        "(default: --truth, if it covers them)",
    )
    gate = parser.add_argument_group("gate", f"The exit code is {GATE_FAILED} if the run fails either.")
    gate.add_argument("--min-recall", type=float, metavar="PERCENT", help="least recall among all frames")
    gate.add_argument("--max-false", type=int, metavar="N", help="most false loops")
    parser.set_defaults(handler=evaluate)


def evaluate(arguments: argparse.Namespace) -> int:
    # Before NumPy loads. The report's products are small, and a second thread would only spin.
    os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")
    import numpy as np

    from dbow_loop.evaluation.gallery import shown_frames
    from dbow_loop.evaluation.map_truth import MapTruth
    from dbow_loop.evaluation.metrics import Evaluation
    from dbow_loop.evaluation.run import Run, config_of
    from dbow_loop.evaluation.sources import TruthSource
    from dbow_loop.evaluation.thumbnails import RecordingAlbum

    _check(arguments)
    criteria = criteria_from(arguments)
    config = (config_of(arguments.run) if arguments.run else None) or options.config_from(arguments)
    recording = options.recording_from(arguments, config)
    source = TruthSource(
        arguments.input, recording, config, next(iter(arguments.truth), None), arguments.truth_frame
    )
    if not source and (arguments.min_recall is not None or arguments.max_false is not None):
        raise InputError(f"a gate needs the truth; {source.hint}")
    earlier = _earlier_sessions(arguments, config, recording, source)
    in_map = earlier[0].positions if earlier else None
    others = [Run.load(folder, recording, in_map) for folder in arguments.compare]
    label_model = _label_model(arguments, config)

    with ExitStack() as stack:
        thumbnails = None if arguments.run else _detect(arguments, config, recording, stack)
        run = Run.load(arguments.run or arguments.out, recording if arguments.run else None, in_map)
        try:
            truth = source.truth(run.stamps_ns, run.cameras, criteria) if source else None
            if truth and earlier:
                truth = MapTruth(np.array(run.stamps_ns), truth, *earlier, criteria)
        except InputError as error:
            raise InputError(
                f"{error}" + ("" if arguments.run else f" (score the run again with --run {run.folder})")
            ) from None
        evaluations = [Evaluation(each, truth) for each in (run, *others)]
        thumbnails = thumbnails or RecordingAlbum(recording, run, shown_frames(evaluations[0]))
        if not source:
            print(f"There is no truth, so no loop is judged; {source.hint}.")
        metrics = _publish(arguments, evaluations, thumbnails, label_model)
    failures = _failures(arguments, metrics)
    for failure in failures:
        print(f"dbow-loop: failed: {failure}", file=sys.stderr)
    return GATE_FAILED if failures else 0


def _check(arguments: argparse.Namespace) -> None:
    from dbow_loop.replay.output import LOOPS

    if (arguments.input / LOOPS).is_file() and not (arguments.out or arguments.run):
        raise InputError(f"{arguments.input} is a run; score it with: eval INPUT --run {arguments.input}")
    if not (arguments.out or arguments.run):
        raise InputError("give --out DIR for a new run, or --run DIR to score an earlier one")
    if arguments.run and (arguments.params or arguments.overrides or arguments.map):
        raise InputError(
            "parameters cannot change an earlier run; use --out, and --compare for the earlier one"
        )
    if not arguments.run and any(each.resolve() == arguments.out.resolve() for each in arguments.compare):
        raise InputError(f"the new run would replace {arguments.out}, which it is compared with")
    if len(arguments.truth) > 1:
        raise InputError("give --truth once")
    if not 0 <= (arguments.min_recall or 0) <= 100 or 0 < (arguments.min_recall or 0) < 1:
        raise InputError(f"--min-recall is in percent, from 1 to 100, not {arguments.min_recall:g}")
    if (arguments.max_false or 0) < 0:
        raise InputError(f"--max-false must be 0 or more, not {arguments.max_false}")
    arguments.out = arguments.out or arguments.run


def _earlier_sessions(
    arguments: argparse.Namespace, config: Config, recording: "Recording", source: "TruthSource"
) -> "tuple[MappedKeyframes, dict[str, np.ndarray]] | None":
    """The keyframes of the map that the run localises in, with their true poses, if those are known."""
    from dbow_loop.evaluation.map_truth import MappedKeyframes
    from dbow_loop.evaluation.sources import TruthSource
    from dbow_loop.evaluation.true_poses import TruePoses
    from dbow_loop.replay import open_input
    from dbow_loop.replay.bag import bag_files

    given, truth = arguments.map_truth, source.poses
    if not (config.localization and config.map and truth):
        if given:
            raise InputError("--map-truth needs a run that localises in a map, and a --truth of poses")
        return None
    if given is None:
        try:
            keyframes = MappedKeyframes.read(Path(config.map), config.planar)
            return keyframes, keyframes.true_poses_beside(truth, recording, config)
        except DbowLoopError as error:
            options.warn(f"the loops and poses in the map are not judged: {error}; give --map-truth")
            return None
    if given.is_dir() or bag_files(given):
        # Its truth has the same topic as the input's, or else is its own default.
        recording = open_input(given, arguments.topic, arguments.rate, config)
        topic = next((name for name in arguments.truth if not Path(name).expanduser().is_file()), None)
        if not (truth := TruthSource(given, recording, config, topic, arguments.truth_frame).poses):
            raise InputError(f"{given} has no true poses; give --map-truth a trajectory file")
    else:
        truth = TruePoses.from_file(given, arguments.truth_frame)
    keyframes = MappedKeyframes.read(Path(config.map), config.planar)
    return keyframes, keyframes.true_poses(truth, recording, config)


def _label_model(arguments: argparse.Namespace, config: Config) -> "LabelModel | None":
    """A new run is refused before the long work. An earlier one may have outlived its model's file."""
    from dbow_loop.labels.model import LabelModel

    try:
        return LabelModel.load(config.label_model) if config.label_model else None
    except InputError as error:
        if not arguments.run:
            raise
        options.warn(f"the report names no places: {error}")
        return None


def _detect(
    arguments: argparse.Namespace, config: Config, recording: "Recording", stack: ExitStack
) -> "Thumbnails":
    """Make the run. The detector stays open, because it holds the report's pictures."""
    from dbow_loop.detector import LoopDetector
    from dbow_loop.evaluation.thumbnails import DetectorAlbum

    detector = stack.enter_context(LoopDetector(config))
    keyframes = []
    summary = replay(arguments, recording, detector, lambda result: keyframes.append(result.keyframe))
    print(f"{summary}\n")
    return DetectorAlbum(detector, {frame: info for frame, info in enumerate(keyframes) if info})


def _publish(
    arguments: argparse.Namespace,
    evaluations: list["Evaluation"],
    thumbnails: "Thumbnails",
    label_model: "LabelModel | None",
) -> dict[str, Any]:
    gc.freeze()  # or importing matplotlib would set off collections that walk all of numba
    from dbow_loop.evaluation.report import render
    from dbow_loop.evaluation.tables import as_text
    from dbow_loop.replay.output import METRICS, REPORT

    first, *others = metrics = [evaluation.metrics() for evaluation in evaluations]
    print(as_text(metrics), flush=True)
    arguments.out.mkdir(parents=True, exist_ok=True)
    content = first | {"compared": others} if others else first
    (arguments.out / METRICS).write_text(
        json.dumps(content, indent=1, allow_nan=False) + "\n", encoding="utf-8"
    )
    page = render(str(arguments.input), evaluations, metrics, thumbnails, label_model)
    (arguments.out / REPORT).write_text(page, encoding="utf-8", errors="replace")
    print(f"\nWrote {arguments.out / METRICS} and {arguments.out / REPORT}")
    return first


def _failures(arguments: argparse.Namespace, metrics: dict[str, Any]) -> list[str]:
    failures = []
    if arguments.max_false is not None and metrics["false_loops"] > arguments.max_false:
        failures.append(f"{metrics['false_loops']} false loops, over --max-false {arguments.max_false}")
    if arguments.min_recall and metrics["recall"] is None:
        failures.append("the truth has no loop, so there is no recall for --min-recall")
    elif arguments.min_recall and metrics["recall"] < arguments.min_recall:
        failures.append(f"recall is {metrics['recall']}%, under --min-recall {arguments.min_recall:g}")
    return failures
