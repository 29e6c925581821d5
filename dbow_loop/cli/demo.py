"""`dbow-loop demo`: play a rendered walk into the real node, and show its loops and its corrected path."""

import argparse
from pathlib import Path
from typing import TYPE_CHECKING, Any

from dbow_loop.errors import DbowLoopError

if TYPE_CHECKING:
    import numpy as np

    from dbow_loop.replay.rendered import Walk


def register(subparsers: Any) -> None:
    parser = subparsers.add_parser(
        "demo",
        help="find loops in a rendered walk, with the real node",
        description="Play a rendered walk into the node, print its loops, draw one and the path.",
    )
    parser.add_argument(
        "--out",
        type=Path,
        default=Path("out"),
        metavar="DIR",
        help="gets match.png and path.png (default: %(default)s)",
    )
    parser.set_defaults(handler=demo)


def demo(arguments: argparse.Namespace) -> None:
    import cv2
    import numpy as np

    from dbow_loop.replay.rendered import LAP_SECONDS, walk, with_odometry
    from dbow_loop.ros.context import keep_to_this_machine, ros_context

    arguments.out.mkdir(parents=True, exist_ok=True)
    rendered = with_odometry(walk())
    keep_to_this_machine()
    with ros_context():
        from dbow_loop.ros.private_node import play_into_private_node

        print(
            f"Playing {len(rendered.frames)} frames of a walk that returns after {LAP_SECONDS:g} s",
            flush=True,
        )
        loops, picture, corrected = play_into_private_node(rendered.frames)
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
    if corrected:  # or else the node has said that GTSAM is missing
        _draw_paths(rendered, corrected, arguments.out / "path.png")


def _draw_paths(rendered: "Walk", corrected: "dict[int, np.ndarray]", file: Path) -> None:
    import numpy as np

    from dbow_loop.evaluation import plots
    from dbow_loop.evaluation.path_errors import distances, laid_on, root_mean_square

    rows = [
        (frame.odometry, corrected[frame.stamp_ns], pose)
        for frame, pose in zip(rendered.frames, rendered.poses, strict=True)
        if frame.stamp_ns in corrected
    ]
    *paths, true = np.array(rows)[..., :3, 3].swapaxes(0, 1)
    file.write_bytes(plots.paths(paths[0], paths[1], true))
    before, after = (root_mean_square(distances(laid_on(path, true), true)) for path in paths)
    print(
        f"They take the odometry's error from {before:.2f} m to {after:.2f} m. Both paths are drawn in {file}"
    )
