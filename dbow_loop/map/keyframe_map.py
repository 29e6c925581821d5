"""The active keyframes: their trajectories, the indexes over them, and the store behind a bounded cache."""

from collections.abc import Container, Iterable, Sequence

import numpy as np

from dbow_loop.config import Config
from dbow_loop.errors import InputError
from dbow_loop.features.dense import decode_thumbnail
from dbow_loop.keyframe import Keyframe, KeyframeEntry
from dbow_loop.map.culling import Coverage, Redundancy
from dbow_loop.map.keyframe_cache import KeyframeCache
from dbow_loop.map.local_window import LocalWindow
from dbow_loop.map.models import Models
from dbow_loop.map.recorder import Recorder
from dbow_loop.map.store import Pictures, retraction_rows
from dbow_loop.map.trajectory import Trajectory
from dbow_loop.result import KeyframeInfo, Loop
from dbow_loop.retrieval.covisibility import Covisibility
from dbow_loop.retrieval.global_index import GlobalIndex
from dbow_loop.retrieval.inverted_index import MAX_SLOTS
from dbow_loop.retrieval.keyframe_database import KeyframeDatabase
from dbow_loop.sensors import Sensors
from dbow_loop.vocabulary.scoring import Scoring, Weighting

_RECENT_PICTURES = 32  # a late loop is drawn too, also if its query is not stored


class KeyframeMap:
    """Opens the map that `recorder` holds. Only the keyframes in `indexed` can be found, if it is given."""

    def __init__(
        self, config: Config, models: Models, recorder: Recorder, indexed: Container[int] | None = None
    ) -> None:
        self.words = KeyframeDatabase(
            models.vocabulary, config.live_idf, weighting=Weighting.TF_IDF, scoring=Scoring.L1
        )
        self.places = GlobalIndex(models.place_dimensions)
        self.entries: dict[int, KeyframeEntry] = {}  # of the active keyframes and the local window
        self._models, self._recorder, self._store = models, recorder, recorder.store
        self.place_model = models.place_model
        self._limit = config.max_keyframes or MAX_SLOTS - 1
        self.next_id = self._store.next_id()
        self._first_id = self.next_id  # since the map was opened or reset
        self._cameras = self._store.cameras()
        self._trajectories: dict[int, dict[int, Trajectory]] = {}  # by session, then camera
        self._redundancy, self._covisibility = Redundancy(), Covisibility()
        self._cache, self._window = KeyframeCache(), LocalWindow()
        self._last_jpeg: dict[KeyframeInfo, bytes | None] = {}
        for entry, coverage in self._store.active():
            self._join_trajectory(entry)
            self._redundancy.add(entry, coverage)
        self._keep_to_limit()
        self.index(self.entries if indexed is None else {key for key in self.entries if key in indexed})

    def __len__(self) -> int:
        return len(self.entries)

    def __getitem__(self, key: int) -> Keyframe:
        keyframe = self._in_memory(key)
        if keyframe is None:
            vocabulary, place_model = self._models
            keyframe = self._store.keyframe(
                self.entries[key], vocabulary, with_patches=place_model is not None
            )
            self._cache.add(keyframe)
        return keyframe

    def described_words(self, key: int) -> tuple[np.ndarray, np.ndarray]:
        """Each feature's descriptor and word. Like `patches`, it spares loading the whole keyframe."""
        if keyframe := self._in_memory(key):
            return keyframe.features.descriptors, keyframe.bow.feature_words
        return self._store.described_words(key, self._models.vocabulary)

    def patches(self, key: int) -> np.ndarray | None:
        if keyframe := self._in_memory(key):
            return keyframe.patches
        return self._store.patches(key) if self._models.place_model else None

    def sensors(self, key: int) -> Sensors:
        keyframe = self._in_memory(key)
        return keyframe.sensors if keyframe else self._store.sensors(key)

    @property
    def config(self) -> Config:
        return self._recorder.config

    def _in_memory(self, key: int) -> Keyframe | None:
        return self._window.keyframes.get(key) or self._cache.get(key)

    def camera_number(self, frame_id: str) -> int:
        if frame_id not in self._cameras:
            self._cameras[frame_id] = max(self._cameras.values(), default=-1) + 1
        return self._cameras[frame_id]

    def trajectory(self, info: KeyframeInfo) -> Trajectory:
        return self._trajectories.setdefault(info.session, {}).setdefault(info.camera, Trajectory())

    def one_step_before(self, keyframe: Keyframe) -> int | None:
        trajectory = self.trajectory(keyframe.info)
        return trajectory.nearest(keyframe.distance - 1).info.id if trajectory.entries else None

    def recent(self, keyframe: Keyframe, min_age_ns: int) -> set[int]:
        """The keyframes that cannot close a loop with `keyframe`: too young, covisible, or not in the map."""
        info, own = keyframe.info, self.trajectory(keyframe.info)
        entries = own.since_clock(keyframe.clock - min_age_ns)
        # The rig's other cameras stood still whenever this one did.
        start = min([info.stamp_ns - min_age_ns, *(entry.info.stamp_ns - 1 for entry in entries)])
        for trajectory in self._trajectories[info.session].values():
            if trajectory is not own:
                entries += trajectory.between_stamps(start, info.stamp_ns + min_age_ns)
        entries += self._arrived_since(keyframe, keyframe.clock - min_age_ns)
        return {entry.info.id for entry in entries}.union(self.covisible(keyframe), self._window.keyframes)

    def _arrived_since(self, keyframe: Keyframe, clock: int) -> list[KeyframeEntry]:
        """All since its camera's clock showed `clock`, whatever their stamps and sessions say."""
        arrived: list[KeyframeEntry] = []
        count = 0
        for entry in reversed(self.entries.values()):
            own = entry.info.camera == keyframe.info.camera
            if min(entry.info.id, keyframe.info.id) < self._first_id or (own and entry.clock < clock):
                break
            arrived.append(entry)
            count = len(arrived) if own else count
        return arrived[:count]

    def covisible(self, keyframe: Keyframe) -> set[int]:
        """The active keyframes of its trajectory that share a landmark with `keyframe`."""
        return self._covisibility.sharing(keyframe.info, keyframe.features.landmarks)

    def covisible_with(self, key: int) -> set[int]:
        """`covisible`, without loading a keyframe that has no landmarks."""
        return self.covisible(self[key]) if key in self._covisibility else set()

    def add(
        self, keyframe: Keyframe, place: np.ndarray | None, pictures: Pictures, loops: Sequence[Loop]
    ) -> None:
        """Commit a keyframe and its loops. If the map is not written, it joins the local window instead.

        `loops` may also be those of earlier keyframes. One with a keyframe that is not stored is left out.
        """
        info, entry = keyframe.info, keyframe.entry
        coverage: Coverage = self._redundancy.assess(entry, self.trajectory(info), loops)
        stored = self._recorder.add(keyframe, place, pictures, coverage, loops)
        self.next_id = info.id + 1
        self._last_jpeg = dict([*self._last_jpeg.items(), (info, pictures.jpeg)][-_RECENT_PICTURES:])
        self._join_trajectory(entry)
        if stored:
            self.words.add(info.id, keyframe.bow)
            if place is not None:
                self.places.add(info.id, place)
            self._covisibility.add(info, keyframe.features.landmarks)
            self._redundancy.add(entry, coverage)
            self._cache.add(keyframe)
        else:
            self._window.keyframes[info.id] = keyframe
        for key in self._window.advance(entry):
            self._leave_trajectory(key)
        self._keep_to_limit()

    def erase(self, session: int, frame_id: str, stamp_ns: int) -> list[int]:
        """Remove a keyframe, active or not, and its loops. Return its id, if there was one."""
        identity = session, self._cameras.get(frame_id), stamp_ns
        found = self._store.entries(session=session, camera=identity[1], stamp_ns=stamp_ns)
        stored = [entry.info.id for entry in found]
        passing = [
            key
            for key, keyframe in self._window.keyframes.items()
            if (keyframe.info.session, keyframe.info.camera, keyframe.info.stamp_ns) == identity
        ]
        for key in stored:
            self._store.erase(key, self._deactivate(key) if key in self._redundancy else {})
        for key in self.entries.keys() & {*stored, *passing}:
            self._leave_trajectory(key)
        self._last_jpeg = {info: jpeg for info, jpeg in self._last_jpeg.items() if info.id in self.entries}
        if stored:
            self._recorder.commit()
        return sorted({*stored, *passing})

    def retract(self, pairs: Sequence[tuple[int, int]]) -> None:
        """Mark loops as false, by the ids of query and match."""
        for query, _ in pairs:
            self._redundancy.uncover(query)
        self._recorder.commit(retraction_rows(pairs))

    def forget_windows(self) -> None:
        for key in list(self._window.keyframes):
            self._leave_trajectory(key)
        self._window, self._first_id = LocalWindow(), self.next_id

    def index(self, keys: Container[int]) -> None:
        """Make stored keyframes findable."""

        def column(table: str, dtype: str, length: int = -1) -> Iterable[tuple[int, np.ndarray]]:
            return (row for row in self._store.column(table, dtype, length) if row[0] in keys)

        with self._store.file.reading():
            self.words.add_all_words(column("words", "<i4"))
        if self._models.place_model:
            for key, place in column("places", "i1", self._models.place_dimensions):
                self.places.add(key, place)
        for key, landmarks in column("landmarks", "<i8"):
            self._covisibility.add(self.entries[key].info, landmarks)

    def thumbnail(self, info: KeyframeInfo) -> np.ndarray:
        image = None
        if jpeg := self._last_jpeg.get(info):
            image = decode_thumbnail(jpeg)
        elif info in [entry.info for entry in self._store.entries(id=info.id)]:
            image = self._store.thumbnail(info.id)
        if image is None:
            raise InputError(f"the map has no image of keyframe {info.id} of session {info.session}")
        return image

    def _keep_to_limit(self) -> None:
        while len(self._redundancy) > self._limit and (key := self._redundancy.most_redundant()) is not None:
            self._store.retire(key, self._deactivate(key))
            if self._window.reaches(self.entries[key]):
                self._window.keyframes[key] = self[key]
            else:
                self._leave_trajectory(key)

    def _deactivate(self, key: int) -> dict[int, float]:
        if key in self.words:
            self.words.erase(key)
        if key in self.places:
            self.places.erase(key)
        self._covisibility.discard(key)
        return self._redundancy.remove(key)

    def _join_trajectory(self, entry: KeyframeEntry) -> None:
        self.entries[entry.info.id] = entry
        self.trajectory(entry.info).entries.append(entry)

    def _leave_trajectory(self, key: int) -> None:
        info = self.entries.pop(key).info
        trajectories = self._trajectories[info.session]
        trajectories[info.camera].remove(key)
        if not trajectories[info.camera].entries:
            del trajectories[info.camera]
        if not trajectories:
            del self._trajectories[info.session]
        self._cache.discard(key)
        self._window.keyframes.pop(key, None)
