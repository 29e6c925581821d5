"""Measure what a map file costs in recall, speed and memory. Run it on a quiet machine."""

import argparse
import time
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path
from tempfile import TemporaryDirectory

import cv2
import numpy as np

from benchmarks import big_map
from benchmarks.measuring import Figure
from dbow_loop.config import Config
from dbow_loop.detector import LoopDetector
from dbow_loop.frame import Frame
from dbow_loop.replay import open_input

_FALSE, _OVERLAP, _LOOP = 0, 128, 255  # in truth/pairs.png
_REPEATS = 5


def split(sequences: Path, scratch: Path) -> Iterator[Figure]:
    """The second run's stamps start at zero again."""
    folder = sequences / "gardens_day"
    frames = list(open_input(folder))
    for cut in (len(frames), 50, 100, 150):
        second = [replace(frame, stamp_ns=frame.stamp_ns - frames[cut].stamp_ns) for frame in frames[cut:]]
        with TemporaryDirectory(dir=scratch) as own:
            pairs = _loops([frames[:cut], second], Config(all_frames=True, map=f"{own}/map.db"))
        yield from _scores(f"gardens_day, {f'cut at {cut}' if second else 'one run'}", folder, pairs)


def limit(sequences: Path) -> Iterator[Figure]:
    for name in ("kitchen", "gardens_day"):
        frames = list(open_input(sequences / name))
        for most in (len(frames), len(frames) // 2, len(frames) // 4):
            pairs = _loops([frames], Config(all_frames=True, max_keyframes=most))
            yield from _scores(f"{name}, {most} keyframes", sequences / name, pairs)


def throughput(sequences: Path, scratch: Path) -> Iterator[Figure]:
    """Every frame of kitti00 a keyframe; the best of several runs, taken in turns."""
    frames = list(open_input(sequences / "kitti00"))
    for method in ("process", "process_all"):
        seconds = np.empty((_REPEATS, 2))
        for repeat, on_disk in np.ndindex(seconds.shape):
            with TemporaryDirectory(dir=scratch) as own:
                config = Config(all_frames=True, map=f"{own}/map.db" if on_disk else ":memory:")
                with LoopDetector(config) as detector:
                    start = time.perf_counter()
                    for _ in (
                        map(detector.process, frames) if method == "process" else detector.process_all(frames)
                    ):
                        pass
                seconds[repeat, on_disk] = time.perf_counter() - start
        memory, file = len(frames) / seconds.min(axis=0)
        yield Figure(f"{method}, :memory:", memory, "Hz")
        yield Figure(f"{method}, file", file, "Hz")
        yield Figure(f"{method}, cost of the file", 100 * (1 - file / memory), "%")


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


def _scores(what: str, folder: Path, pairs: list[tuple[int, int]]) -> Iterator[Figure]:
    truth = cv2.imread(str(folder / "truth" / "pairs.png"), cv2.IMREAD_GRAYSCALE)
    wanted = set(np.flatnonzero((truth == _LOOP).any(axis=1)))
    found = {query for query, match in pairs if truth[query, match] >= _OVERLAP}
    yield Figure(f"{what}: recall", 100 * len(found & wanted) / len(wanted), "%")
    yield Figure(f"{what}: false loops", sum(truth[pair] == _FALSE for pair in pairs), "")


def main() -> None:
    rows = {
        "split": lambda: split(arguments.sequences, arguments.scratch),
        "limit": lambda: limit(arguments.sequences),
        "throughput": lambda: throughput(arguments.sequences, arguments.scratch),
        "large": lambda: big_map.large(arguments.sequences, arguments.scratch, arguments.keyframes),
        "patrol": lambda: big_map.patrol(arguments.scratch, arguments.frames),
    }
    parser = argparse.ArgumentParser(prog="python -m benchmarks.maps", description=__doc__)
    parser.add_argument("sequences", type=Path, help="a folder of sequences, each with truth/pairs.png")
    parser.add_argument("rows", nargs="+", choices=rows, metavar="ROW", help=f"any of {', '.join(rows)}")
    parser.add_argument("--keyframes", type=int, default=100_000, help="of the large map, 0.1 MB each")
    parser.add_argument("--frames", type=int, default=1_000_000, help="of the patrol, 0.01 MB each")
    parser.add_argument(
        "--scratch",
        type=Path,
        default=Path.home() / ".cache" / "dbow_loop" / "maps",
        help="on the disk to measure; the large map stays there (default: %(default)s)",
    )
    arguments = parser.parse_args()
    arguments.scratch.mkdir(parents=True, exist_ok=True)
    for name in arguments.rows:
        for what, value, unit in rows[name]():
            print(f"| {name:<10} | {what:<64} | {value:>9.1f} {unit:<2} |", flush=True)


if __name__ == "__main__":
    main()
