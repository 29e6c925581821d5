"""The whole detector on kitti00, with every frame a keyframe."""

from collections import Counter
from collections.abc import Iterator
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np

from benchmarks.accuracy import ALL_FRAMES
from benchmarks.measuring import Figure, command, milliseconds
from benchmarks.workload import Workload
from dbow_loop.detector import LoopDetector
from dbow_loop.frame import Frame
from dbow_loop.replay import open_input
from dbow_loop.replay.folder import image_files

_REPEATS = 3
_START_UP_FRAMES = 20


def verdict(workload: Workload) -> Iterator[Figure]:
    """The mean for a keyframe on one thread, in the best of several runs."""
    with LoopDetector(ALL_FRAMES) as detector:
        detector.warm_up()
        described_frames = list(detector.describe_all(open_input(workload.folder("kitti00"))))
    frames = [Frame(None, each.frame.stamp_ns, features=each.features) for each in described_frames]

    def mean(method: str, inputs: list, vocabulary: Path | str = "") -> float:
        with LoopDetector(ALL_FRAMES.updated({"vocabulary": str(vocabulary)})) as detector:
            return float(milliseconds(getattr(detector, method), inputs).mean())

    for what, *arguments in (
        ("features in, verdict out", "process", frames),
        ("the same with 10^6 words", "process", frames, workload.vocabulary_file),
        ("both channels and poses, after extraction", "conclude", described_frames),
    ):
        yield Figure(what, min(mean(*arguments) for _ in range(_REPEATS)), "ms")

    with LoopDetector(ALL_FRAMES) as detector:
        steps = Counter[str]()
        for frame in open_input(workload.folder("kitti00")):
            steps.update(detector.process(frame).seconds)
    yield from (
        Figure(f"from images: {step}", 1000 * total / len(frames), "ms") for step, total in steps.items()
    )


def run(workload: Workload) -> Iterator[Figure]:
    """`dbow-loop run`, less a run of a few frames, which is its start-up."""
    folder = workload.folder("kitti00").absolute()
    images = image_files(folder / "image_0")
    with TemporaryDirectory() as few, TemporaryDirectory() as out:
        for image in images[:_START_UP_FRAMES]:
            Path(few, image.name).symlink_to(image)
        costs = [
            [command("run", source, "--out", out)[:2] for source in (few, folder)] for _ in range(_REPEATS)
        ]
    for clock, (start_up, whole) in zip(("wall", "CPU"), np.min(costs, axis=0).T, strict=True):
        yield Figure(f"start-up, {clock} time", start_up, "s")
        yield Figure(
            f"a frame, {clock} time", 1000 * (whole - start_up) / (len(images) - _START_UP_FRAMES), "ms"
        )
