"""Jumps of the clock and breaks of the odometry, through the whole front end."""

from functools import cache

import numpy as np
import pytest

from dbow_loop import Config, Frame, LoopDetector
from dbow_loop.frontend.front_end import FrontEnd
from dbow_loop.frontend.timeline import SECOND
from dbow_loop.replay.rendered import walk
from dbow_loop.support import rigid

RATE, LAP, BREAK = 3, 72, 40
INDEX = np.arange(LAP + 10)
SECONDS = 5000 + INDEX / RATE


@cache
def views():
    return [frame.image() for frame in walk(RATE, (320, 240), laps=1.2).frames]


def loops_of(frames):
    with LoopDetector(Config(all_frames=True)) as detector:
        return [loop for result in detector.process_all(frames) for loop in result.loops]


@pytest.mark.parametrize(
    ("slip", "sessions"),
    [
        (-5000 * (INDEX == BREAK), 1),
        (3600 * (INDEX == BREAK), 1),
        (-1 * (INDEX >= BREAK), 1),
        (3600 * (INDEX >= BREAK), 1),
        (-3600 * (INDEX >= BREAK), 2),
    ],
    ids=["one past", "one future", "set back", "set forward", "set far back"],
)
@pytest.mark.parametrize("cameras", ["a", "ab"])
def test_neighbours_are_no_loop_across_a_jump_and_the_revisit_still_is(slip, sessions, cameras):
    stamps = np.round((SECONDS + slip) * SECOND).astype(int).tolist()
    loops = loops_of(Frame(views()[i], stamps[i], cameras[i % len(cameras)]) for i in INDEX)
    assert len(loops) >= 8
    assert {loop.query.session for loop in loops} == {sessions - 1}
    assert all(stamps.index(each.query.stamp_ns) - stamps.index(each.match.stamp_ns) > 55 for each in loops)


def test_a_future_stamp_on_a_stray_view_ages_nothing():
    frames = [Frame(view, round(at * SECOND)) for view, at in zip(views()[:16], SECONDS, strict=False)]
    frames.insert(8, Frame(views()[BREAK], 9000 * SECOND))
    assert not loops_of(frames)


def chained(*middle):
    """Whether the frames before and after these are on one chain. Each is a stamp and a Frame's fields."""
    rows = [(10, {"odometry": at(5.0)}), (11, {"odometry": at(5.1)}), *middle, (14, {"odometry": at(5.2)})]
    front_end = FrontEnd(Config(all_frames=True), None)
    sensors = [
        front_end.take(
            Frame(views()[0], round(seconds * SECOND), rig="odom" * ("odometry" in more), **more)
        ).sensors
        for seconds, more in rows
    ]
    assert sensors[0].same_chain(sensors[1])
    return sensors[1].same_chain(sensors[-1])


def at(metres):
    return rigid.compose(np.eye(3), np.array([metres, 0, 0]))


def test_lost_odometry_breaks_the_chain():
    assert not chained((12, {}))
    assert not chained((12, {"odometry": np.zeros((4, 4))}))
    assert not chained((12, {"odometry": at(5.1), "odometry_lost": True}))
    assert not chained((12, {"keyframe": False, "odometry_lost": True}))


def test_a_bad_stamp_or_a_frame_without_trigger_does_not():
    assert chained((9000, {}))
    assert chained((9000, {"odometry": at(5.15)}))
    assert chained((0, {}))
    assert chained((12, {"keyframe": False}))
