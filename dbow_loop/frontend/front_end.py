"""From frames to the descriptions of keyframes: all that needs no map, so it can run ahead on threads."""

import os
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from dataclasses import dataclass, field, replace
from functools import partial
from itertools import chain

import numpy as np

from dbow_loop.config import Config
from dbow_loop.errors import FrameError, InputError
from dbow_loop.features.dense import encode_thumbnail
from dbow_loop.features.extractor import Extractor, View
from dbow_loop.features.keypoints import Features
from dbow_loop.features.place_model import PlaceModel
from dbow_loop.frame import Frame
from dbow_loop.frontend.points import with_points
from dbow_loop.frontend.rigs import Rigs
from dbow_loop.frontend.selection import KeyframeSelector, feature_change, outline, view_change
from dbow_loop.frontend.static_mask import StaticMask
from dbow_loop.frontend.timeline import Timeline
from dbow_loop.result import Reason, Stage
from dbow_loop.sensors import Sensors
from dbow_loop.support.read_ahead import map_ahead
from dbow_loop.support.stopwatch import Stopwatch

_MAX_WORKERS = 2  # more would only wait for the judge
_MAX_CAMERAS = 256  # each has its own state and local window, which `max_keyframes` does not count


@dataclass(eq=False)
class DescribedFrame:
    """A frame on its way in. Each step fills in its part, unless an earlier one gave a reason."""

    frame: Frame
    timed: Stopwatch = field(default_factory=Stopwatch)
    reason: Reason | None = None
    view: View | None = None  # None for a frame of features
    size: tuple[int, int] = field(init=False)
    session: int = field(init=False)
    index: int = field(init=False)
    distance: float = field(init=False)
    time: int = field(init=False)  # see `Timeline.time`
    features: Features = field(init=False)
    sensors: Sensors = field(default_factory=Sensors)
    jpeg: bytes | None = None
    static_mask: np.ndarray | None = None
    patches: np.ndarray | None = None
    place: np.ndarray | None = None


@dataclass(eq=False)
class _Camera:
    """One camera's state. It outlasts a jump of the clock."""

    session: int | None = None
    selector: KeyframeSelector[np.ndarray] = field(default_factory=KeyframeSelector)
    feature_selector: KeyframeSelector[Features] = field(default_factory=KeyframeSelector)
    static_mask: StaticMask = field(default_factory=StaticMask)
    extent: tuple[int, int] = (1, 1)  # of its features so far, which stands in for an unknown image size


class FrontEnd:
    def __init__(self, config: Config, place_model: PlaceModel | None, session: int = 0) -> None:
        self.config = config
        self.timeline = Timeline(session)
        self._extractor = Extractor(config)
        self._place_model = place_model
        self._cameras: dict[str, _Camera] = {}
        self._rigs = Rigs(config)

    def take(self, frame: Frame) -> DescribedFrame:
        return self._describe(self._select(self._decode(frame)))

    def take_all(self, frames: Iterable[Frame]) -> Iterator[DescribedFrame]:
        with ThreadPoolExecutor(_workers()) as pool:
            selected = map(self._select, map_ahead(pool, self._decode, map(_detached, frames)))
            yield from map_ahead(pool, self._describe, selected)

    def take_anyway(self, described: DescribedFrame) -> DescribedFrame:
        """Make a keyframe of a frame whose view had changed too little."""
        described.reason = None
        return self._describe(described)

    def _decode(self, frame: Frame) -> DescribedFrame:
        described = DescribedFrame(frame)
        if frame.keyframe is False:
            described.reason = Reason(Stage.SELECTION, "triggers at this stamp", 0, 1)
            return described
        with described.timed("decoding"):
            try:
                if frame.features is not None:
                    given = frame.features() if callable(frame.features) else frame.features
                    described.features = given.checked()
                elif frame.image is not None:
                    described.view = self._extractor.view(frame.image)
                else:
                    raise FrameError("the frame has neither an image nor features")
            except FrameError as error:
                described.reason = Reason(Stage.INPUT, str(error))
        return described

    def _select(self, described: DescribedFrame) -> DescribedFrame:
        frame, config = described.frame, self.config
        if frame.odometry_lost:  # even if this frame goes no further
            self._rigs.lose_odometry(frame)
        if frame.camera not in self._cameras and len(self._cameras) >= _MAX_CAMERAS:
            what = f"over {_MAX_CAMERAS} different frame_ids; each camera must keep its own"
            described.reason = Reason(Stage.INPUT, what)
        if described.reason:
            self.timeline.skip(frame.camera)
            return described
        described.session, described.index, described.reason = self.timeline.place(
            frame.camera, frame.stamp_ns
        )
        if described.reason:
            return described
        described.time = self.timeline.time(frame.camera)
        if frame.camera not in self._cameras:
            self._cameras[frame.camera] = _Camera()
        camera = self._cameras[frame.camera]
        first, camera.session = camera.session != described.session, described.session
        with described.timed("selection"):
            stepped, change = self._advance(described, camera)
            described.sensors = self._rigs.sensors(frame, described.size)
            described.frame = self._rigs.with_right_calibration(frame)
        if not (stepped or first or config.all_frames or frame.keyframe):
            described.reason = Reason(
                Stage.SELECTION, "change of view", change, config.keyframe_change, "keyframe_change"
            )
        return described

    def _advance(self, described: DescribedFrame, camera: _Camera) -> tuple[bool, float]:
        """Measure its size and distance. Return whether it completes a step, and its change of view."""
        view, step = described.view, self.config.keyframe_change
        if view is not None:
            if stepped := camera.selector.advance(outline(view.thumbnail), view_change, step):
                camera.static_mask.learn(view.thumbnail)
            described.size, described.distance = view.size, camera.selector.distance
            described.static_mask = camera.static_mask.mask
            return stepped, camera.selector.change
        width, height = np.maximum(camera.extent, described.features.pixels.max(axis=0) + 1)
        camera.extent = int(width), int(height)
        calibration = self._rigs.calibration(described.frame)
        described.size = calibration.size if calibration and calibration.size else camera.extent
        described.features = self._extractor.unmasked(described.features, described.size)
        stepped = camera.feature_selector.advance(
            described.features, partial(feature_change, size=described.size), step
        )
        described.distance = camera.feature_selector.distance
        return stepped, camera.feature_selector.change

    def _describe(self, described: DescribedFrame) -> DescribedFrame:
        if described.reason:
            return described
        if described.view is not None:
            self._describe_image(described, described.view)
        if calibration := described.sensors.calibration:
            with described.timed("depth"):
                try:
                    described.features, noise = with_points(
                        described.features, described.frame, calibration, described.size, described.view
                    )
                    described.sensors = replace(described.sensors, depth_noise=noise)
                except FrameError as error:  # a bad auxiliary input costs the scale, not the keyframe
                    described.features = replace(described.features, points=None)
                    described.sensors = replace(described.sensors, fault=str(error))
        return described

    def _describe_image(self, described: DescribedFrame, view: View) -> None:
        with described.timed("orb"):
            described.features = self._extractor.extract(view, described.static_mask).features
        with described.timed("appearance"):
            described.jpeg = encode_thumbnail(view.thumbnail)
            if self._place_model:
                described.patches = self._place_model.patches(view.thumbnail, described.static_mask)
                described.place = self._place_model.vector(described.patches)


def take_all_with_current(
    current: Callable[[], FrontEnd], frames: Iterable[Frame]
) -> Iterator[DescribedFrame]:
    """When a reset replaces the front end, the new one takes the frames that the old one had read ahead."""

    def while_current(front_end: FrontEnd, source: Iterator[Frame]) -> Iterator[Frame]:
        with suppress(StopIteration):
            while current() is front_end:
                yield next(source)

    source = iter(frames)
    while True:
        front_end, again = current(), []
        try:
            for described in front_end.take_all(while_current(front_end, source)):
                if current() is front_end:
                    yield described
                else:
                    again.append(described.frame)
        except Exception:  # an input that breaks off loses none of the frames that it gave before
            yield from take_all_with_current(current, again)
            raise
        if current() is front_end:
            return
        source = chain(again, source)


def _workers() -> int:
    """One core is the caller's."""
    return max(1, min((os.cpu_count() or 1) - 1, _MAX_WORKERS))


def _detached(frame: Frame) -> Frame:
    if not isinstance(frame, Frame):
        raise InputError(f"each of the frames must be a Frame, not {type(frame).__name__}")
    return frame.detached()
