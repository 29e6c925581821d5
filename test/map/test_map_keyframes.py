"""Erasing, localising, retiring and caching keyframes."""

import gc
import tracemalloc
from dataclasses import replace
from itertools import cycle

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from map_samples import LAP, answers, contents, detector, frames, right_share, run, sql

from dbow_loop.errors import InputError
from dbow_loop.keyframe import KeyframeEntry
from dbow_loop.map.culling import Coverage, Redundancy
from dbow_loop.map.keyframe_cache import KeyframeCache
from dbow_loop.map.schema import ACTIVE_TABLES, RECORD_TABLES
from dbow_loop.map.store import Pictures
from dbow_loop.result import Evidence, KeyframeInfo, Loop
from dbow_loop.retrieval.keyframe_database import KeyframeDatabase

STEP_NS = frames(0, 2)[1].stamp_ns


def patrol(count):
    return [
        replace(frame, stamp_ns=number * STEP_NS)
        for number, frame in zip(range(count), cycle(frames(0, LAP)))
    ]


def assert_trajectories_are_whole(keyframes):
    trajectories = [
        trajectory.entries
        for trajectories in keyframes._trajectories.values()
        for trajectory in trajectories.values()
    ]
    assert sorted(entry.info.id for entries in trajectories for entry in entries) == sorted(keyframes.entries)
    for entries in trajectories:
        assert entries == sorted(entries, key=lambda entry: (entry.distance, entry.clock, entry.info.id))


def test_erasing_the_newest_keyframes_is_as_if_they_had_never_come(tmp_path):
    inputs, revisit = frames(0, 20), frames(LAP + 10, LAP + 20)
    run(tmp_path / "never.db", inputs[:16])
    with detector(tmp_path / "erased.db") as opened:
        list(opened.process_all(inputs))
        assert all(opened.erase("front", inputs[number].stamp_ns) for number in (17, 19, 16, 18))
        for table in RECORD_TABLES + ACTIVE_TABLES:
            rows = [sql(tmp_path / name, f"SELECT * FROM {table}") for name in ("erased.db", "never.db")]
            assert rows[0] == rows[1]
        opened.reset()
        assert answers(opened.process_all(revisit)) == answers(run(tmp_path / "never.db", revisit))


def test_an_erased_keyframe_leaves_no_loop_and_no_weight(tmp_path):
    with detector(tmp_path / "a.db") as opened:
        *_, last = opened.process_all(frames(0, LAP + 5, metric=True))
        match, keyframes = last.loops[0].match, opened._keyframes
        assert not opened.erase("rear", match.stamp_ns) and not opened.erase("front", match.stamp_ns + 1)
        assert opened.erase("front", match.stamp_ns) and not opened.erase("front", match.stamp_ns)
        without = KeyframeDatabase(opened._models.vocabulary)
        for key in keyframes.entries:
            without.add(key, keyframes[key].bow)
        bow = keyframes[last.keyframe.id].bow
        assert keyframes.words.query(bow, 99) == without.query(bow, 99)
        stored, loops = contents(tmp_path / "a.db")
        assert stored == opened.place_vectors()[0]
        assert match not in stored and len(stored) == len(opened) == LAP + 4
        assert loops and not any(match.id in loop for loop in loops)
        with pytest.raises(InputError, match="no image"):
            opened.thumbnail(match)
        opened.reset()
        assert not opened.erase("front", last.stamp_ns)


def test_a_hypothesis_outlives_the_keyframe_that_it_is_at():
    def next_score(keep_hypotheses):
        with detector() as opened:
            *_, last = opened.process_all(patrol(LAP + 6))
            judge = opened._cameras["front"][2]
            for stamp in (last.loops[0].match.stamp_ns, last.stamp_ns):
                assert opened.erase("front", stamp)
            judge.newest[1]["belief"] *= keep_hypotheses
            assert_trajectories_are_whole(opened._keyframes)
            return opened.process(patrol(LAP + 7)[-1]).loops[0].score

    assert next_score(keep_hypotheses=True) > next_score(keep_hypotheses=False)


def test_localising_judges_as_mapping_does_and_holds_a_short_window():
    inputs = patrol(2 * LAP)
    with detector() as opened:
        list(opened.process_all(inputs[:LAP]))
        opened.config = replace(opened.config, localization=True)
        results = list(opened.process_all(inputs[LAP:]))
        assert answers(results[:1]) == answers(run("", inputs[: LAP + 1])[LAP:])
        assert right_share(results, 0) > 0.9
        assert all(loop.match.id < LAP for result in results for loop in result.candidates)
        for number in range(100):
            opened.process(replace(inputs[-1], stamp_ns=inputs[-1].stamp_ns + 1 + number))
        assert len(opened) == LAP and len(opened._keyframes) < LAP + 20
        assert_trajectories_are_whole(opened._keyframes)


@pytest.mark.parametrize("limit", [LAP // 2, LAP + 4])
def test_a_patrol_keeps_its_places_within_the_limit(tmp_path, limit):
    with detector(tmp_path / "a.db", max_keyframes=limit) as opened:
        results = list(opened.process_all(patrol(3 * LAP)))
        assert len(opened) == limit and len(opened._keyframes) < limit + 20
        assert_trajectories_are_whole(opened._keyframes)
        active = opened.place_vectors()[0]
        assert opened.thumbnail(results[LAP + 9].keyframe).any()
        retired = next(result.keyframe for result in results if result.keyframe not in active)
        assert opened.erase("front", retired.stamp_ns)
    assert right_share(results[2 * LAP :], 0) > 0.8
    places = sorted({info.index % LAP for info in active})
    assert np.diff([*places, places[0] + LAP]).max() <= (4 if limit < LAP else 1)
    assert len(contents(tmp_path / "a.db")[0]) == 3 * LAP - 1
    assert sql(tmp_path / "a.db", "SELECT id FROM active") == [(info.id,) for info in active]


def test_a_temporary_map_does_not_grow_beyond_the_limit():
    with detector(max_keyframes=5) as opened:
        for result in opened.process_all(patrol(LAP + 6)):
            assert all(opened.thumbnail(loop.match).any() for loop in result.loops)
        assert opened._recorder.store.counts().keyframes <= 6


@pytest.mark.parametrize("limit", [2, 12])
def test_ever_changing_frame_ids_keep_to_the_limit(limit):
    with detector(max_keyframes=limit) as opened:
        list(opened.process_all(frames(0, 8)))
        for number, frame in enumerate(frames(8, 30)):
            opened.process(replace(frame, camera=str(number)))
            assert len(opened) <= limit
        assert limit < 8 or sum(info.frame_id == "front" for info in opened.place_vectors()[0]) >= 2


@pytest.mark.parametrize("on_disk", [False, True])
def test_late_loops_are_stored_only_between_stored_keyframes_and_cover_nothing(tmp_path, on_disk):
    with detector(tmp_path / "a.db" if on_disk else "", max_keyframes=7) as opened:
        infos = [result.keyframe for result in opened.process_all(frames(0, 8))]
        keyframes = opened._keyframes
        (retired,) = set(infos) - set(opened.place_vectors()[0])
        first, erased, *_, last = opened.place_vectors()[0]
        opened.erase("front", erased.stamp_ns)
        new = replace(keyframes[last.id], info=replace(last, id=9, stamp_ns=last.stamp_ns + 1))
        pairs = (last, first), (last, erased), (erased, first), (last, retired), (replace(last, id=8), first)
        loops = [Loop(*pair, 2.0, Evidence.FEATURES, np.empty(0), np.empty(0)) for pair in pairs]
        keyframes.add(new, None, Pictures(), loops)
        store = opened._recorder.store
        stored = {(loop.query, loop.match) for loop in store.loops()}
        assert stored == {(last, first), (last, retired if on_disk else first)}
        assert all(coverage.cover is None for _, coverage in store.active())


def test_frame_ids_beyond_any_rig_are_refused(monkeypatch):
    monkeypatch.setattr("dbow_loop.frontend.front_end._MAX_CAMERAS", 3)
    results = run(
        "", [replace(frame, camera=name) for frame, name in zip(frames(0, 5), "abcda", strict=True)]
    )
    assert [bool(result.keyframe) for result in results] == [True, True, True, False, True]
    assert "frame_ids" in str(results[3].reason)


@pytest.mark.parametrize("on_disk", [False, True])
def test_a_reset_during_process_all_is_as_one_between_frames(tmp_path, on_disk):
    def outcome(name, threaded):
        inputs, results = frames(0, 22), []
        with detector(tmp_path / name if on_disk else "") as opened:
            for result in opened.process_all(inputs) if threaded else map(opened.process, inputs):
                results.append(result)
                if len(results) in (3, 4, 20):
                    opened.reset()
            return [result.keyframe for result in results], answers(results), len(opened)

    assert outcome("a.db", threaded=True) == outcome("b.db", threaded=False)


def entry_at(key, distance):
    return KeyframeEntry(KeyframeInfo(key, 0, 0, "", key, key, (1, 1)), distance, key)


@settings(max_examples=30, deadline=None, derandomize=True)
@given(st.lists(st.sampled_from([0.0, 0.1, 0.5, 1.0]), min_size=50, max_size=600), st.integers(5, 40))
def test_new_ground_is_thinned_evenly(moves, limit):
    redundancy, travels = Redundancy(), np.cumsum(moves)
    for key, (move, distance) in enumerate(zip(moves, travels, strict=True)):
        redundancy.add(entry_at(key, distance), Coverage(move))
        if len(redundancy) > limit:
            redundancy.remove(redundancy.most_redundant())
    kept = [distance for key, distance in enumerate(travels) if key in redundancy]
    assert np.diff([0, *kept]).max() <= max(1, 2 * travels[-1] / (limit - 1)) + 1e-6
    assert len(redundancy._heap) <= 2 * limit + 102


def test_a_repeat_retires_first_but_only_while_its_cover_is_there():
    redundancy = Redundancy()
    for key, coverage in enumerate(
        [Coverage(1), Coverage(0.9), Coverage(1), Coverage(1, 0, 2.0), Coverage(1)]
    ):
        redundancy.add(entry_at(key, key), coverage)
    assert redundancy.most_redundant() == 3
    redundancy.remove(0)
    assert redundancy.most_redundant() == 1


@pytest.mark.parametrize("features", [100, 3000])
def test_the_cache_bounds_memory(features):
    budget = 1_000_000
    with detector(features=features) as opened:
        list(opened.process_all(frames(0, LAP, metric=True)))
        keyframes = opened._keyframes
        keyframes._cache = KeyframeCache(budget)
        tracemalloc.start()
        for key in keyframes.entries:
            assert len(keyframes[key].points)
        gc.collect()
        held = tracemalloc.get_traced_memory()[0]
        tracemalloc.stop()
        assert budget / 2 < held < budget
        assert keyframes._cache.get(0) is None
