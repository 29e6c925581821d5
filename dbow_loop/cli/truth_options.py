"""The options that say what is true, for `eval` and `tune`."""

import argparse
from dataclasses import fields

from dbow_loop.evaluation.criteria import Criteria


def add_truth_options(parser: argparse.ArgumentParser) -> None:
    group = parser.add_argument_group("truth")
    group.add_argument(
        "--truth",
        action="append",
        default=[],
        metavar="FILE|TOPIC",
        help="a trajectory, a list of pairs, a loop matrix, or a bag's pose, odometry or TF topic "
        "(default: the input's own)",
    )
    group.add_argument(
        "--truth-frame",
        metavar="NAME",
        help="whose poses they are: camera or body, or for TF a frame (default: the image's)",
    )
    for name, kind, metavar, text in (
        ("distance", float, "M", "a loop's poses are this close (default: 0.75 s of travel, at least 1)"),
        ("angle", float, "DEG", "and turned by no more than this (default: %(default)g)"),
        (
            "band",
            float,
            "FACTOR",
            "a pair is false only beyond this many times either (default: %(default)g)",
        ),
        ("band_frames", int, "N", "or this many frames from a listed pair (default: %(default)d)"),
        ("recent", float, "S", "frames this close in time are no loop (default: %(default)g)"),
    ):
        flag = f"--{name.replace('_', '-')}"
        group.add_argument(flag, type=kind, default=getattr(Criteria, name), metavar=metavar, help=text)


def criteria_from(arguments: argparse.Namespace) -> Criteria:
    return Criteria(**{field.name: getattr(arguments, field.name) for field in fields(Criteria)})
