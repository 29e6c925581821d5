"""Maps at full scale: opening and querying a large one, and a long patrol under a limit."""

import hashlib
import os
import sqlite3
import time
from collections import defaultdict
from collections.abc import Iterator
from concurrent.futures import ProcessPoolExecutor
from contextlib import closing
from copy import copy
from dataclasses import replace
from itertools import count, islice, product
from multiprocessing import get_context
from pathlib import Path
from tempfile import TemporaryDirectory

import cv2
import numpy as np

from benchmarks.measuring import Figure
from benchmarks.workload import FEATURES, Workload
from dbow_loop.config import Config
from dbow_loop.detector import LoopDetector
from dbow_loop.frame import Frame
from dbow_loop.frontend.front_end import DescribedFrame
from dbow_loop.frontend.timeline import SECOND
from dbow_loop.map.culling import Coverage
from dbow_loop.map.map_file import Statement
from dbow_loop.map.models import Models, extractor_of
from dbow_loop.map.recorder import Recorder
from dbow_loop.map.store import Pictures, Store, keyframe_rows, session_row
from dbow_loop.replay import open_input
from dbow_loop.replay.rendered import LAP_SECONDS, Scene, pose_at
from dbow_loop.result import Result
from dbow_loop.support.stopwatch import Stopwatch

_KEYFRAMES, _FRAMES = 100_000, 1_000_000
_FLIPPED = 0.03  # of each descriptor's bits, at every visit
_RATE = 30
_LAP_SECONDS = 150  # a patrol is slower than the rendered walk
_RENDERED_LAPS = 2
_FRAMES_PER_PICTURE = 5  # rendering costs far more than all the rest
_PATROL_LIMIT = 200
_PATROL_PARTS = 5


class _Latency:
    """Concludes described frames, and keeps the milliseconds that each keyframe took."""

    def __init__(self) -> None:
        self.times: list[np.ndarray] = []
        self.steps: dict[str, float] = defaultdict(float)
        self._loops = 0

    def conclude(self, detector: LoopDetector, described: DescribedFrame) -> Result:
        described.timed = Stopwatch()
        start = _clocks()
        result = detector.conclude(described)
        if result.keyframe:
            self.times.append(1000 * (_clocks() - start))
            self._loops += len(result.loops)
            for step, seconds in result.seconds.items():
                self.steps[step] += 1000 * seconds
        return result

    def figures(self, what: str) -> Iterator[Figure]:
        keyframes = len(self.times)
        yield Figure(f"{what}: loops for each of {keyframes} keyframes", self._loops / keyframes, "")
        for share in (50, 99):
            wall, cpu = np.percentile(self.times, share, axis=0)
            yield Figure(f"{what}: {share}th percentile", wall, "ms")
            yield Figure(f"{what}: {share}th percentile, CPU", cpu, "ms")


def large(workload: Workload) -> Iterator[Figure]:
    """The map has the sequences' even frames over and over, and their mirror images once. Odd frames query.

    So nearly every query closes loops, and its time holds their poses and the add. The map is kept.
    """
    keyframes, folders = round(workload.scale * _KEYFRAMES), list(workload.sequences.values())
    recipe = repr((Models.load(Config()).fingerprints, extractor_of(Config())))
    path = workload.cache / f"large_{keyframes}_{hashlib.sha256(recipe.encode()).hexdigest()[:8]}.db"
    if not path.exists():
        for outdated in workload.cache.glob(f"large_{keyframes}_*"):
            outdated.unlink()
        with TemporaryDirectory(dir=workload.cache) as scratch:
            _build(folders, Path(scratch), keyframes).rename(path)
    yield Figure(f"{keyframes} keyframes of {FEATURES} features: file", path.stat().st_size / 1e6, "MB")
    with path.open("rb") as file:
        os.fsync(file.fileno())
        os.posix_fadvise(file.fileno(), 0, 0, os.POSIX_FADV_DONTNEED)
    for state, queries in (("cold", []), ("cached", folders)):
        with ProcessPoolExecutor(1, get_context("spawn")) as pool:  # so that the memory is the map's alone
            yield from pool.submit(_open_and_query, path, state, queries).result()


def _build(folders: list[Path], scratch: Path, keyframes: int) -> Path:
    real, path = scratch / "real.db", scratch / "large.db"
    with LoopDetector(Config(all_frames=True, map=str(real), min_score=100.0)) as detector:
        for mirrored, folder in product((True, False), folders):
            list(detector.process_all(_frames(folder, 0, mirrored)))
            detector.reset()
    models = Models.load(Config())
    Recorder(Config(map=str(path)), models).close()
    # The detector's rows in the detector's order, but with no log, which would write each of them twice.
    with Store.inspect(real) as store, closing(sqlite3.connect(path)) as file:
        file.executescript("PRAGMA journal_mode = OFF; PRAGMA synchronous = OFF")
        for statement in _revisits(store, models, keyframes, len(folders)):
            file.execute(*statement)
        file.commit()
        file.execute("PRAGMA journal_mode = WAL")
    return path


def _frames(folder: Path, first: int, mirrored: bool) -> Iterator[Frame]:
    """Every other frame. A mirror image keeps its calibration only."""
    for frame in islice(open_input(folder), first, None, 2):
        if mirrored and callable(frame.image):
            image, lens = cv2.flip(frame.image(), 1), frame.calibration
            if lens:
                fx, fy, cx, cy = lens.intrinsics
                lens = replace(lens, intrinsics=(fx, fy, image.shape[1] - 1 - cx, cy))
            yield Frame(image, frame.stamp_ns, frame.camera, calibration=lens)
        else:
            yield frame


def _revisits(store: Store, models: Models, keyframes: int, once: int) -> Iterator[Statement]:
    """The rows of a map's first `once` sessions, and then of visits to its other ones, again and again."""
    random, vocabulary, sessions = np.random.default_rng(0), models.vocabulary, store.next_session()
    seen = [
        each for entry in store.entries() if len((each := store.keyframe(entry, vocabulary, True)).features)
    ]
    spare = np.concatenate([keyframe.features.descriptors for keyframe in seen])
    flips = np.packbits(random.random((100 * FEATURES, 256), np.float32) < _FLIPPED, axis=1)
    originals = []
    for keyframe in seen:
        # A frame with too few features is filled up with the descriptors of other frames.
        own, key = len(keyframe.features), keyframe.info.id
        filled = keyframe.features[np.arange(FEATURES) % own]
        filled.descriptors[own:] = random.choice(spare, max(0, FEATURES - own))
        originals.append((keyframe, filled, store.place(key), store.jpeg(key)))
    again = [original for original in originals if original[0].info.session >= once]
    visits = ((visit, original) for visit in count() for original in (again if visit else originals))
    for key, (visit, (keyframe, filled, place, jpeg)) in enumerate(islice(visits, keyframes)):
        descriptors = filled.descriptors ^ flips[random.integers(len(flips) - FEATURES) :][:FEATURES]
        info = replace(keyframe.info, id=key, session=visit * sessions + keyframe.info.session)
        features, bow = replace(filled, descriptors=descriptors), vocabulary.transform(descriptors)
        revisit = replace(keyframe, info=info, features=features, bow=bow)
        yield session_row(info.session, extractor_of(Config()))
        yield from keyframe_rows(revisit, place, Pictures(jpeg), Coverage(1.0))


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
        for mirrored in (True, False) if folders else ():
            latency, what = _Latency(), f"places mapped {'once' if mirrored else 'over and over'}"
            for folder in folders:
                described_frames = list(
                    map(_without_image, detector.describe_all(_frames(folder, 1, mirrored)))
                )
                for result in [latency.conclude(detector, described) for described in described_frames]:
                    detector.erase(result.frame_id, result.stamp_ns)  # so that the map can serve again
                detector.reset()
            figures += latency.figures(what)
            for step, total in latency.steps.items():
                figures.append(Figure(f"{what}: {step}, mean", total / len(latency.times), "ms"))
    return [*figures, Figure(f"peak resident memory, file {state}", _status("VmHWM"), "MB")]


def patrol(workload: Workload) -> Iterator[Figure]:
    """Rendered laps are selected from and described once, and then judged and stored as time runs on."""
    frames = round(workload.scale * _FRAMES / _PATROL_PARTS)
    with TemporaryDirectory(dir=workload.cache) as scratch:
        path = Path(scratch) / "patrol.db"
        with LoopDetector(Config(map=str(path), max_keyframes=_PATROL_LIMIT)) as detector:
            detector.warm_up()
            described_frames = _round_and_round(
                list(map(_without_image, detector.describe_all(_rendered_laps())))
            )
            for part in range(1, _PATROL_PARTS + 1):
                latency = _Latency()
                for described in islice(described_frames, frames):
                    latency.conclude(detector, described)
                yield Figure(f"to frame {part * frames}: resident memory", _status("VmRSS"), "MB")
                yield from latency.figures(f"to frame {part * frames}")
        yield Figure("file", path.stat().st_size / 1e6, "MB")


def _rendered_laps() -> Iterator[Frame]:
    scene = Scene()
    for index in range(_RENDERED_LAPS * _LAP_SECONDS * _RATE):
        if index % _FRAMES_PER_PICTURE == 0:
            image = scene.render(pose_at(index / _RATE * LAP_SECONDS / _LAP_SECONDS))
        yield Frame(image, index * SECOND // _RATE)


def _without_image(described: DescribedFrame) -> DescribedFrame:
    described.frame = Frame(None, described.frame.stamp_ns, described.frame.camera)
    described.view = described.static_mask = None
    return described


def _round_and_round(laps: list[DescribedFrame]) -> Iterator[DescribedFrame]:
    steps = int(laps[-1].distance) + 1
    for turn in count():
        for described in laps:
            again = copy(described)
            again.frame = Frame(
                None, described.frame.stamp_ns + turn * _RENDERED_LAPS * _LAP_SECONDS * SECOND
            )
            again.index, again.distance = (
                described.index + turn * len(laps),
                described.distance + turn * steps,
            )
            yield again


def _clocks() -> np.ndarray:
    return np.array([time.perf_counter(), time.process_time()])


def _status(name: str) -> float:
    """Megabytes of this process."""
    fields = dict(line.split(":", 1) for line in Path("/proc/self/status").read_text().splitlines())
    return int(fields[name].split()[0]) * 1024 / 1e6
