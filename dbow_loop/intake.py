"""From frames to the descriptions of keyframes: all that needs no map, so it can run ahead on threads."""

from collections import deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Executor, Future, ThreadPoolExecutor
from dataclasses import dataclass, field
from typing import TypeVar

import numpy as np

from dbow_loop.config import Config
from dbow_loop.database.store import encode_thumbnail
from dbow_loop.errors import FrameError
from dbow_loop.features.dense import patches_within
from dbow_loop.features.extractor import Extractor, View
from dbow_loop.features.fixtures import Fixtures
from dbow_loop.features.keypoints import Features
from dbow_loop.features.place_model import PlaceModel
from dbow_loop.frame import Frame
from dbow_loop.result import Reason, Stage
from dbow_loop.selection import Odometer
from dbow_loop.stopwatch import Stopwatch
from dbow_loop.timeline import Timeline

_WORKERS = 2
_AHEAD = 6  # frames in flight in each of the two threaded steps
In, Out = TypeVar("In"), TypeVar("Out")


@dataclass(eq=False)
class Arrival:
    """A frame on its way in. Each step fills in its part, unless an earlier one gave a reason."""

    frame: Frame
    timed: Stopwatch = field(default_factory=Stopwatch)
    reason: Reason | None = None
    view: View = field(init=False)
    session: int = field(init=False)
    index: int = field(init=False)
    travel: float = field(init=False)
    features: Features = field(init=False)
    jpeg: bytes = field(init=False)
    fixtures: np.ndarray | None = None
    patches: np.ndarray | None = None
    place: np.ndarray | None = None


class Intake:
    def __init__(self, config: Config, place_model: PlaceModel | None, session: int = 0) -> None:
        self.config = config
        self.timeline = Timeline(session)
        self._extractor = Extractor(config)
        self._place_model = place_model
        self._cameras: dict[str, tuple[int, Odometer, Fixtures]] = {}  # by camera, with its session

    def take(self, frame: Frame) -> Arrival:
        return self._describe(self._select(self._decode(frame)))

    def take_all(self, frames: Iterable[Frame]) -> Iterator[Arrival]:
        with ThreadPoolExecutor(_WORKERS) as pool:
            selected = map(self._select, _map_ahead(pool, self._decode, frames))
            yield from _map_ahead(pool, self._describe, selected)

    def _decode(self, frame: Frame) -> Arrival:
        arrival = Arrival(frame)
        with arrival.timed("decoding"):
            try:
                arrival.view = self._extractor.view(frame.image)
            except FrameError as error:
                arrival.reason = Reason(Stage.INPUT, str(error))
        return arrival

    def _select(self, arrival: Arrival) -> Arrival:
        camera, config = arrival.frame.camera, self.config
        if arrival.reason:
            self.timeline.skip(camera)
            return arrival
        arrival.session, arrival.index, arrival.reason = self.timeline.place(camera, arrival.frame.stamp_ns)
        if arrival.reason:
            return arrival
        if camera not in self._cameras or self._cameras[camera][0] != arrival.session:
            self._cameras[camera] = arrival.session, Odometer(), Fixtures()
        _, odometer, fixtures = self._cameras[camera]
        with arrival.timed("selection"):
            stepped = odometer.advance(arrival.view.thumbnail, config.keyframe_change)
            if stepped:
                fixtures.learn(arrival.view.thumbnail)
        arrival.travel, arrival.fixtures = odometer.travel, fixtures.mask
        if not (stepped or config.all_frames):
            arrival.reason = Reason(
                Stage.SELECTION, "change of view", odometer.change, config.keyframe_change, "keyframe_change"
            )
        return arrival

    def _describe(self, arrival: Arrival) -> Arrival:
        if arrival.reason:
            return arrival
        with arrival.timed("orb"):
            arrival.features = self._extractor.extract(arrival.view, arrival.fixtures).features
        with arrival.timed("appearance"):
            arrival.jpeg = encode_thumbnail(arrival.view.thumbnail)
            if self._place_model:
                arrival.patches = self._place_model.patches(arrival.view.thumbnail)
                if arrival.fixtures is not None:
                    arrival.patches[~patches_within(arrival.fixtures)] = 0
                arrival.place = self._place_model.vector(arrival.patches)
        return arrival


def _map_ahead(pool: Executor, function: Callable[[In], Out], items: Iterable[In]) -> Iterator[Out]:
    """`pool.map`, but reading only a few items ahead."""
    pending: deque[Future[Out]] = deque()
    try:
        for item in items:
            pending.append(pool.submit(function, item))
            if len(pending) >= _AHEAD:
                yield pending.popleft().result()
    except Exception:
        # An input that breaks off loses none of the frames that it gave before.
        yield from (future.result() for future in pending)
        raise
    yield from (future.result() for future in pending)
