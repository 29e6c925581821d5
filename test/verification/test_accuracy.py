"""The defaults on real sequences. `python -m benchmarks.accuracy` has the whole table."""

from functools import cache

import pytest

from benchmarks.accuracy import outcome
from benchmarks.variations import VARIATIONS, Footage

# A few points under what is measured, since OpenCV's versions differ in their last bits.
FLOORS = {
    "kitti00": 92,
    "hallway": 90,
    "kitchen": 80,
    "euroc": 85,
    "gardens_day": 78,
    "corridor": 68,
    "gardens_night": 68,
    "courthouse": 65,
    "monthly": 82,
    "skerki": 60,
}
read = cache(Footage.read)


@pytest.mark.parametrize("name", FLOORS)
def test_recall_with_no_false_loop(shared_data, name):
    footage = read(shared_data / "sequences" / name)
    found = outcome(footage)
    assert found.false.sum() == 0
    assert found.recall(footage.wanted) >= FLOORS[name]


def test_leaving_the_trajectory_for_a_look_alike_gives_no_loop(shared_data):
    found = outcome(VARIATIONS["detour"](read(shared_data / "sequences" / "hallway")))
    assert found.false.sum() == 0


@pytest.mark.parametrize("variation", ["rim", "bonnet", "clock", "poster"])
def test_pasted_things_give_no_loop(shared_data, variation):
    footage = VARIATIONS[variation](read(shared_data / "sequences" / "hallway"))
    found = outcome(footage)
    assert found.false.sum() == 0
    assert found.recall(footage.wanted) >= FLOORS["hallway"] - 15
