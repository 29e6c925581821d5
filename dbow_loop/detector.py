"""The loop detector: frames in, verdicts out."""

from collections.abc import Iterable, Iterator
from dataclasses import replace
from pathlib import Path

import cv2
import numpy as np

from dbow_loop.config import PARAMETERS, Config
from dbow_loop.database.keyframe import Keyframe
from dbow_loop.database.keyframe_map import KeyframeMap
from dbow_loop.errors import ConfigError, InputError
from dbow_loop.features.place_model import PlaceModel
from dbow_loop.frame import Frame
from dbow_loop.intake import Arrival, Intake
from dbow_loop.result import KeyframeInfo, Result
from dbow_loop.sequence import Sequence
from dbow_loop.timeline import SECOND
from dbow_loop.verification.candidates import by_appearance, by_words
from dbow_loop.verification.judge import Judge
from dbow_loop.vocabulary.vocabulary import Vocabulary


class LoopDetector:
    """Finds the places that a camera has seen before. For one thread at a time."""

    def __init__(self, config: Config | None = None) -> None:
        config = config or Config()
        self._vocabulary = (
            Vocabulary.load(Path(config.vocabulary).expanduser())
            if config.vocabulary
            else Vocabulary.default()
        )
        self._place_model = None
        if config.appearance:
            self._place_model = (
                PlaceModel.load(Path(config.place_model).expanduser())
                if config.place_model
                else PlaceModel.load()
            )
        self._start(config, session=0)

    def process(self, frame: Frame | np.ndarray, stamp_ns: int | None = None) -> Result:
        """Judge a Frame, or an image with its stamp in nanoseconds."""
        if not isinstance(frame, Frame):
            frame = Frame(frame, stamp_ns)  # type: ignore[arg-type]  # Frame says what is wrong with None
        return self._conclude(self._intake.take(frame))

    def process_all(self, frames: Iterable[Frame]) -> Iterator[Result]:
        """`process` each frame in turn, while threads decode and describe the next few."""
        return map(self._conclude, self._intake.take_all(frames))

    def _conclude(self, arrival: Arrival) -> Result:
        frame, timed, keyframes, config = arrival.frame, arrival.timed, self._keyframes, self.config
        if arrival.reason:
            return Result(frame.stamp_ns, frame.camera, reason=arrival.reason, seconds=timed.seconds)
        with timed("words"):
            sequence = self._sequence(frame.camera, arrival.session)
            query = sequence.advance(self._as_seen(arrival), config)
        with timed("retrieval"):
            recent = keyframes.recent(query, round(config.min_age * SECOND))
            words = by_words(query, keyframes, recent, config)
            places = [] if arrival.place is None else by_appearance(arrival.place, keyframes, recent, config)
        with timed("verification"):
            verdict = Judge(query, keyframes, recent, config).decide(
                words, places, sequence.tracks, sequence.moved
            )
            sequence.tracks = verdict.tracks
        with timed("storing"):
            keyframes.add(query, arrival.place, arrival.jpeg)
        return Result(frame.stamp_ns, frame.camera, query.info, *verdict[:3], timed.seconds)

    def _as_seen(self, arrival: Arrival) -> Keyframe:
        frame, keyframes = arrival.frame, self._keyframes
        camera = keyframes.camera_number(frame.camera)
        info = KeyframeInfo(
            keyframes.next_id,
            arrival.session,
            camera,
            frame.camera,
            frame.stamp_ns,
            arrival.index,
            arrival.view.size,
        )
        bow = self._vocabulary.transform(arrival.features.descriptors)
        return Keyframe(info, arrival.travel, 0, arrival.features, bow, arrival.patches)

    def _sequence(self, camera: str, session: int) -> Sequence:
        if camera not in self._sequences or self._sequences[camera][0] != session:
            self._sequences[camera] = session, Sequence(self._vocabulary)
        return self._sequences[camera][1]

    @property
    def config(self) -> Config:
        return self._intake.config

    @config.setter
    def config(self, config: Config) -> None:
        for name, parameter in PARAMETERS.items():
            if not parameter.live and getattr(config, name) != getattr(self.config, name):
                raise ConfigError(f"parameter {name} cannot change while the detector runs")
        self._intake.config = config

    @property
    def session(self) -> int:
        return self._intake.timeline.session

    def __len__(self) -> int:
        return len(self._keyframes)

    def thumbnail(self, keyframe: KeyframeInfo) -> np.ndarray:
        """The keyframe's image, 256×256 and grey."""
        if keyframe.id not in self._keyframes.stops or self._keyframes.stops[keyframe.id].info != keyframe:
            raise InputError(f"keyframe {keyframe.id} of session {keyframe.session} is not in the map")
        return self._keyframes.thumbnail(keyframe.id)

    def warm_up(self) -> None:
        """Compile or load every kernel now, so that no frame waits for one."""
        state = self._intake, self._keyframes, self._sequences
        self._start(replace(Config(), all_frames=True), session=0)
        noise = np.random.default_rng(0).integers(0, 256, (2, 60, 80), np.uint8)
        for stamp, pattern in ((0, 0), (1, 1), (0, 0)):
            self.process(cv2.resize(noise[pattern], (320, 240)), stamp * 60 * SECOND)
        self.close()
        self._intake, self._keyframes, self._sequences = state

    def reset(self) -> None:
        """Forget every keyframe and start a new session."""
        self.close()
        self._start(self.config, self.session + 1)

    def close(self) -> None:
        self._keyframes.close()

    def __enter__(self) -> "LoopDetector":
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()

    def _start(self, config: Config, session: int) -> None:
        self._intake = Intake(config, self._place_model, session)
        dimensions = len(self._place_model.encoder.pca) if self._place_model else 0
        self._keyframes = KeyframeMap(config, self._vocabulary, dimensions)
        self._sequences: dict[str, tuple[int, Sequence]] = {}  # by camera, with its session
