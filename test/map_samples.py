"""Rendered frames and comparisons that the tests of maps share."""

import sqlite3
from contextlib import closing
from dataclasses import replace
from functools import cache

import numpy as np

from dbow_loop.config import Config
from dbow_loop.detector import LoopDetector
from dbow_loop.features.calibration import Calibration
from dbow_loop.features.extractor import Extractor
from dbow_loop.frame import Frame
from dbow_loop.map.store import Store
from dbow_loop.replay.rendered import Scene, camera_matrix, pose_at

SIZE = (320, 240)
LAP = 36  # frames
MOUNTING = np.array([[0, 0, 1, 0.2], [-1, 0, 0, 0.1], [0, -1, 0, 0.5], [0, 0, 0, 1.0]])


def true_pose(index):
    return pose_at(index * 24 / LAP)


@cache
def scene():
    return Scene(0)


@cache
def metric_frame(index):
    """Frame `index` of a walk round the hall, with every sensor."""
    pose, k = true_pose(index), camera_matrix(SIZE)
    image, depth = scene().render_with_depth(pose, SIZE)
    return Frame(
        image,
        index * 24 * 10**9 // LAP,
        "front",
        calibration=Calibration(SIZE, (k[0, 0], k[1, 1], k[0, 2], k[1, 2])),
        depth=depth,
        odometry=pose @ np.linalg.inv(MOUNTING),
        mounting=MOUNTING,
    )


def frames(start, end, metric=False):
    """A stretch of the walk, with stamps that start at zero."""
    found = [metric_frame(index) for index in range(start, end)]
    found = [replace(frame, stamp_ns=frame.stamp_ns - found[0].stamp_ns) for frame in found]
    return found if metric else [Frame(frame.image, frame.stamp_ns, frame.camera) for frame in found]


def detector(path="", **parameters):
    return LoopDetector(Config(**{"map": str(path), "all_frames": True, "features": 400} | parameters))


def run(path, inputs, **parameters):
    with detector(path, **parameters) as opened:
        return [opened.process(frame) for frame in inputs]


def answers(results):
    """All that was judged, without the ids and sessions of the queries."""
    return [
        [(loop.match.session, loop.match.stamp_ns, loop.score, loop.inliers) for loop in result.candidates]
        for result in results
    ]


def right_share(results, start, match_start=0):
    """The share of the results, of frames from `start`, with a loop. No loop may be to another place."""
    for result in results:
        for loop in result.loops:
            apart = (start + loop.query.index - match_start - loop.match.index) % LAP
            assert min(apart, LAP - apart) <= 7
    return np.mean([bool(result.loops) for result in results])


def contents(path):
    """The keyframes in a file, and the ids of each of its loops."""
    with Store.inspect(path) as store:
        return list(store.keyframes()), {(loop.query.id, loop.match.id) for loop in store.loops()}


def announced(results):
    loops = {(loop.query.id, loop.match.id) for result in results for loop in result.loops}
    return [result.keyframe for result in results], loops


def sql(path, statement, *values):
    with closing(sqlite3.connect(path, isolation_level=None)) as connection:
        return connection.execute(statement, values).fetchall()


def landmark_frame(place, minute, first_landmark, camera="front"):
    features = Extractor(Config(features=400)).describe(frames(place, place + 1)[0].image).features
    landmarks = first_landmark + np.arange(len(features))
    return Frame(None, minute * 60 * 10**9, camera, features=replace(features, landmarks=landmarks))
