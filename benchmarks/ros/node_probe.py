"""The real node in a process of its own, and a second node that talks to it over DDS on this machine."""

import atexit
import itertools
import os
import signal
import subprocess
import sys
import time
from collections.abc import Callable, Sequence
from contextlib import ExitStack
from functools import cache
from pathlib import Path
from typing import Any

import numpy as np
import rclpy
from diagnostic_msgs.msg import DiagnosticArray, DiagnosticStatus
from nav_msgs.msg import Path as PathMessage
from rcl_interfaces.msg import SetParametersResult
from rcl_interfaces.srv import GetParameters, SetParameters
from rclpy.executors import SingleThreadedExecutor
from rclpy.logging import LoggingSeverity, set_logger_level
from rclpy.parameter import Parameter
from rclpy.publisher import Publisher
from rclpy.qos import DurabilityPolicy, QoSProfile
from sensor_msgs.msg import Image, PointCloud2
from std_msgs.msg import Header, UInt32
from std_srvs.srv import Trigger

from dbow_loop.ros.context import keep_to_this_machine, ros_context
from dbow_loop.ros.tables import LOOP_DETAILS

PATIENCE = 300  # seconds; only a failure, or a node that compiles on a busy machine, waits long
NODE = [sys.executable, "-m", "dbow_loop.ros.main"]
LATCHED = QoSProfile(depth=10, durability=DurabilityPolicy.TRANSIENT_LOCAL)
FATES = ("processed", "dropped", "paused", "ignored", "failed")  # each received frame has one
_OUTPUTS = {
    "loops": PathMessage,
    "loop_details": PointCloud2,
    "matches": PointCloud2,
    "keyframes": Header,
    "processed": Header,
}
_numbers = itertools.count()


class NodeFailure(Exception):
    """The node has exited, or did not do in time what was awaited."""


def rows(clouds: Sequence[PointCloud2], dtype: np.dtype = LOOP_DETAILS) -> np.ndarray:
    return np.frombuffer(b"".join(bytes(cloud.data) for cloud in clouds), dtype)


def use_large_segments() -> None:
    """Give later participants config/fastdds.xml, as the manual advises for large images."""
    for prefix in ("FASTRTPS", "FASTDDS"):  # the second from Kilted on, which warns of the first
        os.environ[f"{prefix}_DEFAULT_PROFILES_FILE"] = str(Path(__file__).parents[2] / "config/fastdds.xml")
    set_logger_level("rmw_fastrtps_shared_cpp", LoggingSeverity.ERROR)


@cache
def start_ros() -> None:
    """Once for the whole process."""
    keep_to_this_machine()
    stack = ExitStack()
    stack.enter_context(ros_context())
    atexit.register(stack.close)


class NodeProbe:
    """Records what the node in a new namespace publishes. Its log goes into `folder`."""

    def __init__(self, folder: Path) -> None:
        start_ros()
        self.namespace = f"/probe_{os.getpid()}_{next(_numbers)}"
        self.name = f"{self.namespace}/dbow_loop"
        self.node = rclpy.create_node("probe", namespace=self.namespace, start_parameter_services=False)
        self.process: Any = None
        self.got: dict[str, list[Any]] = {}
        self.status: DiagnosticStatus | None = None
        self.log_file = folder / f"{self.namespace[1:]}.log"
        self._publishers: list[Publisher] = []
        self._executor = SingleThreadedExecutor()
        self._executor.add_node(self.node)
        for output, kind in _OUTPUTS.items():
            self.record(kind, output)
        self.record(UInt32, "session", LATCHED)
        self.node.create_subscription(DiagnosticArray, "/diagnostics", self._on_diagnostics, 100)

    def record(self, kind: type, output: str, qos: QoSProfile | int = 1000) -> list[Any]:
        received = self.got[output] = []
        self.node.create_subscription(kind, f"dbow_loop/{output}", received.append, qos)
        return received

    def spawn(self, command: Sequence[Any], **environment: str) -> None:
        with self.log_file.open("w") as log:
            self.process = subprocess.Popen(
                command, stdout=log, stderr=log, env=os.environ | environment, start_new_session=True
            )

    def spawn_node(self, *ros_arguments: str, **environment: str) -> None:
        self.spawn([*NODE, "--ros-args", "-r", f"__ns:={self.namespace}", *ros_arguments], **environment)

    def start(self, *ros_arguments: str, **environment: str) -> "NodeProbe":
        self.spawn_node(*ros_arguments, **environment)
        self.call(GetParameters, "get_parameters")  # once it answers, it has discovered our subscriptions
        return self

    @property
    def log(self) -> str:
        return self.log_file.read_text()

    def cpu_seconds(self) -> float:
        """Of all the node's threads, DDS's included."""
        fields = Path(f"/proc/{self.process.pid}/stat").read_text().rpartition(")")[2].split()
        return (int(fields[11]) + int(fields[12])) / os.sysconf("SC_CLK_TCK")

    def megabytes(self) -> float:
        """The node's own resident memory: without libraries, mapped files and DDS's shared segments."""
        status = Path(f"/proc/{self.process.pid}/status").read_text()
        return int(status.partition("RssAnon:")[2].split()[0]) * 1024 / 1e6

    def value(self, key: str) -> str:
        """From the latest diagnostics."""
        self.wait(lambda: self.status)
        return next(pair.value for pair in self.status.values if pair.key == key)

    def count(self, key: str) -> int:
        return int(self.value(key))

    def wait(self, condition: Callable[[], object]) -> None:
        deadline = time.monotonic() + PATIENCE
        while not condition():
            if time.monotonic() > deadline:
                raise NodeFailure(f"waited in vain\n{self.status}\n{self.log[-20_000:]}")
            has_exited = self.process.poll() is not None
            self._executor.spin_once(timeout_sec=0.05)
            if has_exited:
                self.drain()
                if not condition():
                    raise NodeFailure(f"the node exited with {self.process.poll()}\n{self.log[-20_000:]}")

    def spin_until(self, moment: float) -> None:
        """Receive messages until `time.monotonic()` reaches `moment`, and at least once."""
        self._executor.spin_once(timeout_sec=0)
        while (left := moment - time.monotonic()) > 0:
            self._executor.spin_once(timeout_sec=left)

    def drain(self) -> None:
        """Take in all that has arrived."""
        idle = 0
        while idle < 20:  # a turn of the executor may serve something else than an output
            before = sum(map(len, self.got.values()))
            self._executor.spin_once(timeout_sec=0)
            idle = idle + 1 if sum(map(len, self.got.values())) == before else 0

    def publisher(
        self, qos: QoSProfile | int = 100, kind: type = Image, topic: str = "image", subscriptions: int = 1
    ) -> Publisher:
        publisher = self.node.create_publisher(kind, topic, qos)
        self._publishers.append(publisher)
        self.wait(lambda: publisher.get_subscription_count() >= subscriptions)
        return publisher

    def stop_publishing(self) -> None:
        while self._publishers:
            self.node.destroy_publisher(self._publishers.pop())

    def send(self, publisher: Publisher, message: Any) -> None:
        """Publish one message and wait until the node is done with it."""
        before = len(self.got["processed"])
        publisher.publish(message)
        self.wait(lambda: len(self.got["processed"]) > before)

    def call(self, kind: Any, service: str, **request: object) -> Any:
        client = self.node.create_client(kind, f"dbow_loop/{service}")
        self.wait(client.service_is_ready)
        calls: list[rclpy.Future] = []
        asked, interval = 0.0, 10 if kind is Trigger else 1  # a second reset would not be harmless

        def is_answered() -> bool:
            nonlocal asked
            # A service drops its answer if it has not discovered the client yet, so ask again.
            if any(call.done() for call in calls):
                return True
            if time.monotonic() - asked > interval:
                calls.append(client.call_async(kind.Request(**request)))
                asked = time.monotonic()
            return False

        self.wait(is_answered)
        self.node.destroy_client(client)
        return next(call.result() for call in calls if call.done())

    def set(self, name: str, value: object) -> SetParametersResult:
        parameters = [Parameter(name, value=value).to_parameter_msg()]
        return self.call(SetParameters, "set_parameters", parameters=parameters).results[0]

    def interrupt(self) -> int:
        """Press Ctrl-C and return the exit code."""
        os.killpg(self.process.pid, signal.SIGINT)
        return self.process.wait(PATIENCE)

    def close(self) -> None:
        self._executor.shutdown()
        self.node.destroy_node()  # first, or the node would wait for it to acknowledge the last loops
        if self.process and self.process.poll() is None:
            self.interrupt()

    def _on_diagnostics(self, message: DiagnosticArray) -> None:
        if message.status[0].name.startswith(f"{self.name[1:]}:"):
            self.status = message.status[0]
