"""Every subcommand and public call, on a small input and on one ten times larger.

The inputs are rendered halls that nothing was tuned on.
"""

import shutil
from collections.abc import Callable, Iterator
from pathlib import Path
from tempfile import TemporaryDirectory

import cv2
import numpy as np

from benchmarks.accuracy import ALL_FRAMES
from benchmarks.measuring import Figure, command, milliseconds
from benchmarks.workload import Workload
from dbow_loop import KeyframeDatabase, LoopDetector, Vocabulary
from dbow_loop.frame import Frame
from dbow_loop.replay.rendered import walk
from dbow_loop.support import rigid

_HALLS = (1, 10)
_FIRST_SEED = 100
_COMMANDS = (
    "run {images} --all-frames --out {out}/run --map {out}/first.db",
    "run {images} --all-frames --out {out}/run --map {out}/second.db -p appearance:=false",
    "eval {images} --rate 1 --run {out}/run",
    "tune {images} --rate 1 --all-frames --trials 4 --out {out}/tuned.yaml",
    "vocab train {images} --out {out}/words.npz",
    "vocab convert {out}/words.npz {out}/words.txt",
    "vocab info {out}/words.txt",
    "map info {out}/first.db",
    "map export {out}/first.db --out {out}/export",
    "map merge {out}/first.db {out}/second.db --out {out}/merged.db",
    "labels train {out}/labels --out {out}/labels.npz",
    "labels predict --model {out}/labels.npz {files}",
)


def commands(workload: Workload) -> Iterator[Figure]:
    """With their start-up. The node's rows time `play`'s path, and `demo` has one size."""
    yield Figure("--help", min(command("--help").seconds for _ in range(5)), "s")
    for halls in _HALLS:
        images = _footage(workload, halls)
        files = sorted(images.glob("*.jpg"))
        with TemporaryDirectory() as out:
            for position, file in enumerate(files):
                label = Path(out, "labels", str(position // 20))
                label.mkdir(parents=True, exist_ok=True)
                shutil.copy(file, label)
            for line in _COMMANDS:
                arguments = [
                    argument
                    for word in line.split()
                    for argument in (files if word == "{files}" else [word.format(images=images, out=out)])
                ]
                name = line.split(" {")[0].split(" -")[0] + (", ORB only" if "appearance" in line else "")
                yield Figure(f"{name}, {len(files)} frames", command(*arguments).seconds, "s")


def calls(workload: Workload) -> Iterator[Figure]:
    """The median of each."""
    for halls in _HALLS:
        files = sorted(_footage(workload, halls).glob("*.jpg"))
        frames = [Frame(cv2.imread(str(file)), second * 10**9) for second, file in enumerate(files)]
        with TemporaryDirectory() as out:
            for what, times in _detector_calls(frames, f"{out}/map.db"):
                yield Figure(f"{what}, {len(frames)} keyframes", float(np.median(times)), "ms")
        for what, times in _library_calls(frames[:50], 500 * halls):
            yield Figure(f"{what}, {500 * halls} descriptors", float(np.median(times)), "ms")


def _once(call: Callable[[], object]) -> np.ndarray:
    return milliseconds(lambda _: call(), [None])


def _detector_calls(frames: list[Frame], path: str) -> Iterator[tuple[str, np.ndarray]]:
    config = ALL_FRAMES.updated({"map": path})
    with LoopDetector(config) as detector:
        detector.warm_up()
        yield "process", milliseconds(detector.process, frames)
        yield "place_vectors", _once(detector.place_vectors)
        yield "thumbnail", milliseconds(detector.thumbnail, detector.place_vectors()[0][:20])
        yield "erase", milliseconds(lambda frame: detector.erase("", frame.stamp_ns), frames[:20])
        yield "reset", _once(detector.reset)
    yield "LoopDetector on a map file", _once(lambda: LoopDetector(config).close())


def _library_calls(frames: list[Frame], count: int) -> Iterator[tuple[str, np.ndarray]]:
    orb, vocabulary = cv2.ORB.create(count, fastThreshold=5), Vocabulary.default()
    descriptors = [orb.detectAndCompute(frame.image, None)[1] for frame in frames]
    bows, database = list(map(vocabulary.transform, descriptors)), KeyframeDatabase(vocabulary)
    yield "words", milliseconds(vocabulary.words, descriptors)
    yield "transform", milliseconds(vocabulary.transform, descriptors)
    yield "score", milliseconds(lambda bow: vocabulary.score(bow, bows[0]), bows)
    yield "add", milliseconds(lambda row: database.add(*row), enumerate(bows))
    yield "query", milliseconds(lambda bow: database.query(bow, 50), bows)
    yield "erase", milliseconds(database.erase, range(len(bows)))


def _footage(workload: Workload, halls: int) -> Path:
    """A folder of images at one a second, with their true poses. Each hall is a lap and a bit."""
    folder = workload.cache / f"halls_{halls}"
    if not (truth := folder / "groundtruth.txt").exists():
        folder.mkdir(exist_ok=True)
        rows: list[list[float]] = []
        for hall in range(halls):
            walked = walk(seed=_FIRST_SEED + hall)
            for frame, pose in zip(walked.frames, walked.poses, strict=True):
                cv2.imwrite(str(folder / f"{len(rows):04}.jpg"), frame.image())
                rows.append(
                    [
                        len(rows),
                        *rigid.to_values(rigid.compose(np.eye(3), np.array([100 * hall, 0, 0])) @ pose),
                    ]
                )
        np.savetxt(truth, rows, "%.6f")
    return folder
