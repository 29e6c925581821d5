"""The entry point: picks the subcommand, and turns expected failures into one line."""

import argparse
import atexit
import gc
import signal
import sys
from collections.abc import Sequence
from importlib import import_module
from io import TextIOWrapper

from dbow_loop import __version__
from dbow_loop.errors import DbowLoopError

# Modules of this package. Each has `register(subparsers)`, which adds a parser and sets its default
# `handler` to a function that takes the parsed arguments and returns an exit code, or None for 0.
SUBCOMMANDS = [
    "demo",
    "run",
    "eval",
    "tune",
    "play",
    "vocab",
    "map",
    "labels",
]


def build_parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(prog="dbow-loop", description="Visual loop closure for ROS 2.")
    parser.add_argument("--version", action="version", version=f"%(prog)s {__version__}")
    subparsers = parser.add_subparsers(title="commands", metavar="COMMAND", required=True)
    for name in SUBCOMMANDS:
        import_module(f"dbow_loop.cli.{name}").register(subparsers)
    return parser


def main(argv: Sequence[str] | None = None) -> int:
    if isinstance(sys.stdout, TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")  # a file's name may be in any encoding
    arguments = build_parser().parse_args(argv)
    atexit.register(gc.freeze)  # or Python's last collections would walk all of numba
    try:
        return arguments.handler(arguments) or 0
    except DbowLoopError as error:
        message = str(error)
    except OSError as error:
        message = f"{error.filename}: {error.strerror}" if error.filename else str(error)
    except KeyboardInterrupt:
        print("dbow-loop: interrupted", file=sys.stderr)
        return 128 + signal.SIGINT
    print(f"dbow-loop: error: {' '.join(message.splitlines())}", file=sys.stderr)
    return 1
