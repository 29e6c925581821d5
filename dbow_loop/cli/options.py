"""Options that several subcommands share."""

import argparse
import os
import sys
from pathlib import Path
from typing import TYPE_CHECKING

from dbow_loop.config import Config
from dbow_loop.errors import InputError

if TYPE_CHECKING:
    from dbow_loop.replay import Recording

_AUXILIARIES = (  # named as in `inputs.topics.Auxiliary`
    ("CAMERA_INFO", "TOPIC", "the camera's CameraInfo"),
    ("DEPTH", "TOPIC", "depth that is registered to the image"),
    ("RIGHT", "TOPIC", "the other image of a stereo pair"),
    ("ODOMETRY", "TOPIC|FILE", "odometry, in the bag or as a TUM, KITTI or EuRoC trajectory"),
    ("TRIGGER", "TOPIC", "the stamps of a SLAM system's own keyframes"),
)


def add_input_options(parser: argparse.ArgumentParser, several: bool = False) -> None:
    parser.add_argument(
        "inputs" if several else "input",
        nargs="+" if several else None,
        type=Path,
        metavar="INPUT",
        help="a bag, a video, or an image, KITTI, TUM or EuRoC folder",
    )
    parser.add_argument(
        "--topic",
        action="append",
        help="the bag's image or features topic, or the data set's camera; repeat it for several topics",
    )
    for name, metavar, what in _AUXILIARIES:
        parser.add_argument(
            f"--{name.lower().replace('_', '-')}",
            action="append",
            default=[],
            metavar=metavar,
            help=f"{what}, or none (default: by its usual name)",
        )
    parser.add_argument(
        "--rate",
        type=float,
        metavar="HZ",
        help="stamp the frames at this rate (default: the input's own stamps, or else 1)",
    )


def recording_from(arguments: argparse.Namespace, config: Config | None = None) -> "Recording":
    from dbow_loop.inputs.topics import Auxiliary
    from dbow_loop.replay import open_input

    named = {Auxiliary[name]: getattr(arguments, name.lower()) for name, *_ in _AUXILIARIES}
    return open_input(arguments.input, arguments.topic, arguments.rate, config, named)


def print_warnings(recording: "Recording") -> None:
    """Say what could not be read. Call it after reading."""
    for warning in recording.warnings:
        warn(warning)


def warn(text: str) -> None:
    print(f"dbow-loop: warning: {text}", file=sys.stderr)


def check_writable(path: Path) -> None:
    """Refuse an output file before the long work that makes it."""
    if path.is_dir():
        raise InputError(f"cannot write {path}: it is a folder")
    if not (path.parent.is_dir() and os.access(path.parent, os.W_OK)):
        raise InputError(f"cannot write {path}: {path.parent} is not a folder that can be written to")


def add_config_options(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--all-frames", action="store_true", help="make every frame a keyframe")
    parser.add_argument("--map", metavar="FILE", help="the map file to create or continue")
    add_parameter_options(parser)


def add_parameter_options(parser: argparse.ArgumentParser) -> None:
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
    if arguments.map is not None:
        config = config.updated({"map": arguments.map})
    return config.updated({"all_frames": True}) if arguments.all_frames else config
