"""Keyframes that share a front end's landmarks."""

import numpy as np
from hypothesis import given, settings
from hypothesis import strategies as st
from map_samples import detector, landmark_frame

from dbow_loop.result import KeyframeInfo
from dbow_loop.retrieval.covisibility import Covisibility

OBSERVATIONS = st.tuples(
    st.integers(0, 1), st.sampled_from([0, 1 << 20, 1 << 31]), st.lists(st.integers(-1, 30), max_size=12)
)


@settings(max_examples=60, deadline=None, derandomize=True)
@given(st.lists(OBSERVATIONS | st.integers(0, 60), max_size=60))
def test_the_index_agrees_with_sets(steps):
    index, held = Covisibility(), {}
    for key, step in enumerate(steps):
        if isinstance(step, int):
            index.discard(step)
            held.pop(step, None)
            continue
        camera, base, numbers = step
        info = KeyframeInfo(key, 0, camera, "", key, key, (1, 1))
        landmarks = np.array([base + number if number >= 0 else -1 for number in numbers], np.int64)
        seen = {(camera, landmark) for landmark in landmarks.tolist() if landmark >= 0}
        index.add(info, landmarks)
        assert index.sharing(info, landmarks) == {other for other, theirs in held.items() if seen & theirs}
        held[key] = seen


def test_a_covisible_keyframe_is_no_loop(tmp_path):
    with detector(tmp_path / "a.db") as opened:
        for minute, place in enumerate((2, 12, 22)):
            opened.process(landmark_frame(place, minute, 1000 * minute))
        assert not opened.process(landmark_frame(2, 3, 100)).loops
        assert opened.process(landmark_frame(12, 4, 5000)).loops[0].match.id == 1
        # Another robot, and another run, number their landmarks for themselves.
        assert opened.process(landmark_frame(22, 5, 2000, "other")).loops[0].match.id == 2
    with detector(tmp_path / "a.db") as opened:
        keyframes = opened._keyframes
        assert [keyframes.covisible(keyframes[key]) for key in range(6)] == [
            {3},
            set(),
            set(),
            {0},
            set(),
            set(),
        ]
        assert opened.process(landmark_frame(22, 0, 2000)).loops
