"""A pose-graph back end for one session: odometry and loops in, the corrected path out on `~/path`.

    ros2 launch dbow_loop loop_closure.launch.py image:=... odom:=/odom pose_frame:=body
    python examples/pose_graph.py --plot path.png

It needs `pip install gtsam`, and nothing of dbow_loop. Ctrl-C ends it and draws the plot.
"""

import argparse
import signal
import sys
from bisect import bisect_left
from itertools import pairwise
from threading import Event

import gtsam
import numpy as np
import rclpy
from geometry_msgs.msg import Point, Pose, PoseStamped, Quaternion
from nav_msgs.msg import Odometry, Path
from rclpy.node import Node
from rclpy.qos import DurabilityPolicy, QoSProfile, ReliabilityPolicy
from rclpy.time import Time
from rclpy.utilities import remove_ros_args
from sensor_msgs.msg import PointCloud2
from std_msgs.msg import Header

METRIC, BODY = 2, 1  # in the columns `pose` and `pose_frame`
DRIFT = np.repeat([np.radians(0.03), 0.02], 3)  # radians and metres for each metre; GTSAM has rotation first
ROTATION_FIRST = np.ix_([3, 4, 5, 0, 1, 2], [3, 4, 5, 0, 1, 2])
FIELD_TYPES = dict(enumerate(("i1", "u1", "i2", "u2", "i4", "u4", "f4", "f8"), 1))


def read_table(cloud: PointCloud2) -> np.ndarray:
    """As sensor_msgs_py's read_points, but with the covariance in one column."""
    layout = {
        "names": [f.name for f in cloud.fields],
        "formats": [(FIELD_TYPES[f.datatype], (f.count,) if f.count > 1 else ()) for f in cloud.fields],
        "offsets": [f.offset for f in cloud.fields],
        "itemsize": cloud.point_step,
    }
    return np.frombuffer(cloud.data, layout)


def to_pose3(x: float, y: float, z: float, qx: float, qy: float, qz: float, qw: float) -> gtsam.Pose3:
    return gtsam.Pose3(gtsam.Rot3.Quaternion(qw, qx, qy, qz), np.array([x, y, z]))


def stamp_of(header: Header) -> int:
    return header.stamp.sec * 10**9 + header.stamp.nanosec


class PoseGraph(Node):
    def __init__(self) -> None:
        super().__init__("pose_graph")
        self.world = ""
        self.odometry: list[tuple[int, gtsam.Pose3]] = []
        self.keyframes: set[int] = set()  # stamps, which are also the graph's keys
        self.loops: list[gtsam.BetweenFactorPose3] = []
        self.before: dict[int, gtsam.Pose3] = {}
        self.after: dict[int, gtsam.Pose3] = {}
        self.solved_loops = 0
        any_odometry = QoSProfile(depth=1000, reliability=ReliabilityPolicy.BEST_EFFORT)
        self.create_subscription(Odometry, "odom", self.on_odometry, any_odometry)
        self.create_subscription(
            Header, "dbow_loop/keyframes", lambda h: self.keyframes.add(stamp_of(h)), 1000
        )
        self.create_subscription(PointCloud2, "dbow_loop/loop_details", self.on_loops, 1000)
        latched = QoSProfile(depth=1, durability=DurabilityPolicy.TRANSIENT_LOCAL)
        self.path = self.create_publisher(Path, "~/path", latched)
        self.create_timer(1.0, self.optimise)

    def on_odometry(self, message: Odometry) -> None:
        stamp, p, q = stamp_of(message.header), message.pose.pose.position, message.pose.pose.orientation
        is_valid = abs(np.linalg.norm([q.x, q.y, q.z, q.w]) - 1) < 0.01  # lost trackers send zeros
        if is_valid and (not self.odometry or stamp > self.odometry[-1][0]):
            self.world = message.header.frame_id
            self.odometry.append((stamp, to_pose3(p.x, p.y, p.z, q.x, q.y, q.z, q.w)))

    def on_loops(self, cloud: PointCloud2) -> None:
        for row in read_table(cloud):
            if row["pose_frame"] != BODY:
                self.get_logger().error("start dbow_loop with pose_frame:=body", once=True)
            elif row["pose"] == METRIC and row["match_session"] == row["query_session"]:
                ends = [int(row[f"{s}_sec"]) * 10**9 + int(row[f"{s}_nanosec"]) for s in ("match", "query")]
                edge = to_pose3(*(row[name] for name in ("tx", "ty", "tz", "qx", "qy", "qz", "qw")))
                noise = gtsam.noiseModel.Gaussian.Covariance(row["covariance"].reshape(6, 6)[ROTATION_FIRST])
                robust = gtsam.noiseModel.Robust.Create(gtsam.noiseModel.mEstimator.Huber.Create(3.5), noise)
                self.loops.append(gtsam.BetweenFactorPose3(*ends, edge, robust))

    def odometry_at(self, stamp: int) -> gtsam.Pose3 | None:
        after = bisect_left(self.odometry, stamp, key=lambda entry: entry[0])
        if len(self.odometry) < 2 or not self.odometry[0][0] <= stamp <= self.odometry[-1][0]:
            return None
        (start, first), (end, second) = self.odometry[max(after, 1) - 1 : max(after, 1) + 1]
        return first.slerp((stamp - start) / (end - start), second)

    def optimise(self) -> None:
        before = {s: pose for s in sorted(self.keyframes) if (pose := self.odometry_at(s)) is not None}
        if not before or (len(before), len(self.loops)) == (len(self.before), self.solved_loops):
            return
        graph, guess = gtsam.NonlinearFactorGraph(), gtsam.Values()
        graph.add(gtsam.NonlinearEqualityPose3(min(before), before[min(before)]))
        for stamp, pose in before.items():
            guess.insert(stamp, pose)
        for start, end in pairwise(before):
            step = before[start].between(before[end])
            noise = gtsam.noiseModel.Diagonal.Sigmas(DRIFT * (np.linalg.norm(step.translation()) + 0.1))
            graph.add(gtsam.BetweenFactorPose3(start, end, step, noise))
        for loop in self.loops:
            if before.keys() >= set(loop.keys()):
                graph.add(loop)
        result = gtsam.LevenbergMarquardtOptimizer(graph, guess).optimize()
        self.before, self.solved_loops = before, len(self.loops)
        self.after = {stamp: result.atPose3(stamp) for stamp in before}
        poses = [self.to_message(stamp, pose) for stamp, pose in self.after.items()]
        self.path.publish(Path(header=poses[-1].header, poses=poses))
        self.get_logger().info(f"{len(before)} keyframes, {len(self.loops)} loops")

    def to_message(self, stamp: int, pose: gtsam.Pose3) -> PoseStamped:
        (x, y, z), (qx, qy, qz, qw) = pose.translation(), pose.rotation().toQuaternion().coeffs()
        return PoseStamped(
            header=Header(stamp=Time(nanoseconds=stamp).to_msg(), frame_id=self.world),
            pose=Pose(position=Point(x=x, y=y, z=z), orientation=Quaternion(x=qx, y=qy, z=qz, w=qw)),
        )

    def plot(self, file: str) -> None:
        from matplotlib.figure import Figure

        figure = Figure(figsize=(11, 5.5), layout="constrained")
        across, up = sorted(np.argsort(np.ptp([p.translation() for p in self.before.values()], axis=0))[1:])
        paths = {"Odometry": self.before, "With loops": self.after}
        for axes, (title, poses) in zip(
            figure.subplots(1, 2, sharex=True, sharey=True), paths.items(), strict=True
        ):
            at = {stamp: pose.translation()[[across, up]] for stamp, pose in poses.items()}
            axes.plot(*np.transpose(list(at.values())))
            for ends in (loop.keys() for loop in self.loops if at.keys() >= set(loop.keys())):
                axes.plot(*np.transpose([at[end] for end in ends]), color="tab:green", linewidth=0.7)
            axes.set(title=title, xlabel=f"{'xyz'[across]} (m)", ylabel=f"{'xyz'[up]} (m)", aspect="equal")
        figure.savefig(file)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--plot", metavar="FILE", help="a picture of the path before and after")
    arguments = parser.parse_args(remove_ros_args(sys.argv)[1:])
    stop = Event()
    signal.signal(signal.SIGINT, lambda *_: stop.set())
    rclpy.init(signal_handler_options=rclpy.SignalHandlerOptions.NO)
    node = PoseGraph()
    while not stop.is_set():
        rclpy.spin_once(node, timeout_sec=0.2)
    node.optimise()
    rclpy.shutdown()
    if arguments.plot:
        if not node.before:
            sys.exit("nothing to plot: no keyframe came with odometry")
        node.plot(arguments.plot)


if __name__ == "__main__":
    main()
