"""`dbow-loop play`: play a recording into a running node."""

import argparse
import sys
from contextlib import closing
from typing import Any

from dbow_loop.cli import options


def register(subparsers: Any) -> None:
    parser = subparsers.add_parser(
        "play",
        help="play a recording into a running node",
        description="Play a recording into a running node, waiting for it so that no frame is lost.",
    )
    options.add_input_options(parser)
    parser.add_argument("--node", default="/dbow_loop", metavar="NAME", help="default: %(default)s")
    parser.add_argument(
        "--timeout",
        type=float,
        default=300,
        metavar="SECONDS",
        help="how long the node may take to start or to answer (default: %(default)s)",
    )
    parser.set_defaults(handler=play)


def play(arguments: argparse.Namespace) -> None:
    from tqdm import tqdm

    from dbow_loop.ros.context import ros_context

    options.recording_from(arguments)  # a bad input should not have to wait for the node
    with ros_context():
        from dbow_loop.ros.player import Player

        with closing(Player(arguments.node, arguments.timeout)) as player:
            print(f"Waiting for node {arguments.node}", flush=True)
            recording = options.recording_from(arguments, player.connect())
            print(f"Playing {arguments.input} ({recording.description})", flush=True)
            count = player.play(tqdm(recording, unit="frame", disable=not sys.stderr.isatty()))
    options.print_warnings(recording)
    print(f"The node processed all {count} frames")
