"""The defaults on real sequences. `python -m benchmarks.accuracy` has the whole table."""

from functools import cache

import pytest

from benchmarks.accuracy import outcome
from benchmarks.variations import VARIATIONS, Footage

# A few points under what is measured, since OpenCV's versions differ in their last bits.
FLOORS = {
    "kitti00": 92,
    "hallway": 88,
    "kitchen": 68,
    "euroc": 72,
    "gardens_day": 75,
    "corridor": 62,
    "gardens_night": 65,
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


# A poster hides the place in 8 frames of every 29.
@pytest.mark.parametrize(("variation", "floor"), [("rim", 75), ("bonnet", 75), ("clock", 75), ("poster", 55)])
def test_pasted_things_give_no_loop(shared_data, variation, floor):
    footage = VARIATIONS[variation](read(shared_data / "sequences" / "hallway"))
    found = outcome(footage)
    assert found.false.sum() == 0
    assert found.recall(footage.wanted) >= floor
