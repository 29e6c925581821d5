"""Joining maps into a new one, and finding the loops between them."""

from collections.abc import Callable, Iterable, Iterator
from contextlib import ExitStack
from dataclasses import replace
from pathlib import Path
from typing import NamedTuple

from dbow_loop.config import Config
from dbow_loop.detector import LoopDetector
from dbow_loop.errors import StorageError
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
    config = replace(config, localization=False, max_keyframes=0)
    with ExitStack() as stack:
        store, models = stack.enter_context(Store.draft(target)), Models.load(config)
        stores = [stack.enter_context(Store.inspect(source)) for source in sources]
        recorder = _recorder(store, config, models)
        sessions, starts = [], [0]
        for source in stores:
            sessions.append(copy_map(source, store))
            starts.append(store.next_id())
        if reviving:
            revive(store)
        notes = [note for source in stores for note in source.file.notes]
        merger = Merger(sessions, {}, notes + reindex(store, models))
        keyframes = KeyframeMap(config, models, recorder, indexed=())
        for before, start, end in zip(starts, starts[1:], starts[2:], strict=False):
            keyframes.index(range(before, start))
            keys = [key for key in range(start, end) if key in keyframes.entries]
            for loop in _loops(progress(keys), keyframes, store, models, config):
                _record(loop, store, config, merger)
        store.publish()
    return merger


def recover_map(source: Path, target: Path, config: Config) -> tuple[int, list[str]]:
    """Copy what can be read of a map that is refused. Return how many keyframes that is, and notes."""
    with Store.draft(target) as store, Store.salvage(source) as remains:
        models = Models.load(config)
        _recorder(store, replace(config, localization=False), models)
        copy_map(remains, store)
        notes, saved = remains.file.notes + reindex(store, models), store.counts().keyframes
        store.publish()
    return saved, notes


def _recorder(draft: Store, config: Config, models: Models) -> Recorder:
    recorder = Recorder(config, models, draft)
    if recorder.fault:
        raise StorageError(f"cannot write {draft.file.name}: the disk is full or failing")
    return recorder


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
        place = store.place(key) if models.place_model else None
        yield from LoopDetector.find_loops(query, place, history, judge, keyframes, config, Stopwatch()).loops


def _record(loop: Loop, store: Store, config: Config, merger: Merger) -> None:
    query, match = loop.query, loop.match
    if add_loop(store, loop, config.pose_frame):
        merger.loops[query.session, match.session] = merger.loops.get((query.session, match.session), 0) + 1
