"""A node in a process of its own, for the length of one recording."""

import itertools
import os
import subprocess
import sys
from collections.abc import Iterable, Iterator
from contextlib import closing, contextmanager
from importlib.util import find_spec
from typing import NamedTuple

import numpy as np
from nav_msgs.msg import Path
from sensor_msgs.msg import Image, PointCloud2
from std_msgs.msg import Header

from dbow_loop.frame import Frame
from dbow_loop.inputs.messages import pose_from, stamp_of
from dbow_loop.parameter_file import NODE_NAME
from dbow_loop.ros.player import Player
from dbow_loop.ros.tables import LOOP_DETAILS

_TIMEOUT = 600  # a small computer's first start compiles for minutes
_numbers = itertools.count()


class Published(NamedTuple):
    loops: list[np.void]  # the rows of `~/loop_details`
    picture: np.ndarray | None  # the last `~/debug_image`
    path: dict[int, np.ndarray]  # the last `~/path`, by stamp; empty if there is no pose graph


def play_into_private_node(frames: Iterable[Frame]) -> Published:
    tables: list[PointCloud2] = []
    pictures: list[Image] = []
    paths: list[Path] = []
    keyframes: list[Header] = []
    with private_node() as player:
        player.listen(PointCloud2, "loop_details", tables.append)
        player.listen(Image, "debug_image", pictures.append)
        player.listen(Path, "path", paths.append)
        player.listen(Header, "keyframes", keyframes.append)
        player.connect()
        player.play(frames)
        # A large picture may be overtaken by the small messages that were sent after it.
        player.wait(
            lambda: not tables or (bool(pictures) and pictures[-1].header == tables[-1].header),
            "sent no picture of its last loop",
        )
        if tables and find_spec("gtsam"):
            player.wait(
                lambda: bool(paths) and paths[-1].header.stamp == keyframes[-1].stamp, "sent no whole path"
            )
    rows = [row for table in tables for row in np.frombuffer(table.data, LOOP_DETAILS)]
    path = {stamp_of(pose): np.asarray(pose_from(pose)) for pose in paths[-1].poses} if paths else {}
    if not pictures:
        return Published(rows, None, path)
    last = pictures[-1]
    return Published(rows, np.frombuffer(last.data, np.uint8).reshape(last.height, last.width, 3), path)


@contextmanager
def private_node(*parameters: str) -> Iterator[Player]:
    """Start a node with these `name:=value` parameters, and give a player that is yet to connect to it."""
    namespace = f"/private_{os.getpid()}_{next(_numbers)}"
    command = [sys.executable, "-m", "dbow_loop.ros.main", "--ros-args", "-r", f"__ns:={namespace}"]
    command += ["--log-level", "warn", *(word for parameter in parameters for word in ("-p", parameter))]
    with subprocess.Popen(command) as node:
        try:
            with closing(Player(f"{namespace}/{NODE_NAME}", _TIMEOUT, lambda: node.poll() is None)) as player:
                yield player
        finally:
            node.terminate()
