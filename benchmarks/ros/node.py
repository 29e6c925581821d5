"""The real node over DDS on this machine: its start, its share of a core, and its latencies."""

import subprocess
import sys
import time
from collections.abc import Callable, Iterator
from contextlib import closing, contextmanager
from dataclasses import replace
from itertools import count
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import cv2
import numpy as np
from diagnostic_msgs.msg import DiagnosticArray
from rcl_interfaces.srv import GetParameters, SetParameters
from rclpy.parameter import Parameter
from rclpy.publisher import Publisher
from sensor_msgs.msg import Image
from std_msgs.msg import Header
from std_srvs.srv import SetBool, Trigger
from visualization_msgs.msg import MarkerArray

from benchmarks.measuring import Figure, milliseconds
from benchmarks.rendered_rig import RenderedRig
from benchmarks.ros.node_probe import NodeProbe, use_large_segments
from benchmarks.ros.rendered_camera import RATE, RenderedCamera
from dbow_loop import Config, Frame
from dbow_loop.features.extractor import Extractor
from dbow_loop.inputs.topics import Auxiliary
from dbow_loop.replay.rendered import LAP_SECONDS, pose_at
from dbow_loop.result import Evidence, KeyframeInfo, Loop
from dbow_loop.ros.frame_messages import MOUNTING, roles_of, to_messages
from dbow_loop.ros.markers import Markers
from dbow_loop.ros.messages import to_header, to_image

_VGA, _TEN_TIMES_VGA = (640, 480), (2024, 1518)
_STARTS, _IDLE_SECONDS = 5, 10
_TOPICS = {role: role for role in ("image", "features", *(c.value for c in Auxiliary))}
_TOPICS[MOUNTING] = "dbow_loop/mounting"
_MOMENTS = (*np.arange(1, 6, 0.5), *np.arange(1.2, 6, 0.5) + LAP_SECONDS)  # a stretch of the walk, twice


@contextmanager
def _probe() -> Iterator[NodeProbe]:
    use_large_segments()
    with TemporaryDirectory() as folder, closing(NodeProbe(Path(folder))) as probe:
        yield probe


def start() -> Iterator[Figure]:
    def seconds() -> float:
        with _probe() as probe:
            images, began = probe.node.create_publisher(Image, "image", 1), time.perf_counter()
            probe.spawn_node()
            probe.wait(images.get_subscription_count)
            return time.perf_counter() - began

    seconds()  # this one may have to compile
    yield Figure("process start to subscribed, median", np.median([seconds() for _ in range(_STARTS)]), "s")


def load() -> Iterator[Figure]:
    """Two laps of the walk. In the second every keyframe closes loops, which is the most work."""
    with _probe() as probe:
        cpu = probe.start().cpu_seconds()
        probe.spin_until(time.monotonic() + _IDLE_SECONDS)
        yield Figure("share of one core, idle", 100 * (probe.cpu_seconds() - cpu) / _IDLE_SECONDS, "%")
    camera, lap = RenderedCamera(_VGA, _VGA, 2 * LAP_SECONDS), round(RATE * LAP_SECONDS)
    cases = {"30 Hz VGA": ("image",), "with camera_info and odom": ("camera_info", "odom", "image")}
    for case, roles in cases.items():
        with _probe() as probe:
            probe.start("-p", "mounting:=0.3 0.05 0.2 -0.5 0.5 -0.5 0.5")
            publishers = _advertise(probe, {role: camera.messages(0)[role] for role in roles})
            for first, places in ((0, "new places"), (lap, "revisiting")):
                began, cpu = time.monotonic(), probe.cpu_seconds()
                for number in range(lap):
                    messages = camera.messages(first + number)
                    probe.spin_until(began + number / RATE)
                    for role, publisher in publishers.items():
                        publisher.publish(messages[role])
                probe.spin_until(time.monotonic() + 1)  # for the last frames
                share = (probe.cpu_seconds() - cpu) / LAP_SECONDS
                yield Figure(f"share of one core, {case}, {places}", 100 * share, "%")
            yield Figure("  frames not processed", 2 * lap - len(probe.got["processed"]), "")


def topics() -> Iterator[Figure]:
    """Every frame is a keyframe, and half of them close loops. Times are medians, from the first publish."""
    for size, features in ((_VGA, 1000), (_TEN_TIMES_VGA, 10_000)):
        rig, label = RenderedRig(size=size), "{}x{}".format(*size)

        def rendered(source: str, rig: RenderedRig = rig) -> list[Frame]:
            return [rig.frame(source, pose_at(seconds), seconds) for seconds in _MOMENTS]

        with_odometry = rendered("odometry")
        plain = [Frame(frame.image, frame.stamp_ns, frame.camera) for frame in with_odometry]
        extractor = Extractor(Config(features=features, working_pixels=size[0] * size[1]))
        described = [replace(f, image=None, features=extractor.describe(f.image).features) for f in plain]
        for output, value in _latencies(plain).items():
            yield Figure(f"image, {label}, to ~/{output}", value, "ms")
        yield Figure(f"image, {label}, to ~/places", _latencies(plain, names_places=True)["places"], "ms")
        for case, frames, transport in (
            (f"image as PNG, {label}", plain, "compressed"),
            (f"image and trigger, {label}", [replace(frame, keyframe=True) for frame in plain], "raw"),
            (f"image, camera_info and odom, {label}", with_odometry, "raw"),
            (f"image, camera_info and depth, {label}", rendered("depth"), "raw"),
            (f"stereo with both camera_infos, {label}", rendered("stereo"), "raw"),
            (f"features, {np.mean([len(frame.features) for frame in described]):.0f}", described, "raw"),
        ):
            yield Figure(f"{case}, to ~/processed", _latencies(frames, transport)["processed"], "ms")


def services() -> Iterator[Figure]:
    """Times are medians. Those "until done" include two empty frames, which queue behind the work."""
    for keyframes in (100, 1000):
        with _probe() as probe:
            probe.start("-p", "all_frames:=true", "-p", f"map:={probe.log_file.with_suffix('.map')}")
            for what, value in _service_times(probe, keyframes):
                yield Figure(f"{what}, map of {keyframes}", value, "ms")


def _advertise(probe: NodeProbe, messages: dict[str, Any], suffix: str = "") -> dict[str, Publisher]:
    publishers = {
        role: probe.publisher(kind=type(message), topic=_TOPICS[role] + suffix)
        for role, message in messages.items()
    }
    probe.call(Trigger, "topics")
    return publishers


def _latencies(frames: list[Frame], transport: str = "raw", names_places: bool = False) -> dict[str, float]:
    """By output, over the frames that gave one."""
    with _probe() as probe:
        probe.record(Image, "debug_image")
        arguments = ["-p", "all_frames:=true", "-p", f"image_transport:={transport}"]
        if names_places:
            probe.record(DiagnosticArray, "places")
            arguments += ["-p", f"label_model:={_label_model(frames, probe.log_file.parent)}"]
        probe.start(*arguments)
        batches = [to_messages(frame, roles_of(frame), _TOPICS, transport, "body") for frame in frames]
        publishers = _advertise(probe, batches[0], "/compressed" if transport == "compressed" else "")
        times: dict[str, list[float]] = {output: [] for output in probe.got if output != "session"}

        def is_done(number: int, began: float) -> bool:
            for output, taken in times.items():
                taken += [1000 * (time.perf_counter() - began)] * (len(probe.got[output]) - len(taken))
            with_loops = {len(times[name]) for name in ("loops", "loop_details", "matches", "debug_image")}
            always = {len(times[name]) for name in times.keys() & {"processed", "keyframes", "places"}}
            return always == {number} and len(with_loops) == 1

        for number, messages in enumerate(batches, 1):
            began = time.perf_counter()
            for role, message in messages.items():
                publishers[role].publish(message)
            probe.wait(lambda number=number, began=began: is_done(number, began))
    return {output: float(np.median(taken)) for output, taken in times.items() if taken}


def _label_model(frames: list[Frame], folder: Path) -> Path:
    for number, frame in enumerate(frames):
        (label := folder / "labels" / f"place {number % 10 // 5}").mkdir(parents=True, exist_ok=True)
        cv2.imwrite(str(label / f"{number}.png"), frame.image)
    command = [
        sys.executable,
        "-m",
        "dbow_loop",
        "labels",
        "train",
        folder / "labels",
        "--out",
        folder / "model.npz",
    ]
    subprocess.run(command, check=True, stdout=subprocess.DEVNULL)
    return folder / "model.npz"


def _drawing_time(probe: NodeProbe, keyframes: int) -> float:
    """The node's own drawing, in this process: in the node a timer starts it, so it has no latency."""
    markers, pose, no_pixels = Markers(probe.node), np.eye(4), np.zeros((0, 2))
    probe.node.create_subscription(MarkerArray, "~/markers", lambda _: None, 1)
    for number in range(keyframes):
        info = KeyframeInfo(number, 0, 0, "camera", number, number, _VGA)
        loop = Loop(info, info, 1.0, Evidence.APPEARANCE, no_pixels, no_pixels, match_odometry=pose)
        markers.add(info, [loop], pose, "odom", "")
    return float(np.median(milliseconds(lambda _: markers.publish(), range(9))))


def _service_times(probe: NodeProbe, keyframes: int) -> Iterator[tuple[str, float]]:
    images, erase = probe.publisher(), probe.publisher(kind=Header, topic="dbow_loop/erase")
    noise, stamps = np.random.default_rng(0), count(0, 10**9)
    for _ in range(keyframes):
        pixels = cv2.resize(noise.integers(0, 256, (60, 80), np.uint8), (320, 240))
        probe.send(images, to_image(to_header(next(stamps), "camera"), pixels))

    def caller(kind: Any, service: str, **request: object) -> Callable[[], None]:
        probe.call(kind, service, **request)
        client = probe.node.create_client(kind, f"dbow_loop/{service}")
        probe.call(GetParameters, "get_parameters")  # by its answer, the node has discovered the client
        return lambda: probe.wait(client.call_async(kind.Request(**request)).done)

    def median(action: Callable[[], None], until_done: bool = False) -> float:
        def run(_: int) -> None:
            action()
            for _ in range(2 * until_done):  # the first may overtake a message on another topic
                probe.send(images, Image())

        return float(np.median(milliseconds(run, range(9))))

    yield "~/erase until done", median(lambda: erase.publish(probe.got["keyframes"].pop(0)), until_done=True)
    yield "drawing ~/markers, a loop at each keyframe", _drawing_time(probe, keyframes)
    for service in ("topics", "pause", "resume"):
        yield f"~/{service}", median(caller(Trigger, service))
    yield "~/localization until done", median(caller(SetBool, "localization", data=False), until_done=True)
    threshold = [Parameter("min_score", value=2.0).to_parameter_msg()]
    setting = caller(SetParameters, "set_parameters", parameters=threshold)
    yield "set_parameters until done", median(setting, until_done=True)
    yield "~/reset until done", median(caller(Trigger, "reset"), until_done=True)
