"""A node in a process of its own, for the length of one recording."""

import os
import subprocess
import sys
from collections.abc import Iterable, Iterator
from contextlib import closing, contextmanager

import numpy as np
from sensor_msgs.msg import Image, PointCloud2

from dbow_loop.frame import Frame
from dbow_loop.parameter_file import NODE_NAME
from dbow_loop.ros.player import Player
from dbow_loop.ros.tables import LOOP_DETAILS

_TIMEOUT = 600  # a small computer's first start compiles for minutes


def play_into_private_node(frames: Iterable[Frame]) -> tuple[list[np.void], np.ndarray | None]:
    """Return the rows that a fresh node publishes on `~/loop_details`, and its last `~/debug_image`."""
    namespace = f"/private_{os.getpid()}"
    tables: list[PointCloud2] = []
    pictures: list[Image] = []
    with (
        _node_process(namespace) as process,
        closing(
            Player(f"{namespace}/{NODE_NAME}", "image", _TIMEOUT, lambda: process.poll() is None)
        ) as player,
    ):
        player.listen(PointCloud2, "loop_details", tables.append)
        player.listen(Image, "debug_image", pictures.append)
        player.connect()
        player.play(frames)
        # A large picture may be overtaken by the small messages that were sent after it.
        player.wait(
            lambda: not tables or (bool(pictures) and pictures[-1].header == tables[-1].header),
            "sent no picture of its last loop",
        )
    rows = [row for table in tables for row in np.frombuffer(table.data, LOOP_DETAILS)]
    if not pictures:
        return rows, None
    last = pictures[-1]
    return rows, np.frombuffer(last.data, np.uint8).reshape(last.height, last.width, 3)


@contextmanager
def _node_process(namespace: str) -> Iterator[subprocess.Popen]:
    ros_arguments = ["--ros-args", "-r", f"__ns:={namespace}", "--log-level", "warn"]
    with subprocess.Popen([sys.executable, "-m", "dbow_loop.ros.main", *ros_arguments]) as process:
        try:
            yield process
        finally:
            process.terminate()
