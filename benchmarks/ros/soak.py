"""Run the real node under a 30 Hz 720p camera and all that goes wrong around one. Exits with 1 if it fails.

The camera's bag loops every 36 s. The run has 18 parts, each with new publishers: steady, best-effort, a
burst at five times the rate, or 1,000 malformed messages of one type. DDS stays on this machine.
"""

import argparse
import sys
import time
from collections.abc import Iterator
from contextlib import closing, contextmanager
from dataclasses import dataclass
from itertools import cycle
from pathlib import Path
from tempfile import TemporaryDirectory

import cv2
import numpy as np
import rclpy
from rclpy.node import Node
from rclpy.qos import QoSProfile, qos_profile_sensor_data
from std_srvs.srv import Trigger

from benchmarks.rendered_rig import MOUNTING
from benchmarks.ros.malformed import KINDS, Saboteur
from benchmarks.ros.node_probe import FATES, NodeFailure, NodeProbe, rows, use_large_segments
from benchmarks.ros.rendered_camera import RATE, RenderedCamera
from dbow_loop.ros.messages import IMAGE_TYPES
from dbow_loop.support import rigid

STEADY, BURST, BEST_EFFORT = "steady", "burst", "best-effort"
_BAG_SECONDS, _MALFORMED, _BURST_FACTOR = 36, 1000, 5
_COUNTS = ("received", "lost", *FATES, "keyframes", "loops")


@dataclass(frozen=True)
class Part:
    """What one part added to the node's counts, and the node's state at its end."""

    name: str
    sent: int  # on `image` and `features`
    counts: dict[str, int]
    cores: float
    keyframes: int
    megabytes: float

    @property
    def uncounted(self) -> int:
        return self.sent - sum(self.counts[key] for key in ("lost", *FATES))


def schedule() -> Iterator[str]:
    others, kinds = cycle((STEADY, BURST, BEST_EFFORT)), list(KINDS)
    for first in range(0, len(kinds), 2):
        yield from (next(others), *kinds[first : first + 2])


@contextmanager
def driver(namespace: str) -> Iterator[Node]:
    """A DDS participant of its own, as a restarted process has."""
    context = rclpy.Context()
    rclpy.init(args=[], context=context, signal_handler_options=rclpy.SignalHandlerOptions.NO)
    node = rclpy.create_node("driver", namespace=namespace, context=context, start_parameter_services=False)
    try:
        yield node
    finally:
        node.destroy_node()
        rclpy.shutdown(context=context)


class Soak:
    def __init__(self, probe: NodeProbe, camera: RenderedCamera, saboteur: Saboteur) -> None:
        self._probe, self._camera, self._saboteur = probe, camera, saboteur
        self._number = 0  # of the camera's next frame

    def run(self, name: str, seconds: float) -> Part:
        probe = self._probe
        before = {key: probe.count(key) for key in _COUNTS}
        with driver(probe.namespace) as node:
            sent, cores = self._publish(node, name, seconds)
            self._settle(before["received"] + before["lost"] + sent)
        counts = {key: probe.count(key) - before[key] for key in _COUNTS}
        return Part(name, sent, counts, cores, probe.count("keyframes in map"), probe.megabytes())

    def _publish(self, node: Node, name: str, seconds: float) -> tuple[int, float]:
        probe, saboteur = self._probe, self._saboteur
        qos = qos_profile_sensor_data if name == BEST_EFFORT else QoSProfile(depth=100)
        publishers = {
            role: node.create_publisher(saboteur.message_type(role), saboteur.topic(role), qos)
            for role in {"camera_info", "odom", "image", name} & KINDS.keys()
        }
        probe.wait(lambda: all(publisher.get_subscription_count() for publisher in publishers.values()))
        probe.call(Trigger, "topics")

        rate = RATE * (_BURST_FACTOR if name == BURST else 1)
        frames = max(round(seconds * RATE), 1)
        shares = np.diff(np.linspace(0, _MALFORMED if name in KINDS else 0, frames + 1).round()).astype(int)
        start, cpu = time.monotonic(), probe.cpu_seconds()
        for position, share in enumerate(shares):
            messages = self._camera.messages(self._number)
            probe.spin_until(start + position / rate)
            for _ in range(share):
                publishers[name].publish(saboteur.message(name, self._camera.stamp_ns(self._number)))
            for role, message in messages.items():
                publishers[role].publish(message)
            self._number += 1
        cores = (probe.cpu_seconds() - cpu) / (time.monotonic() - start)
        return frames + (_MALFORMED if name in ("image", "features") else 0), cores

    def _settle(self, expected: int) -> None:
        """Wait until the node has dealt with all that it received, and no more arrives."""
        probe, last, unchanged = self._probe, None, 0
        while True:
            probe.status = None
            received, done = probe.count("received"), sum(map(probe.count, FATES))
            unchanged = unchanged + 1 if (received, done) == last else 0
            if received == done == expected - probe.count("lost") or unchanged >= (
                2 if received == done else 30
            ):
                return
            last = received, done


def verdict(parts: list[Part], false_loops: int, exit_code: int) -> Iterator[tuple[bool, str]]:
    """Each finding, and whether it is as it must be."""
    total = {key: sum(part.counts[key] for part in parts) for key in _COUNTS}
    sent, fates = (
        sum(part.sent for part in parts),
        " + ".join(f"{total[key]} {key}" for key in (*FATES, "lost")),
    )
    # No later message betrays the loss of a best-effort publisher's first or last ones.
    unseen = sum(part.uncounted for part in parts if part.name == BEST_EFFORT)
    uncounted = sum(abs(part.uncounted) for part in parts if part.name != BEST_EFFORT)
    yield exit_code == 0, f"no crash; exit code {exit_code} after Ctrl-C"
    yield total["failed"] == 0, f"{total['failed']} internal errors"
    yield false_loops == 0 < total["loops"], f"{false_loops} false loops among {total['loops']}"
    yield uncounted == 0, f"{sent} sent = {fates} + {unseen} unseen (best-effort) + {uncounted} uncounted"
    later = parts[len(parts) // 3 :]  # by then the queue has been full
    slope = np.polyfit([part.keyframes for part in later], [part.megabytes for part in later], 1)[0]
    memory = f"{parts[0].megabytes:.0f} MB → {parts[-1].megabytes:.0f} MB at {parts[-1].keyframes} keyframes"
    yield True, f"memory {memory}; {1000 * slope:.0f} kB a keyframe over the last two thirds"
    yield True, f"{np.mean([part.cores for part in parts if part.name == STEADY]):.2f} cores while steady"


def soak(seconds: float, transport: str, folder: Path) -> bool:
    camera = RenderedCamera((1280, 720), (640, 360), _BAG_SECONDS, transport)
    saboteur, names, parts = Saboteur(camera.calibration, transport), list(schedule()), []
    mounting = " ".join(map(str, rigid.to_values(MOUNTING)))
    with closing(NodeProbe(folder)) as probe:
        probe.start(
            *("-p", f"map:={folder / f'{probe.namespace[1:]}.map'}", "-p", f"image_transport:={transport}"),
            *("-p", f"mounting:={mounting}", "-r", f"depth:={saboteur.topic('depth')}"),
        )
        run, columns = Soak(probe, camera, saboteur), ("sent", "uncounted", *_COUNTS[1:], "cores", "MB")
        print(f"{'part':<20}" + "".join(f"{name:>10}" for name in columns), flush=True)
        for name in names:
            parts.append(part := run.run(name, seconds / len(names)))
            counts = "".join(
                f"{n:>10}" for n in (part.sent, part.uncounted, *map(part.counts.get, _COUNTS[1:]))
            )
            print(f"{name:<20}{counts}{part.cores:>10.2f}{part.megabytes:>10.0f}", flush=True)
        probe.wait(lambda: len(rows(probe.got["loop_details"])) == probe.count("loops"))
        exit_code = probe.interrupt()
    false_loops = 0
    for loop in rows(probe.got["loop_details"]):
        stamps = [int(loop[f"{s}_sec"]) * 10**9 + int(loop[f"{s}_nanosec"]) for s in ("query", "match")]
        if not camera.shows_one_place(*stamps):
            false_loops += 1
            print(
                "false loop:",
                *(f"{key} {loop[key]:g}" for key in ("query_id", "match_id", "score", "inliers")),
            )
    findings = list(verdict(parts, false_loops, exit_code))
    print(*(f"{'ok' if is_good else 'FAILED':<7}{text}" for is_good, text in findings), sep="\n")
    return all(is_good for is_good, _ in findings)


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m benchmarks.ros.soak", description=__doc__)
    parser.add_argument(
        "--duration", type=float, default=1200, metavar="SECONDS", help="of the camera (default: %(default)s)"
    )
    parser.add_argument("--transport", choices=IMAGE_TYPES, default="raw", help="of images and depth")
    parser.add_argument("--keep", type=Path, metavar="DIR", help="keeps the node's log and map")
    arguments = parser.parse_args()
    cv2.setNumThreads(1)
    use_large_segments()
    with TemporaryDirectory() as temporary:
        folder = arguments.keep or Path(temporary)
        folder.mkdir(parents=True, exist_ok=True)
        try:
            sys.exit(0 if soak(arguments.duration, arguments.transport, folder) else 1)
        except NodeFailure as error:
            sys.exit(f"FAILED {error}")


if __name__ == "__main__":
    main()
