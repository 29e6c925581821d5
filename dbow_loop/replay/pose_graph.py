"""A map as a pose graph in g2o's text: a vertex for each keyframe's optical frame, under its id."""

from collections import defaultdict, deque
from collections.abc import Iterable, Iterator, Mapping
from enum import Enum
from itertools import pairwise
from typing import NamedTuple

import numpy as np

from dbow_loop.map.store import StoredLoop
from dbow_loop.result import KeyframeInfo, Pose, PoseKind
from dbow_loop.sensors import Sensors
from dbow_loop.support import rigid

# The map holds no covariance of the odometry, so its edges get this one. Each pair is metres and radians.
_NOISE = np.array([0.005, 0.001])
_DRIFT_PER_METRE = np.array([0.02, 0.001])
_DRIFT_PER_RADIAN = np.array([0.0, 0.02])


class Reader(Enum):
    """Both read the same text, but weigh different errors of rotation with it."""

    GTSAM = "GTSAM"  # the rotation vector
    G2O = "g2o"  # the quaternion's vector part, which is half as long


class Edge(NamedTuple):
    start: int
    end: int
    pose: Pose  # of the end in the frame of the start


def odometry_edges(sensors: Mapping[KeyframeInfo, Sensors]) -> Iterator[Edge]:
    """Between each rig's keyframes, in order of time, where odometry and mounting are known."""
    chains = defaultdict(list)
    for info, own in sensors.items():
        if (pose := own.camera_pose) is not None:
            chains[info.session, own.rig].append((info.stamp_ns, info.id, pose, own))
    for chain in chains.values():
        for (_, start, start_pose, first), (_, end, end_pose, second) in pairwise(sorted(chain)):
            metres, radians, jumps, _ = np.abs(np.subtract(second.mileage, first.mileage))
            deviations = _NOISE + _DRIFT_PER_METRE * metres + _DRIFT_PER_RADIAN * radians
            if jumps:
                deviations = deviations + np.array([metres, radians])
            transform = rigid.inverse(start_pose) @ end_pose
            yield Edge(start, end, Pose(PoseKind.METRIC, transform, np.diag(deviations.repeat(3) ** 2)))


def loop_edges(loops: Iterable[StoredLoop], sensors: Mapping[KeyframeInfo, Sensors]) -> Iterator[Edge]:
    """Of the metric loops."""
    for loop in loops:
        pose = loop.pose
        if loop.pose_frame == "body":
            mountings = (sensors[side].mounting for side in (loop.query, loop.match))
            pose = pose.in_body(
                *(None if mounting is None else rigid.inverse(mounting) for mounting in mountings)
            )
        if pose.kind is PoseKind.METRIC:
            yield Edge(loop.match.id, loop.query.id, pose)


def g2o_lines(
    sensors: Mapping[KeyframeInfo, Sensors], odometry: list[Edge], loops: list[Edge], reader: Reader
) -> Iterator[str]:
    scale = np.repeat([1.0, 0.5 if reader is Reader.G2O else 1.0], 3)
    for key, pose in sorted(_first_guess(sensors, odometry, loops).items()):
        yield _line("VERTEX_SE3:QUAT", key, *rigid.to_values(pose).tolist())
    for start, end, measured in odometry + loops:
        information = np.linalg.inv(measured.covariance * np.outer(scale, scale))[np.triu_indices(6)]
        yield _line("EDGE_SE3:QUAT", start, end, *measured.values.tolist(), *information.tolist())


def _first_guess(
    sensors: Mapping[KeyframeInfo, Sensors], odometry: list[Edge], loops: list[Edge]
) -> dict[int, np.ndarray]:
    """Follow the odometry wherever it leads, and a loop only to reach another session or rig."""
    steps = defaultdict(list)
    for edges, is_loop in ((odometry, False), (loops, True)):
        for start, end, measured in edges:
            steps[start].append((end, measured.transform, is_loop))
            steps[end].append((start, rigid.inverse(measured.transform), is_loop))
    poses: dict[int, np.ndarray] = {}
    for info, own in sensors.items():
        origin = own.camera_pose
        waiting = deque([(info.id, np.eye(4) if origin is None else origin)])
        while waiting:
            key, pose = waiting.popleft()
            if key not in poses:
                poses[key] = pose
                for other, step, is_loop in steps[key]:
                    (waiting.append if is_loop else waiting.appendleft)((other, pose @ step))
    return poses


def _line(*fields: object) -> str:
    return " ".join(map(str, fields)) + "\n"
