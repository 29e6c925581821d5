"""Rendered frames with drifting odometry, which the tests of the back end share."""

from dataclasses import replace

import numpy as np
from map_samples import LAP, MOUNTING, metric_frame, true_pose

from benchmarks.rendered_rig import drifting
from dbow_loop.support import rigid

FIRST_DAY = range(LAP + 12)


def bodies(places):
    """True poses in the map frame, which is the body's at place 0."""
    return np.array(
        [MOUNTING @ rigid.inverse(true_pose(0)) @ true_pose(p) @ rigid.inverse(MOUNTING) for p in places]
    )


def day(places, driven=None):
    """Frames of these places. The odometry starts at its origin, and follows the places `driven`."""
    truth = bodies(driven or places)
    odometry = drifting(rigid.inverse(truth[0]) @ truth, 0, degrees_per_metre=0.5)
    return [
        replace(metric_frame(place), stamp_ns=(number + 1) * 24 * 10**9 // LAP, odometry=pose)
        for number, (place, pose) in enumerate(zip(places, odometry, strict=True))
    ]


def metres_off(poses, places):
    return np.linalg.norm((np.array(poses) - bodies(places))[:, :3, 3], axis=1)
