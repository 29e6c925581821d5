"""`dbow-loop demo`: play a rendered walk into the real node, and show the loops that it publishes."""

import argparse
from pathlib import Path
from typing import Any

from dbow_loop.errors import DbowLoopError


def register(subparsers: Any) -> None:
    parser = subparsers.add_parser(
        "demo",
        help="find loops in a rendered walk, with the real node",
        description="Start the node, play a rendered walk into it, print its loops and draw one.",
    )
    parser.add_argument(
        "--out", type=Path, default=Path("out"), metavar="DIR", help="gets match.png (default: %(default)s)"
    )
    parser.set_defaults(handler=demo)


def demo(arguments: argparse.Namespace) -> None:
    import cv2
    import numpy as np

    from dbow_loop.replay.rendered import LAP_SECONDS, walk
    from dbow_loop.ros.context import keep_to_this_machine, ros_context

    arguments.out.mkdir(parents=True, exist_ok=True)
    rendered = walk()
    keep_to_this_machine()
    with ros_context():
        from dbow_loop.ros.private_node import play_into_private_node

        print(
            f"Playing {len(rendered.frames)} frames of a walk that returns after {LAP_SECONDS:g} s",
            flush=True,
        )
        loops, picture = play_into_private_node(rendered.frames)
    if picture is None:
        raise DbowLoopError("the node published no loop")

    print("\n   now  revisits   score  inliers  true distance")
    for loop in loops:
        pair = loop["query_index"], loop["match_index"]
        now, before = (rendered.frames[i].stamp_ns / 1e9 for i in pair)
        metres = np.linalg.norm(rendered.poses[pair[0]][:3, 3] - rendered.poses[pair[1]][:3, 3])
        print(f"{now:4.1f} s  {before:6.1f} s  {loop['score']:6.2f}  {loop['inliers']:7}  {metres:11.2f} m")
    path = arguments.out / "match.png"
    path.write_bytes(cv2.imencode(".png", picture)[1].tobytes())
    print(f"\n{len(loops)} loops. The last is drawn in {path}")
