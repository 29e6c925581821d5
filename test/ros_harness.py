"""The tests' view of the real node, and frames to send it."""

import sys
from contextlib import closing
from functools import cache

import numpy as np
import pytest
from node_forker import ForkedNode
from rclpy.serialization import serialize_message
from rosbags.rosbag2 import Writer
from rosbags.typesys import Stores, get_typestore
from std_srvs.srv import Trigger

from benchmarks.rendered_rig import RenderedRig
from benchmarks.ros.node_probe import FATES, LATCHED, NODE, PATIENCE, NodeProbe, rows, start_ros
from dbow_loop.map.store import Store
from dbow_loop.replay.rendered import pose_at, walk
from dbow_loop.ros.health import COUNTS
from dbow_loop.ros.messages import to_header, to_image
from dbow_loop.ros.player import Player

__all__ = ["LATCHED", "NODE", "PATIENCE", "rows", "start_ros"]
CLI = [sys.executable, "-m", "dbow_loop"]


def image(pixels, seconds, camera="camera"):
    return to_image(to_header(round(seconds * 1e9), camera), pixels)


@cache
def lap():
    """Twelve small views along half of the rendered walk."""
    return [frame.image() for frame in walk(rate=1, size=(320, 240), laps=0.5).frames]


@cache
def _revisit(source):
    rig, times = RenderedRig(size=(400, 300)), [*np.arange(1, 7, 0.4), *np.arange(25.2, 30, 0.4)]
    poses = [pose_at(seconds) for seconds in times]
    return [rig.frame(source, *at) for at in zip(poses, times, strict=True)], poses


def revisit(source):
    """Return frames with that source of scale, and their true poses: a stretch of the walk, twice."""
    return tuple(map(list, _revisit(source)))


def stored(path):
    """Return the file's keyframes as (session, stamp), and its loops as pairs of ids."""
    with Store.inspect(path) as store:
        keyframes = {(keyframe.session, keyframe.stamp_ns) for keyframe in store.keyframes()}
        return keyframes, {(loop.query.id, loop.match.id) for loop in store.loops()}


def write_bag(path, frames):
    with Writer(path, version=8) as bag:
        types = get_typestore(Stores.ROS2_JAZZY)
        topic = bag.add_connection("/camera/image_raw", "sensor_msgs/msg/Image", typestore=types)
        for number, frame in enumerate(frames):
            pixels = frame.image() if callable(frame.image) else frame.image
            bag.write(
                topic, number, serialize_message(to_image(to_header(frame.stamp_ns, frame.camera), pixels))
            )
    return path


@pytest.fixture
def probe(tmp_path):
    with closing(Probe(tmp_path)) as probe:
        yield probe


def shared_node(*ros_arguments):
    """Return two fixtures: a node for a whole module, and that node made fresh for one test."""

    @pytest.fixture(scope="module")
    def running(tmp_path_factory):
        with closing(Probe(tmp_path_factory.mktemp("node"))) as probe:
            yield probe.start(*ros_arguments)

    @pytest.fixture
    def node(running):
        return running.afresh()

    return running, node


class Probe(NodeProbe):
    """It forks its node unless it needs an environment of its own, and can hand it to the next test."""

    def __init__(self, folder):
        super().__init__(folder)
        self._zero, self._log_start = {}, 0

    def spawn(self, command, **environment):
        if environment or command[: len(NODE)] != NODE:
            super().spawn(command, **environment)
        else:
            self.process = ForkedNode(command[len(NODE) :], self.log_file)

    @property
    def log(self):
        return super().log[self._log_start :]

    @property
    def level(self):
        return self.status and self.status.level

    def count(self, key):
        return super().count(key) - self._zero.get(key, 0)

    def wait_for_counts(self, frames):
        """Wait until diagnostics account for that many frames and all that they announce has arrived."""
        self.wait(lambda: sum(map(self.count, FATES)) >= frames)
        assert self.count("failed") == 0, self.log
        self.wait(
            lambda: (
                len(self.got["keyframes"]) == self.count("keyframes")
                and len(self.got["processed"]) == self.count("processed") + self.count("paused")
                and len(rows(self.got["loop_details"])) == self.count("loops")
                and len(self.got["matches"]) == len(self.got["loop_details"])
            )
        )

    def play(self, frames):
        with closing(Player(self.name, PATIENCE, lambda: self.process.poll() is None)) as player:
            player.connect()
            return player.play(frames)

    def afresh(self):
        """Hand a shared node to the next test: a new session, no publishers, and counts from 0."""
        self.stop_publishing()
        self.wait(lambda: self.got["session"])
        session = self.got["session"][-1].data
        assert self.call(Trigger, "reset").success
        self.wait(lambda: self.got["session"][-1].data > session)
        self.wait(lambda: self.count("session") == self.got["session"][-1].data)
        self.wait_for_counts(0)
        self._zero = {key: int(self.value(key)) for key in COUNTS}
        self._log_start += len(self.log)
        for output in self.got.keys() - {"session"}:
            self.got[output].clear()
        return self
