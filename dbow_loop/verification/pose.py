"""The best relative pose that a loop's inputs allow."""

from collections.abc import Callable, Iterator
from dataclasses import replace
from functools import partial

import cv2
import numpy as np

from dbow_loop.config import Config
from dbow_loop.frontend.sensor_check import REACH
from dbow_loop.geometry.correspondences import NoPoseError
from dbow_loop.geometry.direction_pose import direction_pose
from dbow_loop.geometry.metric_pose import metric_pose
from dbow_loop.geometry.rigid_motions import FurnitureError
from dbow_loop.keyframe import Keyframe
from dbow_loop.map.keyframe_map import KeyframeMap
from dbow_loop.result import Loop, Pose, PoseKind, Reason
from dbow_loop.sensors import DISAGREE, LONG_DISAGREE
from dbow_loop.support import rigid
from dbow_loop.verification.neighbours import odometry_neighbours
from dbow_loop.verification.odometry_check import contradiction


def with_pose(
    loop: Loop, query: Keyframe, keyframes: KeyframeMap, config: Config
) -> tuple[Loop, Reason | None]:
    """The loop with its pose; or without, and how it contradicts the odometry."""
    match = keyframes[loop.match.id]
    pose = relative_pose(query, match, keyframes)
    if reason := contradiction(query, match, pose, config.max_drift):
        return replace(loop, pose=Pose(why=str(reason))), reason
    if config.pose_frame == "body":
        pose = pose.in_body(query.sensors.mounting, match.sensors.mounting)
    return replace(loop, pose=pose, match_odometry=match.sensors.odometry), None


def relative_pose(query: Keyframe, match: Keyframe, keyframes: KeyframeMap) -> Pose:
    """The query's optical frame in the match's: metric if it can be, or else a direction, or else none."""
    failures = [keyframe.sensors.fault for keyframe in (query, match) if keyframe.sensors.fault]
    if query.sensors.calibration is None or match.sensors.calibration is None:
        return Pose(why=(*failures, "no calibration")[0])
    for keyframe in (query, match):
        if fault := _distrust(keyframe, keyframes):
            return Pose(why=fault)
    for solve in _solvers(query, match, keyframes):
        try:
            pose = solve()
        except FurnitureError as error:
            return Pose(why=str(error))
        except NoPoseError as error:
            failures.append(str(error))
        except (np.linalg.LinAlgError, cv2.error):
            failures.append("the matches do not determine a pose")
        else:
            if pose.kind is PoseKind.METRIC:
                return _with_rig_error(pose, keyframes.config)
            return replace(pose, why=(*failures, "no depth, stereo, landmarks or odometry")[0])
    return Pose(why=failures[0])


def _distrust(keyframe: Keyframe, keyframes: KeyframeMap) -> str:
    """Why its sensors are not trusted. The check takes some steps, so a later keyframe may say."""
    if not keyframe.sensors.trusted:
        return keyframe.sensors.fault
    trajectory = keyframes.trajectory(keyframe.info)
    if not trajectory.entries or not (keyframe.sensors.depth_noise or keyframe.sensors.odometry is not None):
        return ""
    probes = [(REACH * part, DISAGREE) for part in (1 / 3, 2 / 3, 1)] + [
        (trajectory.entries[-1].distance, LONG_DISAGREE)
    ]
    for steps, verdict in probes:
        later = trajectory.nearest(keyframe.distance + steps).info.id
        if later > keyframe.info.id and (fault := keyframes.sensors(later).fault).startswith(verdict):
            return fault
    return ""


def _with_rig_error(pose: Pose, config: Config) -> Pose:
    """What calibration and timing add. All matches share it, so no number of them makes it smaller."""
    floor = np.array([config.rig_error_metres, np.radians(config.rig_error_degrees)])
    growth = config.rig_error_share * rigid.lengths(rigid.to_motion(pose.transform))
    return replace(pose, covariance=pose.covariance + np.diag((floor**2 + growth**2).repeat(3)))


def _solvers(query: Keyframe, match: Keyframe, keyframes: KeyframeMap) -> Iterator[Callable[[], Pose]]:
    """Best first. Either keyframe may be the one that has the scale."""

    def solve(anchor: Keyframe, by_odometry: bool) -> Pose:
        neighbours = odometry_neighbours(anchor, keyframes) if by_odometry else []
        if by_odometry and not neighbours:
            lacking = anchor.sensors.mounting is None
            raise NoPoseError(
                "the camera's mounting is unknown" if lacking else "no baseline along the odometry"
            )
        return (
            metric_pose(match, query, neighbours)
            if anchor is match
            else metric_pose(query, match, neighbours).inverse()
        )

    for anchor in (match, query):
        if anchor.sensors.depth_noise:
            yield partial(solve, anchor, by_odometry=False)
    for anchor in (match, query):
        if anchor.sensors.odometry is not None:
            yield partial(solve, anchor, by_odometry=True)
    yield partial(direction_pose, match, query)
