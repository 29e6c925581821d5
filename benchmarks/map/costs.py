"""What a map file and a limit on keyframes cost in recall and speed."""

import time
from collections import deque
from collections.abc import Iterator
from dataclasses import replace
from tempfile import TemporaryDirectory

import numpy as np

from benchmarks.measuring import Figure
from benchmarks.workload import FALSE, LOOP, OVERLAP, Workload
from dbow_loop.config import Config
from dbow_loop.detector import LoopDetector
from dbow_loop.frame import Frame
from dbow_loop.replay import open_input

_REPEATS = 3


def split(workload: Workload) -> Iterator[Figure]:
    """The second run's stamps start at zero again."""
    frames, truth = list(open_input(workload.folder("gardens_day"))), workload.true_pairs("gardens_day")
    for cut in (len(frames), 50, 100, 150):
        second = [replace(frame, stamp_ns=frame.stamp_ns - frames[cut].stamp_ns) for frame in frames[cut:]]
        with TemporaryDirectory(dir=workload.cache) as own:
            pairs = _loops([frames[:cut], second], Config(all_frames=True, map=f"{own}/map.db"))
        yield from _scores(f"gardens_day, {f'cut at {cut}' if second else 'one run'}", truth, pairs)


def limit(workload: Workload) -> Iterator[Figure]:
    for name in ("kitchen", "gardens_day"):
        frames = list(open_input(workload.folder(name)))
        for most in (len(frames), len(frames) // 2, len(frames) // 4):
            pairs = _loops([frames], Config(all_frames=True, max_keyframes=most))
            yield from _scores(f"{name}, {most} keyframes", workload.true_pairs(name), pairs)


def throughput(workload: Workload) -> Iterator[Figure]:
    """Every frame of kitti00 a keyframe, on the cache's disk; the best of several runs, taken in turns."""
    frames = list(open_input(workload.folder("kitti00")))
    for how, threaded in (("as `run` does", True), ("frame by frame", False)):
        seconds = np.empty((_REPEATS, 2))
        for repeat, on_disk in np.ndindex(seconds.shape):
            with TemporaryDirectory(dir=workload.cache) as own:
                config = Config(all_frames=True, map=f"{own}/map.db" if on_disk else ":memory:")
                with LoopDetector(config) as detector:
                    detector.warm_up()
                    start = time.perf_counter()
                    deque(detector.process_all(frames) if threaded else map(detector.process, frames), 0)
                seconds[repeat, on_disk] = time.perf_counter() - start
        memory, file = len(frames) / seconds.min(axis=0)
        yield Figure(f"{how}, :memory:", memory, "Hz")
        yield Figure(f"{how}, file", file, "Hz")
        yield Figure(f"{how}, cost of the file", 100 * (1 - file / memory), "%")


def _loops(runs: list[list[Frame]], config: Config) -> list[tuple[int, int]]:
    """The query and match of each loop, by position in all the runs together."""
    starts, pairs = np.cumsum([0, *map(len, runs)]), []
    for frames in runs:
        with LoopDetector(config) as detector:
            for result in detector.process_all(frames):
                for loop in result.loops:
                    query, match = (starts[side.session] + side.index for side in (loop.query, loop.match))
                    pairs.append((query, match))
    return pairs


def _scores(what: str, truth: np.ndarray, pairs: list[tuple[int, int]]) -> Iterator[Figure]:
    wanted = set(np.flatnonzero((truth == LOOP).any(axis=1)))
    found = {query for query, match in pairs if truth[query, match] >= OVERLAP}
    yield Figure(f"{what}: recall", 100 * len(found & wanted) / len(wanted), "%")
    yield Figure(f"{what}: false loops", sum(truth[pair] == FALSE for pair in pairs), "")
