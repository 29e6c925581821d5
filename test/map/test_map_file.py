"""A map outlasts its process, its disk's limits and its models."""

import json
import random
import resource
import shutil
import signal
import subprocess
import sys
import time
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path

import cv2
import numpy as np
import pytest
from map_samples import LAP, announced, answers, contents, detector, frames, right_share, run, sql

from dbow_loop.errors import ConfigError, MapError
from dbow_loop.features.place_model import PlaceModel
from dbow_loop.map.schema import VERSION
from dbow_loop.map.store import Store
from dbow_loop.vocabulary.training import train_vocabulary

REVISIT = LAP + 4, LAP + 14


@pytest.fixture(scope="module")
def lap(tmp_path_factory):
    path = tmp_path_factory.mktemp("lap") / "lap.db"
    run(path, frames(0, 20))
    return path


@pytest.fixture
def path(lap, tmp_path):
    return Path(shutil.copy(lap, tmp_path / "a map?#%é.db"))


@contextmanager
def files_limited_to(size):
    """The kernel then refuses to write beyond `size`, as it does on a full disk."""
    limits = resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (size, limits[1]))
    try:
        yield
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, limits)


def localising(opened, on):
    opened.config = replace(opened.config, localization=on)


def test_a_second_run_is_a_new_session_with_loops_from_its_first_keyframes(path):
    before, _ = contents(path)
    results = run(path, frames(*REVISIT))
    assert {result.keyframe.session for result in results} == {1}
    assert results[0].stamp_ns == before[0].stamp_ns
    assert right_share(results[:3], REVISIT[0]) > 0.6
    keyframes, loops = announced(results)
    assert contents(path) == (before + keyframes, loops)
    assert sql(path, "PRAGMA journal_mode") == [("wal",)]
    assert list(path.parent.iterdir()) == [path]


@pytest.mark.parametrize("limit", [0, 14])
def test_a_reopened_map_answers_exactly_as_before(tmp_path, limit):
    with detector(tmp_path / "a.db", max_keyframes=limit) as opened:
        list(opened.process_all(frames(0, 20, metric=True)))
        assert opened.erase("front", frames(0, 20)[-2].stamp_ns)
        opened.reset()
        for suffix in ("", "-wal"):
            shutil.copy(tmp_path / f"a.db{suffix}", tmp_path / f"b.db{suffix}")
        live = list(opened.process_all(frames(*REVISIT, metric=True)))
    reopened = run(tmp_path / "b.db", frames(*REVISIT, metric=True), max_keyframes=limit)
    assert answers(reopened) == answers(live)
    poses = [[loop.pose.transform for result in side for loop in result.loops] for side in (live, reopened)]
    assert np.isfinite(poses[0]).any()
    np.testing.assert_array_equal(*poses)


def test_reset_and_a_jump_back_in_time_keep_the_file_and_never_repeat_a_session(path):
    with detector(path) as opened:
        opened.reset()
        assert (opened.session, len(opened)) == (2, 20)
        results = [opened.process(frame) for frame in frames(0, 7) + frames(0, 6)]
        stored = sum(result.keyframe is not None for result in results)
        assert results[-1].keyframe.session == 3
    with detector(path) as opened:
        assert (opened.session, len(opened)) == (4, 20 + stored)


def test_localisation_leaves_a_read_only_file_as_it_is(path):
    path.chmod(0o444)
    before = path.read_bytes()
    with pytest.raises(MapError, match=r"read-only.*localization"):
        detector(path)
    with (
        detector(path, localization=True) as opened,
        detector(path, localization=True, max_keyframes=5) as other,
    ):
        results = [opened.process(frame) for frame in frames(*REVISIT)]
        assert right_share(results, REVISIT[0]) > 0.7
        assert (len(opened), len(other), opened.fault) == (20, 5, None)
        assert opened.thumbnail(results[-1].keyframe).shape == (256, 256)
        localising(opened, False)
        assert "read-only" in opened.fault
        assert opened.process(replace(frames(10, 11)[0], stamp_ns=10**10)).loops
    assert path.read_bytes() == before
    assert list(path.parent.iterdir()) == [path]


def test_localisation_can_be_left_and_entered_while_running(path):
    inputs = frames(*REVISIT)
    with detector(path, localization=True) as opened:
        with detector(path, localization=True):
            localising(opened, False)
            assert "in use" in opened.fault
        results = []
        for number, frame in enumerate(inputs):
            localising(opened, not 3 <= number < 6)
            results.append(opened.process(frame))
        assert opened.fault is None
    keyframes, loops = contents(path)
    assert (keyframes[20:], loops) == announced(results[3:6])


def test_a_map_has_one_writer_and_can_be_inspected_meanwhile(path):
    with detector(path) as first:
        for localization in (False, True):
            with pytest.raises(MapError, match="in use"):
                detector(path, localization=localization)
        with Store.inspect(path) as store:
            first.process(frames(0, 1)[0])
            assert store.counts().keyframes == 20
        # If the refusals had cost the writer its locks, another process would now delete its log.
        script = "import sqlite3, sys; c = sqlite3.connect(sys.argv[1]); "
        script += "c.execute('SELECT * FROM loops').fetchall(); c.close()"
        subprocess.run([sys.executable, "-c", script, path], check=True)
        assert Path(f"{path}-wal").exists()
        assert len(contents(path)[0]) == 21


def foreign_database(path):
    path.unlink()
    sql(path, "CREATE TABLE keyframes (id)")


@pytest.mark.parametrize("localization", [False, True])
@pytest.mark.parametrize(
    ("spoil", "message"),
    [
        (lambda path: sql(path, f"PRAGMA user_version = {VERSION + 1}"), f"has format {VERSION + 1}"),
        (foreign_database, "not a dbow_loop map"),
        (lambda path: path.write_text("image: map.pgm\n" * 20), "not a dbow_loop map"),
        (lambda path: path.write_text("\n"), "not a dbow_loop map"),
        (lambda path: path.write_bytes(path.read_bytes()[:500_000]), "damaged"),
    ],
)
def test_a_file_that_is_refused_is_untouched(path, spoil, message, localization):
    spoil(path)
    before = path.read_bytes()
    with pytest.raises(MapError, match=message):
        detector(path, localization=localization)
    assert path.read_bytes() == before
    assert list(path.parent.iterdir()) == [path]


def test_a_wrong_path_or_parameter_creates_nothing(tmp_path):
    for name, parameters, message in (
        ("no/a.db", {}, "there is no folder"),
        (".", {}, "not a file"),
        ("a.db", {"localization": True}, "No such file"),
    ):
        with pytest.raises(MapError, match=message):
            detector(tmp_path / name, **parameters)
    with pytest.raises(ConfigError):
        detector(tmp_path / "a.db", mask=str(tmp_path / "none.png"))
    with pytest.raises(ConfigError, match="keep_images needs a map"):
        detector(keep_images=True)
    assert not list(tmp_path.iterdir())


@pytest.mark.parametrize(
    "damage",
    [
        "UPDATE features SET descriptors = substr(descriptors, 33)",
        "UPDATE features SET sensors = '{'",
        "UPDATE words SET data = x'ffffff7f'",
        "UPDATE words SET data = substr(data, 5)",
        "UPDATE places SET data = x'01'",
        "UPDATE patches SET data = 'text'",
        "UPDATE keyframes SET width = 0",
        "UPDATE keyframes SET travel = 'far'",
        "DELETE FROM features",
        "DROP TABLE active",
    ],
)
def test_damaged_rows_give_an_error_before_any_kernel_sees_them(path, damage):
    sql(path, damage)
    with pytest.raises(MapError, match="damaged"):
        run(path, frames(*REVISIT))


WRITER = """
import itertools, json, sys
from dataclasses import replace
from map_samples import detector, frames
inputs = frames(0, 4)
opened = detector(sys.argv[1], max_keyframes=6)
for number, frame in enumerate(itertools.cycle(inputs)):
    result = opened.process(replace(frame, stamp_ns=number * 20 * 10**9))
    pairs = [(loop.query.id, loop.match.id) for loop in result.loops]
    print(json.dumps([result.keyframe.id, pairs]), flush=True)
"""


def test_kill_9_loses_nothing_that_was_announced(tmp_path):
    path, moments = tmp_path / "a.db", random.Random(0)
    keys, loops = [], set()
    for _ in range(4):
        script = f"import sys; sys.path[:0] = {sys.path!r}\n{WRITER}"
        with subprocess.Popen([sys.executable, "-c", script, path], stdout=subprocess.PIPE) as writer:
            lines = [writer.stdout.readline() for _ in range(moments.randint(3, 30))]
            time.sleep(moments.uniform(0, 0.03))
            writer.send_signal(signal.SIGKILL)
            lines += writer.stdout.readlines()
        for key, pairs in (json.loads(line) for line in lines if line.endswith(b"\n")):
            keys.append(key)
            loops |= set(map(tuple, pairs))
        stored, stored_loops = contents(path)
        assert {info.id for info in stored} >= set(keys)
        assert stored_loops >= loops
    assert loops
    assert len(set(keys)) == len(keys)
    assert sql(path, "PRAGMA integrity_check") == [("ok",)]


def test_a_full_disk_keeps_the_file_whole_and_the_detector_localising(path):
    inputs, stored, results = frames(REVISIT[0], REVISIT[1] + 2), [], []
    with detector(path) as opened:
        with files_limited_to(1_000_000):
            for frame in inputs[:-1]:
                results.append(opened.process(frame))
                stored += [] if opened.fault else results[-1:]
        assert 0 < len(stored) < 6
        assert "cannot write" in opened.fault and "localization" in opened.fault
        assert len(opened) == 20 + len(stored)
        assert right_share(results[len(stored) :], REVISIT[0]) > 0.7
        localising(opened, True)
        localising(opened, False)
        stored.append(opened.process(inputs[-1]))
        assert opened.fault is None
    keyframes, loops = contents(path)
    assert (keyframes[20:], loops) == announced(stored)
    assert sql(path, "PRAGMA integrity_check") == [("ok",)]


@pytest.mark.parametrize("room", [0, 5000, 40_000])
def test_a_disk_that_is_full_from_the_start(path, room):
    inputs, new = frames(*REVISIT), path.with_name("new.db")
    with files_limited_to(room), detector(path) as old_map, detector(new) as new_map:
        assert right_share([old_map.process(frame) for frame in inputs], REVISIT[0]) > 0.7
        assert new_map.process(inputs[0]).keyframe
        assert old_map.fault and new_map.fault
    assert len(contents(path)[0]) == 20
    assert contents(new) == ([], set())
    assert announced(run(new, inputs[:2])) == contents(new)


def test_a_temporary_map_on_a_full_disk_goes_on_too():
    inputs = [replace(frame, stamp_ns=number * 10**9) for number, frame in enumerate(frames(0, LAP) * 3)]
    with detector() as opened, files_limited_to(1_000_000):
        results = [opened.process(frame) for frame in inputs]
        assert "cannot write the temporary map" in opened.fault
    assert right_share(results[2 * LAP : 2 * LAP + 8], 0) > 0.7


@pytest.mark.parametrize("localization", [False, True])
def test_another_vocabulary_gives_the_map_that_it_would_have_made(path, tmp_path, localization):
    with Store.inspect(path) as store:
        train_vocabulary([store.features(key).descriptors for key in range(20)], 10, 3).save(
            tmp_path / "v.npz"
        )
    before, parameters = (
        path.read_bytes(),
        {"vocabulary": str(tmp_path / "v.npz"), "localization": localization},
    )
    with detector(path, **parameters) as opened:
        (note,) = opened.notes
        assert "20 keyframes" in note and "vocabulary" in note
        assert right_share([opened.process(frame) for frame in frames(*REVISIT)], REVISIT[0]) > 0.7
        for key in range(20):
            keyframe = opened._keyframes[key]
            expected = opened._models.vocabulary.words(keyframe.features.descriptors)
            np.testing.assert_array_equal(keyframe.bow.feature_words, expected)
    assert (path.read_bytes() == before) == localization
    with detector(path, **parameters) as opened:
        assert bool(opened.notes) == localization


@pytest.mark.parametrize("localization", [False, True])
def test_another_place_model_replays_the_thumbnails(tmp_path, localization):
    encoder = PlaceModel.load().encoder
    PlaceModel(replace(encoder, unmixing=-encoder.unmixing)).save(tmp_path / "other.npz")
    other = {"place_model": str(tmp_path / "other.npz"), "max_keyframes": 14}
    run(tmp_path / "made.db", frames(0, 20), **other)
    run(tmp_path / "redone.db", frames(0, 20), max_keyframes=14)
    with (
        detector(tmp_path / "made.db", **other) as made,
        detector(tmp_path / "redone.db", localization=localization, **other) as redone,
    ):
        assert not made.notes
        assert "14 keyframes" in redone.notes[0] and "thumbnails" in redone.notes[0]
        for key in made._keyframes.entries:
            patches = [side._keyframes[key].patches.ravel() for side in (made, redone)]
            assert np.corrcoef(patches)[0, 1] > 0.9  # the thumbnails are JPEG
        assert np.corrcoef([side.place_vectors()[1].ravel() for side in (made, redone)])[0, 1] > 0.8


def test_keyframes_from_a_run_without_appearance_get_it_later(path):
    assert right_share(run(path, frames(*REVISIT), appearance=False), REVISIT[0]) > 0.5
    with detector(path, localization=True) as opened:
        assert "10 keyframes" in opened.notes[0]
        assert len(opened.place_vectors()[0]) == 30


def test_features_that_cannot_be_recomputed_are_said(path):
    with detector(path, features=600) as opened:
        (note,) = opened.notes
        assert "session 0" in note and "features 400, now 600" in note and "cannot be recomputed" in note


def test_full_images_are_kept_on_request_only(path):
    (frame,) = frames(0, 1)
    run(path, [frame], keep_images=True)
    ((key, png),) = sql(path, "SELECT * FROM images")
    assert key == 20
    np.testing.assert_array_equal(cv2.imdecode(np.frombuffer(png, np.uint8), -1), frame.image)
