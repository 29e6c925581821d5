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
from dbow_loop.database.copying import copy_map, revive
from dbow_loop.database.keyframe_map import KeyframeMap
from dbow_loop.database.models import Models
from dbow_loop.database.recorder import Recorder
from dbow_loop.database.reindexing import reindex
from dbow_loop.database.store import Store, loop_row
from dbow_loop.errors import InputError, StorageError
from dbow_loop.result import Loop
from dbow_loop.search import find_loops
from dbow_loop.sequence import Sequence
from dbow_loop.stopwatch import Stopwatch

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
                keys = [key for key in range(start, end) if key in keyframes.stops]
                for loop in _loops(progress(keys), keyframes, store, models, config):
                    _record(loop, store, config, merger)
            store.file.settle()
        partial.rename(target)
    return merger


def _loops(
    keys: Iterable[int], keyframes: KeyframeMap, store: Store, models: Models, config: Config
) -> Iterator[Loop]:
    sequences: dict[tuple[int, int], Sequence] = {}
    for key in keys:
        query = keyframes[key]
        route = query.info.session, query.info.camera
        if route not in sequences:
            sequences[route] = Sequence(models.vocabulary)
        # It only has to notice cuts: a stored keyframe has lost its background already.
        sequences[route].advance(replace(query, patches=None), config)
        blob = store.blob("places", key) if models.place_model else None
        place = None if blob is None else np.frombuffer(blob, np.int8).copy()
        yield from find_loops(query, place, sequences[route], keyframes, config, Stopwatch()).loops


def _record(loop: Loop, store: Store, config: Config, merger: Merger) -> None:
    query, match = loop.query, loop.match
    if store.file.row("SELECT 1 FROM loops WHERE query_id = ? AND match_id = ?", query.id, match.id):
        return
    covering = "UPDATE active SET cover = ?, cover_score = ? WHERE id = ? AND cover IS NULL"
    store.commit([loop_row(loop, config.pose_frame), (covering, (match.id, float(loop.score), query.id))])
    merger.loops[query.session, match.session] = merger.loops.get((query.session, match.session), 0) + 1
