"""Whether a map is being written: it is, unless the user or a failure of the disk says otherwise."""

from collections.abc import Iterable, Sequence
from contextlib import ExitStack
from functools import lru_cache, partial

import numpy as np

from dbow_loop.config import Config
from dbow_loop.errors import MapError, StorageError
from dbow_loop.keyframe import Keyframe
from dbow_loop.map.culling import Coverage
from dbow_loop.map.map_file import Access, Statement
from dbow_loop.map.models import Models, extractor_of
from dbow_loop.map.reindexing import other_extractors, reindex
from dbow_loop.map.store import Pictures, Store, keyframe_rows, loop_row, session_row
from dbow_loop.result import Loop


class Recorder:
    """Opens the map that `config` names, or takes `store`, and makes it fit for `models`."""

    def __init__(self, config: Config, models: Models, store: Store | None = None) -> None:
        self.config, self._models, extractor = config, models, extractor_of(config)
        self._session_row = lru_cache(1)(partial(session_row, extractor=extractor))
        self.fault: str | None = None
        self.store = store or Store(config.map, Access.READ if config.localization else Access.WRITE)
        with ExitStack() as on_failure:
            on_failure.callback(self.store.close)
            self._notes = other_extractors(self.store, extractor)
            if config.localization:
                self._notes += reindex(self.store, models)
            else:
                self._start_writing(StorageError)
            on_failure.pop_all()

    @property
    def notes(self) -> list[str]:
        return self.store.file.notes + self._notes

    @property
    def adding(self) -> bool:
        return not (self.config.localization or self.fault)

    def reconfigure(self, config: Config, session: int) -> None:
        """Leaving localisation tries the file anew, so it is also the way back after a fault."""
        resuming, self.config = self.config.localization and not config.localization, config
        if resuming and not self.store.file.writable:
            self.fault = None
            self._start_writing(MapError)
            self.begin_session(session)

    def begin_session(self, session: int) -> None:
        self.commit([self._session_row(session)])

    def add(
        self,
        keyframe: Keyframe,
        place: np.ndarray | None,
        pictures: Pictures,
        coverage: Coverage,
        loops: Sequence[Loop],
    ) -> bool:
        """Return whether the keyframe and its loops are now in the map for good."""
        return self.adding and self.commit(
            [
                self._session_row(keyframe.info.session),
                *keyframe_rows(keyframe, place, pictures, coverage),
                *(loop_row(loop, self.config.pose_frame) for loop in loops),
            ]
        )

    def commit(self, statements: Iterable[Statement] = ()) -> bool:
        if self.store.file.writable:
            try:
                self.store.commit(statements)
            except StorageError as error:
                self._fail(error)
        return self.store.file.writable

    def close(self) -> None:
        self.commit()
        self.store.close()

    def _start_writing(self, survivable: type[MapError]) -> None:
        try:
            self.store.file.start_writing()
            self._notes += reindex(self.store, self._models)
        except survivable as error:
            self._fail(error)
            self._notes += reindex(self.store, self._models)

    def _fail(self, error: MapError) -> None:
        self.fault = f"{error}; going on in localization mode, so new keyframes and loops are not stored"
