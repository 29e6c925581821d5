"""Sessions and positions, from stamps alone."""

from dbow_loop.frontend.timeline import SECOND, Timeline
from dbow_loop.result import Stage


def placed(seconds, cameras="a", first_session=0):
    timeline = Timeline(first_session)
    rows = [timeline.place(camera, round(at * SECOND)) for at in seconds for camera in cameras]
    return [reason.stage if reason else (session, index) for session, index, reason in rows]


def test_a_late_frame_is_dropped_but_counted():
    assert placed([10, 11, 10.5, 12]) == [(0, 0), (0, 1), Stage.LATE, (0, 3)]


def test_the_cameras_of_a_looped_bag_jump_into_one_new_session():
    assert placed([10, 0], "ab", first_session=4) == [(4, 0), (4, 1), (5, 0), (5, 1)]


def test_a_small_step_back_that_lasts_is_a_new_session():
    assert placed([10, 8, 8.1, 8.2, 8.3, 8.4])[-2:] == [Stage.LATE, (1, 0)]


def test_one_stamp_from_the_future_starts_no_session():
    assert placed([10, 11, 9000, 12, 13]) == [(0, index) for index in range(5)]


def test_stamps_that_never_advance_are_told_from_late_ones():
    assert placed([0] * 7)[1:] == [Stage.LATE] * 4 + [Stage.STALLED] * 2
