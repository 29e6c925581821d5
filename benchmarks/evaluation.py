"""What `eval` and `tune` cost and gain, run as commands with their start-up."""

import csv
import re
from collections.abc import Iterator
from pathlib import Path
from tempfile import TemporaryDirectory

import cv2
import numpy as np

from benchmarks.measuring import Cost, Figure, command
from benchmarks.workload import Workload
from dbow_loop.errors import InputError
from dbow_loop.images import read_image, to_grey
from dbow_loop.replay.folder import image_files

_LONG, _LAPS = 50_000, 2.5
_TRIALS, _REPEATS = 50, 3
_STRETCH = 10  # frames
_HELD_OUT = re.compile(r"(?m)^(start|best trial|written) .* (\d+)/(\d+) +\S+ +(\d+)")


def overhead(workload: Workload) -> Iterator[Figure]:
    """The best of several runs, taken in turns."""
    with TemporaryDirectory() as out:
        arguments = workload.folder("kitti00"), "--all-frames", "--out", out
        turns = range(_scaled(workload, _REPEATS))
        costs = [[command(name, *arguments)[:2] for name in ("run", "eval")] for _ in turns]
    for clock, (run, evaluation) in zip(("wall", "CPU"), np.min(costs, axis=0).T, strict=True):
        yield Figure(f"run on kitti00, {clock} time", run, "s")
        yield Figure(f"what eval adds to it, {clock} time", 100 * (evaluation / run - 1), "%")


def long_report(workload: Workload) -> Iterator[Figure]:
    frames = _scaled(workload, _LONG)
    with TemporaryDirectory() as scratch:
        folder = Path(scratch)
        _write_long_run(folder, image_files(workload.folder("kitti00").absolute() / "image_0"), frames)
        cost = command("eval", folder, "--rate", 10, "--run", folder)
        size = (folder / "report.html").stat().st_size
    yield Figure(f"scoring and reporting {frames} frames", cost.seconds, "s")
    yield Figure("its peak memory", cost.peak_mb, "MB")
    yield Figure("its report", size / 2**20, "MB")


def tuning(workload: Workload) -> Iterator[Figure]:
    cost = _tune(workload, workload.folder("kitti00"))
    if "best trial" not in cost.output:
        raise InputError(f"tune ran no trials:\n{cost.output}")
    yield Figure(f"{_scaled(workload, _TRIALS)} trials on kitti00 in 2 processes", cost.seconds, "s")


def tuning_gain(workload: Workload) -> Iterator[Figure]:
    """The best trial is chosen without the held-out frames; the written file may be made safer by them."""
    for name, write in (("blurred night", _write_blurred), ("short night revisits", _write_shuffled)):
        with TemporaryDirectory() as scratch:
            write(Path(scratch), workload)
            output = _tune(workload, Path(scratch)).output
        for row, found, wanted, false in _HELD_OUT.findall(output):
            yield Figure(f"{name}, held out, {row}: recall", 100 * int(found) / int(wanted), "%")
            yield Figure(f"{name}, held out, {row}: false loops", int(false), "")


def _scaled(workload: Workload, count: int) -> int:
    return max(1, round(workload.scale * count))


def _tune(workload: Workload, source: Path) -> Cost:
    with TemporaryDirectory() as out:
        options = "--all-frames", "--jobs", 2, "--trials", _scaled(workload, _TRIALS)
        return command("tune", source, *options, "--out", f"{out}/tuned.yaml")


def _write_long_run(folder: Path, real: list[Path], count: int) -> None:
    """Made-up candidates, up to five a frame, on laps of a circle over real images."""
    random, frames, lap = np.random.default_rng(0), np.arange(count), round(count / _LAPS)
    for frame in frames:
        (folder / f"{frame}.jpg").symlink_to(real[frame % lap % len(real)])
    turn, poses = 2 * np.pi * frames / lap, np.zeros((count, 8))
    poses[:, 0] = frames / 10
    poses[:, 1:3] = lap / 10 * np.c_[np.cos(turn), np.sin(turn)]
    poses[:, 6:] = np.c_[np.sin(turn / 2), np.cos(turn / 2)]
    np.savetxt(folder / "groundtruth.txt", poses, "%.6f")
    rows = [(query, random.integers(query), random.exponential(0.12)) for query in frames[1:].repeat(4)]
    rows += [(query, query - lap, random.exponential(4)) for query in frames[lap:]]
    for name, kept in (("candidates", rows), ("loops", [row for row in rows if row[2] >= 1])):
        with (folder / f"{name}.csv").open("w", newline="") as file:
            csv.writer(file).writerows([("query_index", "match_index", "score"), *kept])


def _write_blurred(folder: Path, workload: Workload) -> None:
    """A day's walk, and then the night's: blurred, dim and noisy."""
    source, random = workload.folder("gardens_night").absolute(), np.random.default_rng(0)
    (folder / "truth").symlink_to(source / "truth")
    files = image_files(source / "images")
    for position, file in enumerate(files):
        image = to_grey(read_image(file))
        if position >= len(files) // 2:
            blurred = cv2.GaussianBlur(image, (0, 0), image.shape[1] / 150)
            image = (0.3 * blurred + random.normal(0, 7, image.shape)).clip(0, 255).astype(np.uint8)
        cv2.imwrite(str(folder / f"{position}.png"), image)


def _write_shuffled(folder: Path, workload: Workload) -> None:
    """A day's walk, and then the night's in short stretches, shuffled, so that no revisit lasts."""
    files = image_files(workload.folder("gardens_night").absolute() / "images")
    day, night = np.arange(len(files)).reshape(2, -1)
    order = np.r_[day, np.random.default_rng(0).permutation(night.reshape(-1, _STRETCH)).ravel()]
    for position, frame in enumerate(order):
        (folder / f"{position}{files[frame].suffix}").symlink_to(files[frame])
    pairs = np.tril(workload.true_pairs("gardens_night"))
    (folder / "truth").mkdir()
    cv2.imwrite(str(folder / "truth/pairs.png"), np.tril(np.maximum(pairs, pairs.T)[np.ix_(order, order)]))
