"""`dbow-loop tune`: search for better parameters, and write them as the node's file."""

import argparse
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from functools import partial
from importlib.util import find_spec
from pathlib import Path
from typing import TYPE_CHECKING, Any

from dbow_loop.cli import options
from dbow_loop.cli.run import progress_bar
from dbow_loop.cli.truth_options import add_truth_options, criteria_from
from dbow_loop.config import Config
from dbow_loop.errors import InputError

if TYPE_CHECKING:
    from dbow_loop.evaluation.trial import Course, Tally
    from dbow_loop.evaluation.tuning import Choice

_CONNECT_SECONDS = 10


def register(subparsers: Any) -> None:
    parser = subparsers.add_parser(
        "tune",
        help="search for the parameters that find most loops and no false one",
        description="Search for the parameters that find most loops and no false one. The search starts from "
        "--params, and leaves alone what -p sets. Give --truth once for all inputs, or once for each.",
    )
    options.add_input_options(parser, several=True)
    parser.add_argument("--out", type=Path, required=True, metavar="FILE", help="the parameter file to write")
    parser.add_argument("--trials", type=int, default=50, metavar="N", help="settings to try (default: 50)")
    parser.add_argument(
        "--margin",
        type=float,
        default=1.5,
        metavar="FACTOR",
        help="keep min_score this many times over every wrong candidate's score (default: 1.5)",
    )
    parser.add_argument(
        "--jobs", type=int, metavar="N", help="processes (default: one for each core, up to 10)"
    )
    parser.add_argument("--scheduler", metavar="ADDRESS", help="run the trials on this Dask cluster")
    options.add_config_options(parser)
    add_truth_options(parser)
    parser.set_defaults(handler=tune)


def tune(arguments: argparse.Namespace) -> None:
    from dbow_loop.evaluation.tuning import Tuner
    from dbow_loop.parameter_file import parse_override, write_config

    start = options.config_from(arguments)
    _check(arguments, start)
    tuner = Tuner(start, {parse_override(text)[0] for text in arguments.overrides}, arguments.margin)
    with _client(arguments.scheduler) as client:
        courses = _courses(arguments, start)
        with (
            _workers(client, arguments.jobs, courses) as parallel,
            progress_bar(arguments.trials, "trial") as bar,
        ):
            choice = tuner.tune(
                courses, partial(_courses, arguments, again=True), arguments.trials, parallel, bar.update
            )
    print(_summary(start, choice))
    write_config(choice.config, arguments.out)
    print(f"Wrote {arguments.out}")


def _check(arguments: argparse.Namespace, start: Config) -> None:
    if arguments.trials < 1 or (arguments.jobs is not None and arguments.jobs < 1):
        raise InputError("--trials and --jobs must be at least 1")
    if not 1 <= arguments.margin <= 100:
        raise InputError(f"--margin must be from 1 to 100, not {arguments.margin:g}")
    if len(arguments.truth) not in (0, 1, len(arguments.inputs)):
        raise InputError(f"give --truth once, or once for each of the {len(arguments.inputs)} inputs")
    if arguments.out.is_dir():
        raise InputError(f"{arguments.out} is a folder; name the file to write, such as tuned.yaml")
    if arguments.out.suffix.lower() not in (".yaml", ".yml"):  # so that a slip replaces no map or bag
        raise InputError(f"cannot write parameters to {arguments.out}; name it such as tuned.yaml")
    # A parameter file may hold comments and other nodes' sections, which the new one would not.
    sources = [arguments.params, start.calibration]
    sources += [path / name for path in arguments.inputs for name in ("camera.yaml", "metadata.yaml")]
    if any(Path(each).expanduser().resolve() == arguments.out.resolve() for each in sources if each):
        raise InputError(f"--out would replace {arguments.out}, which tuning reads; name another file")
    arguments.out.parent.mkdir(parents=True, exist_ok=True)
    options.check_writable(arguments.out)


def _courses(arguments: argparse.Namespace, config: Config, again: bool = False) -> list["Course"]:
    from dbow_loop.evaluation.sources import TruthSource
    from dbow_loop.evaluation.trial import Course

    criteria, opened, courses = criteria_from(arguments), [], []
    truths = (arguments.truth or [None]) * len(arguments.inputs)
    for path, named in zip(arguments.inputs, truths, strict=False):
        recording = options.recording_from(argparse.Namespace(**vars(arguments), input=path), config)
        source = TruthSource(path, recording, config, named, arguments.truth_frame)
        if not source:
            raise InputError(f"tuning needs the truth of {path}; {source.hint}")
        opened.append((path, recording, source))
    for path, recording, source in opened:
        how = (
            f"again, with keyframe_change {config.keyframe_change}" if again else f"({recording.description})"
        )
        print(f"Reading {path} {how}", flush=True)
        with progress_bar(len(recording), "frame") as bar:
            courses.append(Course.describe(recording, source, criteria, config, bar.update))
        if not again:
            options.print_warnings(recording)
            print(f"Truth: {courses[-1].truth.source}\nA loop: {courses[-1].truth.rule}", flush=True)
    return courses


@contextmanager
def _client(address: str | None) -> Iterator[Any]:
    if address is None:
        yield None
        return
    if find_spec("distributed") is None:
        raise InputError(
            "--scheduler needs Dask: pip install 'dask[distributed]', or this package's extra `dask`"
        )
    from distributed import Client

    try:
        client = Client(address, timeout=_CONNECT_SECONDS)
    except (OSError, ValueError) as error:
        raise InputError(f"no Dask scheduler answers at {address}: {error}") from None
    with client:
        try:
            client.wait_for_workers(1, timeout=_CONNECT_SECONDS)
        except TimeoutError:
            raise InputError(f"the Dask scheduler at {address} has no workers") from None
        yield client


@contextmanager
def _workers(client: Any, jobs: int | None, courses: Sequence["Course"]) -> Iterator[Any]:
    from joblib import Parallel, cpu_count, parallel_backend

    from dbow_loop.evaluation.tuning import ROUND

    if client:
        backend = parallel_backend("dask", client=client, scatter=[courses])  # sent to each worker once
    else:
        backend = parallel_backend("loky", n_jobs=jobs or min(cpu_count(), ROUND), inner_max_num_threads=1)
    with backend, Parallel(batch_size=1) as parallel:
        yield parallel


def _summary(start: Config, choice: "Choice") -> str:
    from dbow_loop.evaluation.tuning import changes

    def cells(tally: "Tally") -> str:
        recall = f"{tally.found}/{tally.wanted}" + (
            f" {tally.found / tally.wanted:4.0%}" if tally.wanted else ""
        )
        margin = "over 5" if tally.margin > 5 else f"{tally.margin:.2f}"
        return f"{len(tally.revisits):>10}{recall:>14}{tally.false:>7}{margin:>8}"

    lines = [f"\n{'':<12}{'Fitted keyframes':>39}{'Held-out keyframes':>39}"]
    lines.append(f"{'':<12}" + f"{'revisits':>10}{'recall':>14}{'false':>7}{'margin':>8}" * 2)
    lines += [f"{name:<12}{cells(fit)}{cells(held_out)}" for name, (_, fit, held_out) in choice.rows.items()]
    lines += ["", choice.verdict]
    for name in changes(start, choice.config):
        lines.append(f"  {name}: {getattr(start, name)} -> {getattr(choice.config, name)}")
    return "\n".join(lines)
