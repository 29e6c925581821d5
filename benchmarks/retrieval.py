"""The rows of the vocabulary and the keyframe database, on one thread."""

import time
from collections.abc import Iterator
from itertools import islice

import cv2
import numpy as np

from benchmarks.measuring import Figure, bytes_held, milliseconds, watched
from benchmarks.workload import FEATURES, Workload
from dbow_loop import KeyframeDatabase, Vocabulary
from dbow_loop.vocabulary.training import train_vocabulary

_DATABASE_SIZES = (1000, 10_000, 100_000)
_SAMPLES = 200
_SINGLE_ADDS = 2000  # before each size; add_all does the rest, or filling would take minutes


def reference(workload: Workload) -> Iterator[Figure]:
    """How quick this machine is."""
    orb = cv2.ORB.create(FEATURES)
    for name in workload.sequences:
        times = milliseconds(
            lambda image: orb.detectAndCompute(image, None), islice(workload.images(name), 50)
        )
        yield Figure(f"OpenCV's ORB, {FEATURES} features, {name}, median", np.median(times), "ms")


def transform(workload: Workload) -> Iterator[Figure]:
    """Each call has another frame, so the tree's deep levels come from memory, as they do in use."""
    times = milliseconds(workload.vocabulary.transform, workload.frames)
    what = f"{FEATURES} descriptors, {len(workload.vocabulary)} words, with direct index, median"
    yield Figure(what, np.median(times), "ms")


def database(workload: Workload) -> Iterator[Figure]:
    """One database with live IDF grows through every size. The queries are real frames."""
    vocabulary = workload.vocabulary
    queries = [
        vocabulary.transform(workload.frames[i * len(workload.frames) // _SAMPLES]) for i in range(_SAMPLES)
    ]
    bows = map(vocabulary.from_words, workload.keyframe_words(vocabulary))
    keyframes = KeyframeDatabase(vocabulary)
    keyframes.add(0, queries[0])  # loads the kernels
    keyframes.query(queries[0], 1)
    keyframes.erase(0)
    empty_bytes = bytes_held(keyframes)
    own_bytes = bytes_held([keyframes, vocabulary]) - bytes_held(vocabulary)
    yield Figure("empty, besides its vocabulary", own_bytes / 1e6, "MB")

    longest_add = 0.0
    for size in _DATABASE_SIZES:
        if size - len(keyframes) > _SINGLE_ADDS:
            pauses: list[float] = []
            start = time.perf_counter()
            keyframes.add_all(
                watched(zip(range(len(keyframes), size - _SINGLE_ADDS), bows, strict=False), pauses)
            )
            yield Figure(
                f"add_all of {len(pauses)} keyframes, with making their vectors",
                time.perf_counter() - start,
                "s",
            )
            longest_add = max(longest_add, *pauses)
        adds = milliseconds(
            lambda bow: keyframes.add(len(keyframes), bow), islice(bows, size - len(keyframes))
        )
        longest_add = max(longest_add, adds.max())
        yield Figure(
            f"{size} keyframes: growth per keyframe", (bytes_held(keyframes) - empty_bytes) / size / 1e3, "kB"
        )
        found = milliseconds(lambda bow: keyframes.query(bow, 50), queries)
        yield Figure(f"{size} keyframes: top-50 query, median", np.median(found), "ms")
        yield Figure(
            f"{size} keyframes: add, median of the last {_SAMPLES}", np.median(adds[-_SAMPLES:]), "ms"
        )
        keys = range(0, size, size // _SAMPLES)
        yield Figure(f"{size} keyframes: erase, median", np.median(milliseconds(keyframes.erase, keys)), "ms")
        for key in keys:
            keyframes.add(key, next(bows))
    yield Figure("the longest that one keyframe took while the index grew", longest_add, "ms")


def training(workload: Workload) -> Iterator[Figure]:
    frames = workload.frames[:500]
    train_vocabulary(frames[:1], 2, 1)  # loads the kernels
    times = milliseconds(lambda seed: train_vocabulary(frames, 10, 5, seed), range(3))
    yield Figure(
        f"{len(frames) * FEATURES} descriptors, branching 10, depth 5, median", np.median(times) / 1000, "s"
    )


def opening(workload: Workload) -> Iterator[Figure]:
    """From the system's file cache, with every check."""
    for name, path, repeats in (
        ("ours", workload.vocabulary_file, 9),
        ("ORB-SLAM's text", workload.vocabulary_text, 3),
    ):
        times = milliseconds(Vocabulary.load, [path] * repeats)
        yield Figure(f"{len(workload.vocabulary)} words, {name}, median", np.median(times), "ms")
