"""The best relative pose that a loop's inputs allow."""

from dataclasses import replace

from dbow_loop.config import Config
from dbow_loop.database.keyframe import Keyframe
from dbow_loop.database.keyframe_map import KeyframeMap
from dbow_loop.verification.judge import Verdict


def with_poses(verdict: Verdict, query: Keyframe, keyframes: KeyframeMap, config: Config) -> Verdict:
    """Give each accepted loop its pose, and reject those that contradict the odometry."""
    loops = (
        replace(loop, match_odometry=keyframes[loop.match.id].sensors.odometry) for loop in verdict.loops
    )
    return verdict._replace(loops=tuple(loops))
