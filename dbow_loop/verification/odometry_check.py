"""Whether any plausible drift of the odometry explains a loop."""

import numpy as np

from dbow_loop.frontend.timeline import SECOND
from dbow_loop.keyframe import Keyframe
from dbow_loop.result import Pose, PoseKind, Reason, Stage
from dbow_loop.support import rigid

# What drifts with `max_drift` 1; the default allows a tenth of it.
_HEADING_PER_METRE, _HEADING_PER_SECOND, _HEADING_PER_TURN = np.radians(0.5), np.radians(0.5), 0.5
_METRES, _RADIANS = 0.5, np.radians(15)  # always allowed
_SIGMAS = 5.0  # of the loop's own pose
_MIN_SIGHT, _SIGHT_STEPS = 5.0, 10.0  # how far apart two cameras see one place: metres, steps of travel


def contradiction(query: Keyframe, match: Keyframe, pose: Pose, max_drift: float) -> Reason | None:
    """Why the loop cannot be, given its pose between the optical frames; None if it can."""
    now, then = query.sensors, match.sensors
    if not (max_drift and query.info.session == match.info.session and now.same_chain(then)):
        return None
    if not (now.trusted and then.trusted):
        return None
    assert now.odometry is not None and then.odometry is not None
    distance, turned = np.abs(np.subtract(now.mileage[:2], then.mileage[:2]))
    seconds = abs(query.info.stamp_ns - match.info.stamp_ns) / SECOND
    heading = max_drift * (
        _HEADING_PER_METRE * distance + _HEADING_PER_SECOND * seconds + _HEADING_PER_TURN * turned
    )
    # On a path that returns, no point is further from the end than half its length.
    allowed = np.array([_METRES + (max_drift + min(heading, 2) / 2) * distance, _RADIANS + heading])
    edge = pose.in_body(now.mounting, then.mounting)
    odometry = rigid.inverse(then.odometry) @ now.odometry
    if edge.kind is PoseKind.METRIC:
        needed = rigid.lengths(rigid.between(edge.transform, odometry))
        allowed += _SIGMAS * rigid.deviations(edge.covariance)
    else:
        needed = np.array([np.linalg.norm(odometry[:3, 3]), 0])
        # A step is a fixed change of view, so its length tells how far away the scene is.
        step = max(k.sensors.mileage.metres / max(k.distance, _SIGHT_STEPS) for k in (query, match))
        allowed[0] += max(_MIN_SIGHT, _SIGHT_STEPS * step)
    for part, (unit, factor) in enumerate((("metres", 1), ("degrees", 180 / np.pi))):
        if needed[part] > allowed[part]:
            what = f"{unit} of plausible drift"
            return Reason(Stage.ODOMETRY, what, allowed[part] * factor, needed[part] * factor, "max_drift")
    return None
