"""Each kind of thing that makes different places look alike, on a rendered walk whose truth is exact."""

from dataclasses import replace

import cv2
import numpy as np
import pytest
from test_detector import ALL, LAP, frames_of, rendered, results_of

from benchmarks.accuracy import outcome
from benchmarks.variations import VARIATIONS
from benchmarks.workload import OVERLAP
from dbow_loop import Frame, LoopDetector
from dbow_loop.map.store import Store
from dbow_loop.result import Stage
from dbow_loop.support import rigid
from dbow_loop.verification.filter import LONGEST_DELAY


@pytest.fixture(scope="module")
def footage():
    return rendered(seed=0, laps=1.5)


@pytest.mark.parametrize(
    "name", ["vehicle", "billboard", "gateway", "dark", "dirt", "shaking", "blinking", "mirrored"]
)
def test_what_is_not_the_place_gives_no_loop_and_hides_few(footage, name):
    changed = VARIATIONS[name](footage)
    found = outcome(changed)
    assert found.false.sum() == 0
    assert found.recall(changed.wanted) >= 50


@pytest.mark.parametrize("name", ["tiles", "faint_gateway"])
def test_a_repeated_print_or_frame_gives_no_loop(footage, name):
    assert outcome(VARIATIONS[name](footage)).false.sum() == 0


def test_a_revisit_at_twice_the_zoom_is_found(footage):
    assert outcome(VARIATIONS["zoomed"](footage)).recall(footage.wanted) >= 50


def test_late_loops_fill_a_faint_stretch_of_a_revisit_and_are_committed(footage, tmp_path):
    # Blurred this much, some frames of the revisit are too faint to close a loop alone.
    faint = [cv2.GaussianBlur(image, (0, 0), 6) for image in footage.images[LAP : LAP + 5]]
    images = [*footage.images[:LAP], *faint, *footage.images[LAP + 5 :]]
    late, pairs = [], set()
    with LoopDetector(replace(ALL, map=str(tmp_path / "site.db"))) as detector:
        for index, frame in enumerate(frames_of(replace(footage, images=images))):
            loops = detector.process(frame).loops
            late += [(loop, index - loop.query.index) for loop in loops if loop.query.index < index]
            new = {(loop.query.id, loop.match.id) for loop in loops}
            assert pairs.isdisjoint(new)
            pairs |= new
        with Store.inspect(tmp_path / "site.db") as store:
            assert {(loop.query.id, loop.match.id) for loop in store.loops()} == pairs
    assert late and min(loop.query.index for loop, _ in late) < LAP + 5
    assert all(delay <= LONGEST_DELAY for _, delay in late)
    assert all(footage.truth[loop.query.index, loop.match.index] >= OVERLAP for loop, _ in late)


def test_a_look_alike_that_odometry_rejects_does_not_suppress_the_true_loop(footage):
    """The camera returns to where it began. Far from there, it saw an exact copy of that view."""
    other = rendered(seed=3, laps=0.4).images
    there = [*footage.images[:6], *other, *footage.images[LAP : LAP + 6]]
    images = [*there, *other[::-1], *footage.images[LAP : LAP + 6]]
    metres = 10 + np.r_[: len(there), np.linspace(len(there) - 2, 1, len(other)), :6]
    poses = [rigid.compose(np.eye(3), np.array([x, 0, 0])) for x in metres]
    frames = [Frame(image, i * 10**9, odometry=poses[i]) for i, image in enumerate(images)]
    copy = range(len(there) - 6, len(there))

    def last_matches(max_drift):
        results = results_of(frames, replace(ALL, max_drift=max_drift, optimize=False))
        return results, [result.loops[0].match.index for result in results[-4:] if result.loops]

    assert all(match in copy for match in last_matches(0.0)[1])
    results, matches = last_matches(0.01)
    assert len(matches) == 4 and max(matches) < 6
    assert Stage.ODOMETRY in {results[i].reason.stage for i in copy if results[i].reason}
