"""Joining maps into a new one, and finding the loops between them."""

import os
from collections.abc import Callable, Iterable, Iterator
from contextlib import ExitStack, closing
from dataclasses import replace
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import NamedTuple

import numpy as np

from dbow_loop.config import Config
from dbow_loop.detector import LoopDetector
from dbow_loop.errors import InputError, StorageError
from dbow_loop.frontend.history import CameraHistory
from dbow_loop.map.copying import add_loop, copy_map, revive
from dbow_loop.map.keyframe_map import KeyframeMap
from dbow_loop.map.models import Models
from dbow_loop.map.recorder import Recorder
from dbow_loop.map.reindexing import reindex
from dbow_loop.map.store import Store
from dbow_loop.result import Loop
from dbow_loop.support.stopwatch import Stopwatch
from dbow_loop.verification.judge import Judge

Progress = Callable[[list[int]], Iterable[int]]


class Merger(NamedTuple):
    sessions: list[dict[int, int]]  # for each source, the new number of each of its sessions
    loops: dict[tuple[int, int], int]  # how many were found, by the sessions of query and match
    notes: list[str]


def merge_maps(
    sources: list[Path], target: Path, config: Config, reviving: bool, progress: Progress
) -> Merger:
    """Each map's active keyframes are judged against those of the maps before it."""
    if os.path.lexists(target):
        raise InputError(f"{target} exists, and a merged map is always a new file")
    if not target.parent.is_dir():
        raise InputError(f"cannot write {target}: there is no folder {target.parent}")
    models = Models.load(config)
    with ExitStack() as stack:
        stores = [stack.enter_context(Store.inspect(source)) for source in sources]
        partial = Path(stack.enter_context(TemporaryDirectory(".partial", dir=target.parent))) / "map"
        config = replace(config, map=str(partial), localization=False, max_keyframes=0)
        with closing(Recorder(config, models)) as recorder:
            if recorder.fault:
                raise StorageError(f"cannot write {target}: the disk is full or failing")
            store = recorder.store
            store.file.name = f"map {target}"
            sessions, starts = [], [0]
            for source in stores:
                sessions.append(copy_map(source, store))
                starts.append(store.next_number("keyframes"))
            if reviving:
                revive(store)
            merger = Merger(sessions, {}, reindex(store, models))
            keyframes = KeyframeMap(config, models, recorder, indexed=())
            for before, start, end in zip(starts, starts[1:], starts[2:], strict=False):
                keyframes.index(range(before, start))
                keys = [key for key in range(start, end) if key in keyframes.entries]
                for loop in _loops(progress(keys), keyframes, store, models, config):
                    _record(loop, store, config, merger)
            store.file.settle()
        partial.rename(target)
    return merger


def _loops(
    keys: Iterable[int], keyframes: KeyframeMap, store: Store, models: Models, config: Config
) -> Iterator[Loop]:
    cameras: dict[tuple[int, int], tuple[CameraHistory, Judge]] = {}
    for key in keys:
        query = keyframes[key]
        trajectory = query.info.session, query.info.camera
        if trajectory not in cameras:
            cameras[trajectory] = CameraHistory(models.vocabulary), Judge(keyframes)
        history, judge = cameras[trajectory]
        # It only has to notice cuts: a stored keyframe has lost its background already.
        history.advance(replace(query, patches=None), config)
        blob = store.blob("places", key) if models.place_model else None
        place = None if blob is None else np.frombuffer(blob, np.int8).copy()
        yield from LoopDetector.find_loops(query, place, history, judge, keyframes, config, Stopwatch()).loops


def _record(loop: Loop, store: Store, config: Config, merger: Merger) -> None:
    query, match = loop.query, loop.match
    if add_loop(store, loop, config.pose_frame):
        merger.loops[query.session, match.session] = merger.loops.get((query.session, match.session), 0) + 1
