"""Maps at full scale: opening and querying a large one, and a long patrol under a limit."""

import os
import time
from collections.abc import Iterator
from concurrent.futures import ProcessPoolExecutor
from contextlib import closing
from copy import copy
from dataclasses import replace
from itertools import count, islice
from multiprocessing import get_context
from pathlib import Path

import numpy as np

from benchmarks.measuring import Figure
from dbow_loop.config import Config
from dbow_loop.database.keyframe import Keyframe
from dbow_loop.database.map_file import Statement
from dbow_loop.database.models import Models, extractor_of
from dbow_loop.database.recorder import Recorder
from dbow_loop.database.redundancy import Standing
from dbow_loop.database.store import Pictures, Store, keyframe_rows, session_row
from dbow_loop.detector import LoopDetector
from dbow_loop.features.keypoints import Features
from dbow_loop.frame import Frame
from dbow_loop.intake import Arrival
from dbow_loop.replay import open_input
from dbow_loop.replay.rendered import LAP_SECONDS, walk
from dbow_loop.stopwatch import Stopwatch
from dbow_loop.timeline import SECOND

_FEATURES = 1000
_QUERIES = 200  # of each sequence
_RATE = 30
_LAP_SECONDS = 150  # a patrol is slower than the rendered walk
_RENDERED_LAPS = 2
_PATROL_LIMIT = 200


def large(sequences: Path, scratch: Path, keyframes: int) -> Iterator[Figure]:
    """The map is kept in `scratch`, and each measurement has a process of its own."""
    path, folders = scratch / f"large_{keyframes}.db", sorted(p for p in sequences.iterdir() if p.is_dir())
    if not path.exists():
        _build(folders, scratch / "building.db", keyframes)
        (scratch / "building.db").rename(path)
    yield Figure(f"{keyframes} keyframes of {_FEATURES} features: file", path.stat().st_size / 1e6, "MB")
    with path.open("rb") as file:
        os.posix_fadvise(file.fileno(), 0, 0, os.POSIX_FADV_DONTNEED)
    for state, queries in (("cold", []), ("cached", folders)):
        with ProcessPoolExecutor(1, get_context("spawn")) as pool:
            yield from pool.submit(_open_and_query, path, state, queries).result()


def _build(folders: list[Path], path: Path, keyframes: int) -> None:
    """Sessions that revisit the real sequences: 3% of each descriptor's bits change at every visit."""
    real_path, config = path.with_name("real.db"), Config(all_frames=True)
    for stale in (*path.parent.glob("building.db*"), *path.parent.glob("real.db*")):
        stale.unlink()
    with LoopDetector(replace(config, map=str(real_path))) as detector:
        for folder in folders:
            list(detector.process_all(_images(folder)))
            detector.reset()
    models, random = Models.load(config), np.random.default_rng(0)
    with Store.inspect(real_path) as store:
        real = [
            (
                store.keyframe(stop, models.vocabulary, True),
                store.blob("places", stop.info.id),
                store.blob("thumbnails", stop.info.id),
            )
            for stop in store.stops()
        ]
    real_path.unlink()
    spare = np.concatenate([keyframe.features.descriptors for keyframe, _, _ in real])
    flips = np.packbits(random.random((100 * _FEATURES, 256), np.float32) < 0.03, axis=1)

    def rows() -> Iterator[Statement]:
        for key in range(keyframes):
            visit, (keyframe, place, jpeg) = key // len(real), real[key % len(real)]
            own, start = keyframe.features, random.integers(len(flips) - _FEATURES)
            # A frame with too few features is filled up with those of other frames.
            filled = own[np.arange(_FEATURES) % len(own)]
            filled.descriptors[len(own) :] = spare[
                random.integers(len(spare), size=max(0, _FEATURES - len(own)))
            ]
            features: Features = replace(
                filled, descriptors=filled.descriptors ^ flips[start : start + _FEATURES]
            )
            info = replace(keyframe.info, id=key, session=visit * len(folders) + keyframe.info.session)
            bow = models.vocabulary.transform(features.descriptors)
            revisit = Keyframe(info, keyframe.travel, keyframe.clock, features, bow, keyframe.patches)
            yield session_row(info.session, extractor_of(config))
            yield from keyframe_rows(revisit, np.frombuffer(place, np.int8), Pictures(jpeg), Standing(1.0))

    with closing(Recorder(replace(config, map=str(path)), models)) as recorder:
        statements = rows()
        while batch := list(islice(statements, 2000)):
            recorder.store.commit(batch)


def _images(folder: Path) -> Iterator[Frame]:
    return (Frame(frame.image, frame.stamp_ns) for frame in open_input(folder))


def _open_and_query(path: Path, state: str, folders: list[Path]) -> list[Figure]:
    with LoopDetector() as detector:
        detector.warm_up()
    start = _clocks()
    with LoopDetector(Config(map=str(path), all_frames=True)) as detector:
        wall, cpu = _clocks() - start
        figures = [
            Figure(f"opening, file {state}", wall, "s"),
            Figure(f"opening, file {state}, CPU", cpu, "s"),
        ]
        times, loops = [], 0
        for folder in folders:
            arrivals, stamps = list(detector.describe_all(islice(_images(folder), _QUERIES))), []
            for arrival in arrivals:
                start = _clocks()
                result = detector.conclude(arrival)
                if result.keyframe:
                    times.append(1000 * (_clocks() - start))
                    loops += bool(result.loops)
                    stamps.append(result.stamp_ns)
            for stamp in stamps:  # so that the map can serve again
                detector.erase("", stamp)
            detector.reset()
    if times:
        for share in (50, 99):
            wall, cpu = np.percentile(times, share, axis=0)
            what = f"after extraction, with the add, {share}th percentile"
            figures += [Figure(what, wall, "ms"), Figure(f"{what}, CPU", cpu, "ms")]
        figures.append(
            Figure(f"of those {len(times)} keyframes, closed a loop", 100 * loops / len(times), "%")
        )
        figures.append(Figure("peak resident memory", _status("VmHWM"), "MB"))
    return figures


def patrol(scratch: Path, frames: int) -> Iterator[Figure]:
    """Rendered laps are described once, and then judged and stored over and over, as time runs on."""
    path = scratch / "patrol.db"
    for stale in scratch.glob("patrol.db*"):
        stale.unlink()
    with LoopDetector(Config(map=str(path), max_keyframes=_PATROL_LIMIT)) as detector:
        detector.warm_up()
        rendered = walk(_RATE * _LAP_SECONDS / LAP_SECONDS, laps=_RENDERED_LAPS).frames
        stamped = (Frame(frame.image, index * SECOND // _RATE) for index, frame in enumerate(rendered))
        laps = list(map(_without_image, detector.describe_all(stamped)))
        arrivals = _round_and_round(laps)
        for tenth in range(1, 11):
            times, loops = [], 0
            for arrival in islice(arrivals, frames // 10):
                start = _clocks()
                result = detector.conclude(arrival)
                if result.keyframe:
                    times.append(1000 * (_clocks() - start))
                    loops += bool(result.loops)
            if tenth in (1, 2, 4, 6, 8, 10):
                what = f"to frame {tenth * (frames // 10)}"
                yield Figure(f"{what}: resident memory", _status("VmRSS"), "MB")
                yield Figure(
                    f"{what}: of {len(times)} keyframes, closed a loop", 100 * loops / len(times), "%"
                )
                for share in (50, 99):
                    wall, cpu = np.percentile(times, share, axis=0)
                    yield Figure(f"{what}: a keyframe, {share}th percentile", wall, "ms")
                    yield Figure(f"{what}: a keyframe, {share}th percentile, CPU", cpu, "ms")
    yield Figure("file", path.stat().st_size / 1e6, "MB")
    path.unlink()


def _without_image(arrival: Arrival) -> Arrival:
    arrival.view = arrival.fixtures = None
    return arrival


def _round_and_round(laps: list[Arrival]) -> Iterator[Arrival]:
    steps = int(laps[-1].travel) + 1
    for turn in count():
        for arrival in laps:
            again = copy(arrival)
            again.frame = Frame(None, arrival.frame.stamp_ns + turn * _RENDERED_LAPS * _LAP_SECONDS * SECOND)
            again.index, again.travel = arrival.index + turn * len(laps), arrival.travel + turn * steps
            again.timed = Stopwatch()
            yield again


def _clocks() -> np.ndarray:
    return np.array([time.perf_counter(), time.process_time()])


def _status(name: str) -> float:
    """Megabytes of this process."""
    fields = dict(line.split(":", 1) for line in Path("/proc/self/status").read_text().splitlines())
    return int(fields[name].split()[0]) * 1024 / 1e6
