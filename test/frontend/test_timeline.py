"""Sessions and positions, from stamps alone."""

import numpy as np
import pytest

from dbow_loop.frontend.timeline import SECOND, Timeline
from dbow_loop.result import Stage


def placed(seconds, cameras="a", first_session=0):
    timeline = Timeline(first_session)
    rows = [timeline.place(camera, round(at * SECOND)) for at in seconds for camera in cameras]
    return [reason.stage if reason else (session, index) for session, index, reason in rows]


def test_a_late_frame_is_dropped_but_counted():
    assert placed([10, 11, 10.5, 12]) == [(0, 0), (0, 1), Stage.LATE, (0, 3)]


def test_the_cameras_of_a_looped_bag_jump_into_one_new_session():
    assert placed([10, 20, 10], "ab", first_session=4)[-3:] == [(4, 3), (5, 0), (5, 1)]


@pytest.mark.parametrize("again", [[50, 51, 52], [100.1, 101.1, 102.1], [120, 121, 122]])
def test_a_jump_back_that_lasts_is_a_new_session_that_counts_all_its_frames(again):
    assert placed([*range(100, 141), *again])[-3:] == [Stage.LATE, Stage.LATE, (1, 2)]


def test_a_short_looped_bag_is_a_new_session():
    assert placed([5, 5.5, 6, 6.5] * 2)[-2:] == [(1, 2), (1, 3)]


@pytest.mark.parametrize("start", [0, 1000])
@pytest.mark.parametrize("bad", [[0], [0, 0, 0, 0], [-500], [3, 4]])
def test_stamps_from_the_past_cost_their_frames(start, bad):
    rows = placed([*range(start, start + 22), *bad, start + 22])
    assert rows[22:] == [*[Stage.LATE] * len(bad), (0, 22 + len(bad))]


@pytest.mark.parametrize("back", [1, 4, 9])
def test_a_small_correction_is_waited_for(back):
    seconds = np.arange(200) / 4
    rows = placed(seconds - back * (seconds >= 30))
    assert rows == [Stage.LATE if 120 <= index < 120 + 4 * back else (0, index) for index in range(200)]


@pytest.mark.parametrize("future", [[9000], [14.5], [9000, 9001, 9002]])
def test_stamps_from_the_future_cost_no_other_frame(future):
    rows = placed([10, 11, *future, 12, 13, 14, 15])
    assert rows == [(0, index) for index in range(len(rows))]


def test_a_stamp_from_the_future_is_not_given_twice():
    assert placed([10, 11, 14, 12, 13, 14, 15])[-2:] == [Stage.LATE, (0, 6)]


def test_a_first_stamp_from_the_future_starts_no_session():
    assert placed([9000, 10, 11, 12, 13])[-2:] == [(0, 3), (0, 4)]


def test_stamps_that_never_advance_are_told_from_late_ones():
    assert placed([0] * 7)[1:] == [Stage.LATE] * 4 + [Stage.STALLED] * 2


@pytest.mark.parametrize("back", [2, 20, 3600])
def test_time_runs_on_when_the_clock_is_set_back(back):
    timeline = Timeline()
    for tenth in range(1000):
        timeline.place("a", (50_000 + tenth - 10 * back * (tenth >= 500)) * SECOND // 10)
    assert timeline.time("a") / SECOND == pytest.approx(5099.9, abs=0.11)
