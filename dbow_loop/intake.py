"""From frames to the descriptions of keyframes: all that needs no map, so it can run ahead on threads."""

import os
from collections.abc import Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field, replace
from functools import partial

import numpy as np

from dbow_loop.ahead import map_ahead
from dbow_loop.config import Config
from dbow_loop.database.store import encode_thumbnail
from dbow_loop.errors import FrameError, InputError
from dbow_loop.features.extractor import Extractor, View
from dbow_loop.features.fixtures import Fixtures
from dbow_loop.features.keypoints import Features
from dbow_loop.features.place_model import PlaceModel
from dbow_loop.features.points import with_points
from dbow_loop.frame import Frame
from dbow_loop.result import Reason, Stage
from dbow_loop.rigs import Rigs
from dbow_loop.selection import Odometer, feature_change, outline, view_change
from dbow_loop.sensors import Sensors
from dbow_loop.stopwatch import Stopwatch
from dbow_loop.timeline import Timeline

_MAX_WORKERS = 2  # more would only wait for the judge


@dataclass(eq=False)
class Arrival:
    """A frame on its way in. Each step fills in its part, unless an earlier one gave a reason."""

    frame: Frame
    timed: Stopwatch = field(default_factory=Stopwatch)
    reason: Reason | None = None
    view: View | None = None  # None for a frame of features
    size: tuple[int, int] = field(init=False)
    session: int = field(init=False)
    index: int = field(init=False)
    travel: float = field(init=False)
    features: Features = field(init=False)
    sensors: Sensors = field(default_factory=Sensors)
    jpeg: bytes | None = None
    fixtures: np.ndarray | None = None
    patches: np.ndarray | None = None
    place: np.ndarray | None = None


@dataclass(eq=False)
class _Camera:
    """One camera's state within a session."""

    session: int
    odometer: Odometer[np.ndarray] = field(default_factory=Odometer)
    feature_odometer: Odometer[Features] = field(default_factory=Odometer)
    fixtures: Fixtures = field(default_factory=Fixtures)
    extent: tuple[int, int] = (1, 1)  # of its features so far, which stands in for an unknown image size


class Intake:
    def __init__(self, config: Config, place_model: PlaceModel | None, session: int = 0) -> None:
        self.config = config
        self.timeline = Timeline(session)
        self._extractor = Extractor(config)
        self._place_model = place_model
        self._cameras: dict[str, _Camera] = {}
        self._rigs = Rigs(config)

    def take(self, frame: Frame) -> Arrival:
        return self._describe(self._select(self._decode(frame)))

    def take_all(self, frames: Iterable[Frame]) -> Iterator[Arrival]:
        with ThreadPoolExecutor(_workers()) as pool:
            selected = map(self._select, map_ahead(pool, self._decode, map(_detached, frames)))
            yield from map_ahead(pool, self._describe, selected)

    def _decode(self, frame: Frame) -> Arrival:
        arrival = Arrival(frame)
        if frame.keyframe is False:
            arrival.reason = Reason(Stage.SELECTION, "triggers at this stamp", 0, 1)
            return arrival
        with arrival.timed("decoding"):
            try:
                if frame.features is not None:
                    given = frame.features() if callable(frame.features) else frame.features
                    arrival.features = given.checked()
                elif frame.image is not None:
                    arrival.view = self._extractor.view(frame.image)
                else:
                    raise FrameError("the frame has neither an image nor features")
            except FrameError as error:
                arrival.reason = Reason(Stage.INPUT, str(error))
        return arrival

    def _select(self, arrival: Arrival) -> Arrival:
        frame, config = arrival.frame, self.config
        if arrival.reason:
            self.timeline.skip(frame.camera)
            return arrival
        arrival.session, arrival.index, arrival.reason = self.timeline.place(frame.camera, frame.stamp_ns)
        if arrival.reason:
            return arrival
        if frame.camera not in self._cameras or self._cameras[frame.camera].session != arrival.session:
            self._cameras[frame.camera] = _Camera(arrival.session)
        with arrival.timed("selection"):
            stepped, change = self._advance(arrival, self._cameras[frame.camera])
            arrival.sensors = self._rigs.sensors(frame, arrival.session, arrival.size)
        if not (stepped or config.all_frames or frame.keyframe):
            arrival.reason = Reason(
                Stage.SELECTION, "change of view", change, config.keyframe_change, "keyframe_change"
            )
        return arrival

    def _advance(self, arrival: Arrival, camera: _Camera) -> tuple[bool, float]:
        """Measure the frame's size and travel. Return whether it completes a step, and its change of view."""
        view, step = arrival.view, self.config.keyframe_change
        if view is not None:
            if stepped := camera.odometer.advance(outline(view.thumbnail), view_change, step):
                camera.fixtures.learn(view.thumbnail)
            arrival.size, arrival.travel = view.size, camera.odometer.travel
            arrival.fixtures = camera.fixtures.mask
            return stepped, camera.odometer.change
        width, height = np.maximum(camera.extent, arrival.features.pixels.max(axis=0) + 1)
        camera.extent = int(width), int(height)
        calibration = self._rigs.calibration(arrival.frame)
        arrival.size = calibration.size if calibration and calibration.size else camera.extent
        arrival.features = self._extractor.unmasked(arrival.features, arrival.size)
        stepped = camera.feature_odometer.advance(
            arrival.features, partial(feature_change, size=arrival.size), step
        )
        arrival.travel = camera.feature_odometer.travel
        return stepped, camera.feature_odometer.change

    def _describe(self, arrival: Arrival) -> Arrival:
        if arrival.reason:
            return arrival
        if arrival.view is not None:
            self._describe_image(arrival, arrival.view)
        if calibration := arrival.sensors.calibration:
            with arrival.timed("depth"):
                try:
                    arrival.features, noise = with_points(
                        arrival.features, arrival.frame, calibration, arrival.size, arrival.view
                    )
                    arrival.sensors = replace(arrival.sensors, depth_noise=noise)
                except FrameError as error:  # a bad companion costs the scale, not the keyframe
                    arrival.features = replace(arrival.features, points=None)
                    arrival.sensors = replace(arrival.sensors, fault=str(error))
        return arrival

    def _describe_image(self, arrival: Arrival, view: View) -> None:
        with arrival.timed("orb"):
            arrival.features = self._extractor.extract(view, arrival.fixtures).features
        with arrival.timed("appearance"):
            arrival.jpeg = encode_thumbnail(view.thumbnail)
            if self._place_model:
                arrival.patches = self._place_model.patches(view.thumbnail, arrival.fixtures)
                arrival.place = self._place_model.vector(arrival.patches)


def _workers() -> int:
    """One core is the caller's."""
    return max(1, min((os.cpu_count() or 1) - 1, _MAX_WORKERS))


def _detached(frame: Frame) -> Frame:
    if not isinstance(frame, Frame):
        raise InputError(f"each of the frames must be a Frame, not {type(frame).__name__}")
    return frame.detached()
