"""What loops do for drifting odometry: `python -m benchmarks.graph [SEQUENCE] [--plot FILE]`.

The real node and examples/pose_graph.py run in processes of their own, and talk over DDS on this machine.
"""

import argparse
import signal
import subprocess
import sys
from collections.abc import Sequence
from contextlib import ExitStack
from dataclasses import replace
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
from nav_msgs.msg import Path as PathMessage
from rcl_interfaces.srv import GetParameters
from sensor_msgs.msg import PointCloud2
from std_msgs.msg import Header

from benchmarks.rendered_rig import drifting
from dbow_loop import Frame
from dbow_loop.inputs.messages import pose_from, stamp_of
from dbow_loop.replay import open_input
from dbow_loop.replay.trajectory import read_trajectory
from dbow_loop.result import PoseKind
from dbow_loop.ros.context import keep_to_this_machine, ros_context
from dbow_loop.ros.private_node import private_node
from dbow_loop.ros.tables import LOOP_DETAILS
from dbow_loop.support import rigid

ROOT = Path(__file__).resolve().parents[1]


def corrected(frames: Sequence[Frame], plot: Path) -> dict[int, np.ndarray]:
    """Return the example's last path by stamp, once it has every keyframe and metric loop."""
    keyframes: list[Header] = []
    tables: list[PointCloud2] = []
    paths: list[PathMessage] = []
    with ExitStack() as stack:
        player = stack.enter_context(private_node("all_frames:=true", "pose_frame:=body"))
        log = Path(stack.enter_context(TemporaryDirectory()), "log")
        command = [sys.executable, ROOT / "examples/pose_graph.py", "--plot", plot]
        command += ["--ros-args", "-r", f"__ns:={player.namespace}"]
        example = stack.enter_context(subprocess.Popen(command, stderr=stack.enter_context(log.open("w"))))
        stack.callback(example.send_signal, signal.SIGINT)

        def has(condition: bool) -> bool:
            if example.poll() is not None:
                sys.exit(f"the example has stopped:\n{log.read_text()}")
            return condition

        player.listen(Header, "keyframes", keyframes.append)
        player.listen(PointCloud2, "loop_details", tables.append)
        player.listen(PathMessage, f"{player.namespace}/pose_graph/path", paths.append)
        player.connect()
        player.wait(lambda: has(player.subscribers("loop_details") > 1), "is not heard by the example")
        # An empty frame advertises the odometry, and the example's answer shows that it has seen that.
        player.play([replace(frames[0], image=np.zeros((0, 0), np.uint8))])
        player.call(GetParameters, f"{player.namespace}/pose_graph/get_parameters")
        player.play(frames)

        def is_complete() -> bool:
            kinds = [kind for table in tables for kind in np.frombuffer(table.data, LOOP_DETAILS)["pose"]]
            counts = (
                f" {len(paths[-1].poses) if paths else 0} keyframes, {kinds.count(PoseKind.METRIC)} loops"
            )
            is_solved = log.read_text().rstrip().endswith(counts)
            return has(is_solved and paths[-1].header.stamp == keyframes[-1].stamp)

        player.wait(is_complete, "has loops that the example does not solve")
    return {stamp_of(pose): pose_from(pose) for pose in paths[-1].poses}


def position_errors(poses: np.ndarray, truth: np.ndarray) -> tuple[float, float]:
    """Root mean square in metres: from the shared first pose, and after the best rigid alignment."""
    ours, theirs = poses[:, :3, 3], truth[:, :3, 3]
    a, b = ours - ours.mean(axis=0), theirs - theirs.mean(axis=0)
    left, _, right = np.linalg.svd(a.T @ b)
    left[:, 2] *= np.linalg.det(left @ right)
    anchored, aligned = (
        np.sqrt(np.mean(np.sum(e**2, axis=1))) for e in (ours - theirs, a @ left @ right - b)
    )
    return anchored, aligned


def errors(frames: Sequence[Frame], truth: np.ndarray, plot: Path) -> np.ndarray:
    """Rows: odometry and corrected. Columns: as `position_errors`. `truth` holds the body's poses."""
    path = corrected(frames, plot)
    # The example may join a few frames late, as DDS introduces it to the node in its own time.
    kept = [number for number, frame in enumerate(frames) if frame.stamp_ns in path]
    print(f"the path has {len(kept)} of {len(frames)} frames", flush=True)
    before = np.array([frames[number].odometry for number in kept])
    after = np.array([path[frames[number].stamp_ns] for number in kept])
    return np.array([position_errors(poses, truth[kept]) for poses in (before, after)])


def with_drift(sequence: Path, seed: int) -> tuple[list[Frame], np.ndarray]:
    truth = np.array([rigid.checked(pose) for pose in read_trajectory(sequence / "truth/poses.txt").poses])
    pairs = zip(open_input(sequence), drifting(truth, seed), strict=True)
    return [replace(frame, odometry=odometry, mounting=np.eye(4)) for frame, odometry in pairs], truth


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument(
        "sequence", nargs="?", type=Path, default=ROOT.parent / "shared/data/sequences/kitti00"
    )
    parser.add_argument("--seeds", type=int, default=5)
    parser.add_argument("--plot", type=Path, default=Path("out/pose_graph.png"), help="of the last seed")
    arguments = parser.parse_args()
    arguments.plot.parent.mkdir(parents=True, exist_ok=True)
    keep_to_this_machine()
    with ros_context():
        for seed in range(arguments.seeds):
            before, after = errors(*with_drift(arguments.sequence, seed), arguments.plot)
            print(
                f"seed {seed}: RMS position error {before[0]:.3f} m → {after[0]:.3f} m; "
                f"after alignment {before[1]:.3f} m → {after[1]:.3f} m",
                flush=True,
            )


if __name__ == "__main__":
    main()
