"""The real node in a process of its own, and a second node that talks to it over DDS on loopback."""

import atexit
import itertools
import os
import signal
import subprocess
import sys
import time
from contextlib import ExitStack, closing
from functools import cache

import numpy as np
import pytest
import rclpy
from diagnostic_msgs.msg import DiagnosticArray
from nav_msgs.msg import Path
from rcl_interfaces.srv import GetParameters, SetParameters
from rclpy.executors import SingleThreadedExecutor
from rclpy.parameter import Parameter
from rclpy.qos import DurabilityPolicy, QoSProfile
from rclpy.serialization import serialize_message
from rosbags.rosbag2 import Writer
from rosbags.typesys import Stores, get_typestore
from sensor_msgs.msg import Image, PointCloud2
from std_msgs.msg import Header, UInt32
from std_srvs.srv import Trigger

from benchmarks.rendered_rig import RenderedRig
from dbow_loop.replay.rendered import pose_at, walk
from dbow_loop.ros.context import keep_to_this_machine, ros_context
from dbow_loop.ros.health import COUNTS
from dbow_loop.ros.messages import to_header, to_image
from dbow_loop.ros.player import Player
from dbow_loop.ros.tables import LOOP_DETAILS

PATIENCE = 180  # only a failing test, or a node that compiles, waits long
NODE = [sys.executable, "-m", "dbow_loop.ros.main"]
CLI = [sys.executable, "-m", "dbow_loop"]
OUTPUTS = {
    "loops": Path,
    "loop_details": PointCloud2,
    "matches": PointCloud2,
    "keyframes": Header,
    "processed": Header,
}
LATCHED = QoSProfile(depth=10, durability=DurabilityPolicy.TRANSIENT_LOCAL)
_numbers = itertools.count()


def rows(clouds, dtype=LOOP_DETAILS):
    return np.frombuffer(b"".join(bytes(cloud.data) for cloud in clouds), dtype)


def image(pixels, seconds, camera="camera"):
    return to_image(to_header(round(seconds * 1e9), camera), pixels)


@cache
def lap():
    """Twelve small views along half of the rendered walk."""
    return [frame.image() for frame in walk(rate=1, size=(320, 240), laps=0.5).frames]


def revisit(source):
    """Return frames with that source of scale, and their true poses: a stretch of the walk, twice."""
    rig, times = RenderedRig(size=(400, 300)), [*np.arange(1, 7, 0.4), *np.arange(25.2, 30, 0.4)]
    poses = [pose_at(seconds) for seconds in times]
    return [rig.frame(source, *at) for at in zip(poses, times, strict=True)], poses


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


@cache
def start_ros():
    """Once for all tests, so that they can share a node."""
    keep_to_this_machine()
    stack = ExitStack()
    stack.enter_context(ros_context())
    atexit.register(stack.close)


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


class Probe:
    """Records what the node in a new namespace publishes."""

    def __init__(self, folder):
        start_ros()
        self.namespace = f"/test_{os.getpid()}_{next(_numbers)}"
        self.name = f"{self.namespace}/dbow_loop"
        self.node = rclpy.create_node("probe", namespace=self.namespace)
        self.process = None
        self.got = {}
        self.status = None
        self._publishers, self._zero, self._log_start = [], {}, 0
        self._log = folder / f"{self.namespace[1:]}.log"
        self._executor = SingleThreadedExecutor()
        self._executor.add_node(self.node)
        for output, kind in OUTPUTS.items():
            self.record(kind, output)
        self.record(UInt32, "session", LATCHED)
        self.node.create_subscription(DiagnosticArray, "/diagnostics", self._on_diagnostics, 10)

    def record(self, kind, output, qos=1000):
        received = self.got[output] = []
        self.node.create_subscription(kind, f"dbow_loop/{output}", received.append, qos)
        return received

    def spawn(self, command, **environment):
        with self._log.open("w") as log:
            self.process = subprocess.Popen(
                command, stdout=log, stderr=log, env=os.environ | environment, start_new_session=True
            )

    def start(self, *ros_arguments, **environment):
        self.spawn([*NODE, "--ros-args", "-r", f"__ns:={self.namespace}", *ros_arguments], **environment)
        self.call(GetParameters, "get_parameters")  # once it answers, it has discovered our subscriptions
        return self

    @property
    def log(self):
        return self._log.read_text()[self._log_start :]

    @property
    def level(self):
        return self.status and self.status.level

    def value(self, key):
        self.wait(lambda: self.status)
        return next(pair.value for pair in self.status.values if pair.key == key)

    def count(self, key):
        return int(self.value(key)) - self._zero.get(key, 0)

    def wait(self, condition):
        deadline = time.monotonic() + PATIENCE
        while not condition():
            assert time.monotonic() < deadline, f"waited in vain\n{self.status}\n{self.log}"
            has_exited = self.process.poll() is not None
            self._executor.spin_once(timeout_sec=0.05)
            assert not has_exited or self.drain() or condition(), f"the node has exited\n{self.log}"

    def wait_for_counts(self, frames):
        """Wait until diagnostics account for that many frames and all that they announce has arrived."""
        self.wait(lambda: sum(map(self.count, ("processed", "dropped", "paused", "failed"))) >= frames)
        self.wait(
            lambda: (
                len(self.got["keyframes"]) == self.count("keyframes")
                and len(self.got["processed"]) == self.count("processed") + self.count("paused")
                and len(rows(self.got["loop_details"])) == self.count("loops")
                and len(self.got["matches"]) == len(self.got["loop_details"])
            )
        )
        assert self.count("failed") == 0, self.log

    def publisher(self, qos=100, kind=Image, topic="image", subscriptions=1):
        publisher = self.node.create_publisher(kind, topic, qos)
        self._publishers.append(publisher)
        self.wait(lambda: publisher.get_subscription_count() >= subscriptions)
        return publisher

    def send(self, publisher, message):
        """Publish one message and wait until the node is done with it."""
        before = len(self.got["processed"])
        publisher.publish(message)
        self.wait(lambda: len(self.got["processed"]) > before)

    def play(self, frames):
        with closing(Player(self.name, PATIENCE, lambda: self.process.poll() is None)) as player:
            player.connect()
            return player.play(frames)

    def call(self, kind, service, **request):
        client = self.node.create_client(kind, f"dbow_loop/{service}")
        self.wait(client.service_is_ready)
        future, asked = None, 0

        def is_answered():
            nonlocal future, asked
            # A service drops its answer if it has not discovered the client yet, so ask again.
            if not future or (not future.done() and time.monotonic() - asked > 10):
                future, asked = client.call_async(kind.Request(**request)), time.monotonic()
            return future.done()

        self.wait(is_answered)
        self.node.destroy_client(client)
        return future.result()

    def interrupt(self):
        """Press Ctrl-C and return the exit code."""
        os.killpg(self.process.pid, signal.SIGINT)
        return self.process.wait(PATIENCE)

    def set(self, name, value):
        parameters = [Parameter(name, value=value).to_parameter_msg()]
        return self.call(SetParameters, "set_parameters", parameters=parameters).results[0]

    def afresh(self):
        """Hand a shared node to the next test: a new session, no publishers, and counts from 0."""
        while self._publishers:
            self.node.destroy_publisher(self._publishers.pop())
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

    def close(self):
        self._executor.shutdown()
        self.node.destroy_node()  # first, or the node would wait for it to acknowledge the last loops
        if self.process and self.process.poll() is None:
            self.interrupt()

    def drain(self):
        for _ in range(2000):
            self._executor.spin_once(timeout_sec=0)

    def _on_diagnostics(self, message):
        if message.status[0].name.startswith(f"{self.name[1:]}:"):
            self.status = message.status[0]
