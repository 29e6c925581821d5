"""Options that several subcommands share."""

import argparse
import sys
from pathlib import Path
from typing import TYPE_CHECKING

from dbow_loop.config import Config

if TYPE_CHECKING:
    from dbow_loop.replay import Recording


def add_input_options(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "input", type=Path, metavar="INPUT", help="a bag, a video, or an image, KITTI, TUM or EuRoC folder"
    )
    parser.add_argument("--topic", help="the bag's image topic or the data set's camera, if it has several")
    parser.add_argument(
        "--rate",
        type=float,
        metavar="HZ",
        help="stamp the frames at this rate (default: the input's own stamps, or else 1)",
    )


def recording_from(arguments: argparse.Namespace) -> "Recording":
    from dbow_loop.replay import open_input

    return open_input(arguments.input, arguments.topic, arguments.rate)


def print_warnings(recording: "Recording") -> None:
    """Say what could not be read. Call it after reading."""
    for warning in recording.warnings:
        print(f"dbow-loop: warning: {warning}", file=sys.stderr)


def add_config_options(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--all-frames", action="store_true", help="make every frame a keyframe")
    parser.add_argument("--params", type=Path, metavar="FILE", help="a ROS 2 parameter file")
    parser.add_argument(
        "--node", metavar="NAME", help="the node to read from FILE, if renamed or one of several"
    )
    parser.add_argument(
        "-p",
        "--param",
        action="append",
        default=[],
        dest="overrides",
        metavar="name:=value",
        help="set one parameter, over FILE; may be repeated",
    )


def config_from(arguments: argparse.Namespace) -> Config:
    from dbow_loop.parameter_file import load_config

    config = load_config(arguments.params, arguments.overrides, arguments.node)
    return config.updated({"all_frames": True}) if arguments.all_frames else config
