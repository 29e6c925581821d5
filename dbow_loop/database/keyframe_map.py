"""Every keyframe seen so far: the routes, both indexes, and the store behind a bounded cache."""

from collections import OrderedDict

import numpy as np

from dbow_loop.config import Config
from dbow_loop.database.global_index import GlobalIndex
from dbow_loop.database.keyframe import Keyframe
from dbow_loop.database.keyframe_database import KeyframeDatabase
from dbow_loop.database.route import Route, Stop
from dbow_loop.database.store import Store
from dbow_loop.features.place_model import COMPONENTS
from dbow_loop.result import KeyframeInfo
from dbow_loop.vocabulary.scoring import Scoring, Weighting
from dbow_loop.vocabulary.vocabulary import Vocabulary

_CACHED_KEYFRAMES = 1000  # about 100 MB


class KeyframeMap:
    def __init__(self, config: Config, vocabulary: Vocabulary, place_dimensions: int) -> None:
        self.vocabulary = vocabulary
        self.words = KeyframeDatabase(
            vocabulary, config.live_idf, weighting=Weighting.TF_IDF, scoring=Scoring.L1
        )
        self.places = GlobalIndex(place_dimensions)
        self.stops: dict[int, Stop] = {}
        self.next_id = 0
        self._cameras: dict[str, int] = {}
        self._routes: dict[int, dict[int, Route]] = {}  # by session, then camera
        self._store = Store()
        self._cache: OrderedDict[int, Keyframe] = OrderedDict()

    def __len__(self) -> int:
        return len(self.stops)

    def __getitem__(self, key: int) -> Keyframe:
        if key not in self._cache:
            features, words, patches = self._store.read(key)
            patches = None if patches is None else patches.reshape(COMPONENTS, -1)
            self._remember(Keyframe(*self.stops[key], features, self.vocabulary.from_words(words), patches))
        self._cache.move_to_end(key)
        return self._cache[key]

    def camera_number(self, frame_id: str) -> int:
        return self._cameras.setdefault(frame_id, len(self._cameras))

    def route(self, info: KeyframeInfo) -> Route:
        return self._routes.setdefault(info.session, {}).setdefault(info.camera, Route())

    def recent(self, keyframe: Keyframe, min_age_ns: int) -> set[int]:
        """The keyframes too young to close a loop with `keyframe`. Those of other sessions never are."""
        info, own = keyframe.info, self.route(keyframe.info)
        stops = own.since_clock(keyframe.clock - min_age_ns)
        # The rig's other cameras stood still whenever this one did.
        start = min([info.stamp_ns - min_age_ns, *(stop.info.stamp_ns - 1 for stop in stops[:1])])
        for route in self._routes[info.session].values():
            if route is not own:
                stops += route.between_stamps(start, info.stamp_ns + min_age_ns)
        return {stop.info.id for stop in stops}

    def add(self, keyframe: Keyframe, place: np.ndarray | None, jpeg: bytes) -> None:
        key = keyframe.info.id
        self._store.add(key, keyframe.features, keyframe.bow.feature_words, keyframe.patches, jpeg)
        self.words.add(key, keyframe.bow)
        if place is not None:
            self.places.add(key, place)
        self.stops[key] = keyframe.stop
        self.route(keyframe.info).stops.append(self.stops[key])
        self.next_id = key + 1
        self._remember(keyframe)

    def thumbnail(self, key: int) -> np.ndarray:
        return self._store.thumbnail(key)

    def close(self) -> None:
        self._store.close()

    def _remember(self, keyframe: Keyframe) -> None:
        self._cache[keyframe.info.id] = keyframe
        if len(self._cache) > _CACHED_KEYFRAMES:
            self._cache.popitem(last=False)
