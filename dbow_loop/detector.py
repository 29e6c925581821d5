"""The loop detector: frames in, loops out."""

from collections.abc import Callable, Iterable, Iterator
from contextlib import ExitStack, closing
from copy import copy
from dataclasses import replace

import numpy as np

from dbow_loop.config import PARAMETERS, Config
from dbow_loop.errors import ConfigError, InputError, MapError
from dbow_loop.frame import Frame
from dbow_loop.frontend.front_end import DescribedFrame, FrontEnd, take_all_with_current
from dbow_loop.frontend.history import CameraHistory
from dbow_loop.frontend.sensor_check import SensorCheck
from dbow_loop.frontend.timeline import SECOND
from dbow_loop.frontend.warm_up import WARM_UP, warm_up_frames
from dbow_loop.graph.back_end import BackEnd, Optimized
from dbow_loop.images import encode_png
from dbow_loop.keyframe import Keyframe
from dbow_loop.map.keyframe_map import KeyframeMap
from dbow_loop.map.models import Models
from dbow_loop.map.recorder import Recorder
from dbow_loop.map.store import Pictures
from dbow_loop.result import KeyframeInfo, Result
from dbow_loop.retrieval.candidates import by_appearance, by_words
from dbow_loop.support.stopwatch import Stopwatch
from dbow_loop.verification.judge import Judge, Verdict, nothing_to_judge
from dbow_loop.verification.search import compare_candidates


class LoopDetector:
    """Finds the places that a camera has seen before. For one thread at a time."""

    def __init__(self, config: Config | None = None, *, on_graph: Callable[[], None] | None = None) -> None:
        """With `on_graph`, the pose graph runs in a process of its own; see `BackEnd`."""
        config = Config() if config is None else config
        if not isinstance(config, Config):
            raise ConfigError(f"a detector takes a Config, not {type(config).__name__}")
        if config.keep_images and not config.map:
            raise ConfigError("parameter keep_images needs a map file to keep them in")
        self._models, self._on_graph = Models.load(config), on_graph
        self._open(config)

    # The algorithm

    def process(self, frame: Frame | np.ndarray, stamp_ns: int | None = None) -> Result:
        """Judge a Frame, or an image with its stamp in nanoseconds."""
        if not isinstance(frame, Frame):
            frame = Frame(frame, stamp_ns)  # type: ignore[arg-type]  # Frame says what is wrong with None
        elif stamp_ns is not None:
            raise InputError("a Frame has its own stamp")
        return self.conclude(self._front_end.take(frame))

    def process_all(self, frames: Iterable[Frame]) -> Iterator[Result]:
        """`process` each frame in turn, while threads decode and describe the next few."""
        return map(self.conclude, self.describe_all(frames))

    def describe_all(self, frames: Iterable[Frame]) -> Iterator[DescribedFrame]:
        """The first half, which needs no map: decode, select keyframes, extract ORB and dense patches."""
        return take_all_with_current(lambda: self._front_end, frames)

    def conclude(self, described: DescribedFrame) -> Result:
        """The second half. When it returns, the keyframe and its loops are committed, unless localising."""
        frame, timed = described.frame, described.timed
        if self.back_end.wants_keyframe(described):  # a lost robot cannot wait until it moves
            described = self._front_end.take_anyway(described)
        if described.reason:  # no keyframe
            result = Result(frame.stamp_ns, frame.camera, reason=described.reason, seconds=timed.seconds)
            return self.back_end.complete(described, result)
        history, judge = self._camera(frame.camera, described.session)
        with timed("words"):
            seen = self._with_words(described)
            query = history.advance(seen, self.config)  # less what moves with the camera
        with timed("pose"):
            query = self._sensor_check.checked(query)
        verdict = self.find_loops(query, described.place, history, judge, self._keyframes, self.config, timed)
        with timed("storing"):
            self._keyframes.add(query, described.place, self._pictures(described), verdict.loops)
        loops, candidates, reason = verdict.loops, verdict.candidates, verdict.reason
        result = Result(frame.stamp_ns, frame.camera, query.info, loops, candidates, reason, timed.seconds)
        result = replace(result, sensor_fault=query.sensors.named_fault)
        return self.back_end.complete(described, result, query)  # the pose, and what the graph refutes

    def optimize(self) -> Optimized:
        """Solve the pose graph as if no more loops will come, and store the poses. `close` does so too."""
        return self.back_end.optimize()

    @staticmethod
    def find_loops(
        query: Keyframe,
        place: np.ndarray | None,
        history: CameraHistory,
        judge: Judge,
        keyframes: KeyframeMap,
        config: Config,
        timed: Stopwatch,
    ) -> Verdict:
        """The loops of `query`, whose Fisher vector is `place`. Merging maps calls this too."""
        with timed("retrieval"):
            recent = keyframes.recent(query, round(config.min_age * SECOND))
            by_word = by_words(query, keyframes, recent, config)
            by_view = [] if place is None else by_appearance(place, keyframes, recent, config)
            rankings = [row for row in by_word if row[1] >= config.min_similarity], by_view
        with timed("verification"):
            predictions = judge.predictions(history.moved)  # where the loop hypotheses lead
            candidates = compare_candidates(query, predictions, rankings, recent, keyframes, config)
            judge.weigh(query, candidates, history, config)  # the filter over time, forwards and back
        with timed("pose"):
            best_word_score = by_word[0][1] if by_word else 0.0
            no_candidate = nothing_to_judge(query, len(recent) < len(keyframes), best_word_score, config)
            return judge.verdict(no_candidate, config)  # with poses, unless the odometry rules them out

    # Parameters, the map and sessions

    @property
    def config(self) -> Config:
        return self._front_end.config

    @config.setter
    def config(self, config: Config) -> None:
        for name, parameter in PARAMETERS.items():
            if not parameter.live and getattr(config, name) != getattr(self.config, name):
                raise ConfigError(f"parameter {name} cannot change while the detector runs")
        if config.localization:
            self.back_end.store_poses()
        self._front_end.config = config
        self._recorder.reconfigure(config, self.session)

    @property
    def session(self) -> int:
        return self._front_end.timeline.session

    @property
    def fault(self) -> str | None:
        """Why the map cannot be written. While it is set, the detector only localises."""
        return self._recorder.fault

    @property
    def notes(self) -> list[str]:
        """What was recomputed when the map was opened, and what could not be; why there are no poses."""
        return self._recorder.notes + self.back_end.notes

    def __len__(self) -> int:
        """The number of active keyframes."""
        return len(self._keyframes.words)

    def __bool__(self) -> bool:
        return True

    def thumbnail(self, keyframe: KeyframeInfo) -> np.ndarray:
        """The image of a stored keyframe or of the latest query, 256×256 and grey; or an InputError."""
        return self._keyframes.thumbnail(keyframe)

    def place_vectors(self) -> tuple[list[KeyframeInfo], np.ndarray]:
        """The active keyframes that have a place vector, and a row of int8 for each."""
        keys, vectors = self._keyframes.places.vectors()
        return [self._keyframes.entries[key].info for key in keys], vectors

    def erase(self, camera: str, stamp_ns: int) -> bool:
        """Remove a keyframe of the current session, and its loops. Return whether there was one."""
        erased = self._keyframes.erase(self.session, camera, Frame(None, stamp_ns).stamp_ns)
        self.back_end.erase(erased)
        return bool(erased)

    def reset(self) -> None:
        """Start a new session. A temporary map is forgotten; a file keeps all, as over a restart."""
        if self._recorder.store.file.path:
            self._keyframes.forget_windows()
            self.back_end.end_session()
            self._begin(FrontEnd(self.config, self._models.place_model), self.session + 1)
        else:
            self.close()
            self._open(self.config, self.session + 1)

    def warm_up(self) -> None:
        """Compile or load every kernel now, so that no frame waits for one."""
        with copy(self)._open(WARM_UP) as warm_up_detector:
            for frame in warm_up_frames():
                warm_up_detector.process(frame)
        self.back_end.prepare()

    def close(self) -> None:
        self._closed = True
        with closing(self._recorder):
            self.back_end.close()

    def __enter__(self) -> "LoopDetector":
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()

    def _open(self, config: Config, first_session: int = 0) -> "LoopDetector":
        front_end = FrontEnd(
            config, self._models.place_model
        )  # first, so that a wrong parameter creates no file
        with ExitStack() as on_failure:
            self._recorder = Recorder(config, self._models)
            on_failure.callback(self._recorder.store.close)
            self._keyframes = KeyframeMap(config, self._models, self._recorder)
            self.back_end = BackEnd(self._recorder, self._keyframes, self._on_graph)
            self._begin(front_end, max(first_session, self._recorder.store.next_session()))
            on_failure.pop_all()
        self._closed = False
        return self

    def _begin(self, front_end: FrontEnd, session: int) -> None:
        self._front_end, front_end.timeline.session = front_end, session
        self._cameras: dict[str, tuple[int, CameraHistory, Judge]] = {}  # by camera, with its session
        self._sensor_check = SensorCheck()
        self._recorder.begin_session(session)

    def _with_words(self, described: DescribedFrame) -> Keyframe:
        frame, key = described.frame, self._keyframes.next_id
        camera = self._keyframes.camera_number(frame.camera)
        info = KeyframeInfo(
            key, described.session, camera, frame.camera, frame.stamp_ns, described.index, described.size
        )
        bow = self._models.vocabulary.transform(described.features.descriptors)
        return Keyframe(
            info,
            described.distance,
            described.time,
            described.features,
            bow,
            described.patches,
            described.sensors,
            described.jpeg,
        )

    def _camera(self, camera: str, session: int) -> tuple[CameraHistory, Judge]:
        if self._closed:
            raise MapError("the detector is closed")
        if camera not in self._cameras or self._cameras[camera][0] != session:
            # A jump of the clock starts a session, but it is the same camera on the same path.
            known = self._cameras.get(camera)
            history = known[1] if known else CameraHistory(self._models.vocabulary)
            self._cameras[camera] = session, history, Judge(self._keyframes)
        return self._cameras[camera][1:]

    def _pictures(self, described: DescribedFrame) -> Pictures:
        image = described.frame.image
        if image is None or not (self.config.keep_images and self._recorder.adding):
            return Pictures(described.jpeg)
        return Pictures(described.jpeg, encode_png(image))
