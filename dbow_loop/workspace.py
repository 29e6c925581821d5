"""What a detector works in: its parameters, its models, the open map and each camera's state."""

from contextlib import ExitStack
from typing import TypeVar

import cv2
import numpy as np

from dbow_loop.config import PARAMETERS, Config
from dbow_loop.database.keyframe import Keyframe
from dbow_loop.database.keyframe_map import KeyframeMap
from dbow_loop.database.models import Models
from dbow_loop.database.recorder import Recorder
from dbow_loop.database.store import Pictures
from dbow_loop.errors import ConfigError, MapError
from dbow_loop.frame import Frame
from dbow_loop.intake import Arrival, Intake
from dbow_loop.result import KeyframeInfo
from dbow_loop.sequence import Sequence

Own = TypeVar("Own", bound="Workspace")


class Workspace:
    def __init__(self, config: Config | None = None) -> None:
        config = Config() if config is None else config
        if not isinstance(config, Config):
            raise ConfigError(f"a detector takes a Config, not {type(config).__name__}")
        if config.keep_images and not config.map:
            raise ConfigError("parameter keep_images needs a map file to keep them in")
        self._models = Models.load(config)
        self._open(config)

    @property
    def config(self) -> Config:
        return self._intake.config

    @config.setter
    def config(self, config: Config) -> None:
        for name, parameter in PARAMETERS.items():
            if not parameter.live and getattr(config, name) != getattr(self.config, name):
                raise ConfigError(f"parameter {name} cannot change while the detector runs")
        self._intake.config = config
        self._recorder.reconfigure(config, self.session)

    @property
    def session(self) -> int:
        return self._intake.timeline.session

    @property
    def fault(self) -> str | None:
        """Why the map cannot be written. While it is set, the detector only localises."""
        return self._recorder.fault

    @property
    def notes(self) -> list[str]:
        """What was recomputed when the map was opened, and what could not be."""
        return self._recorder.notes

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
        return [self._keyframes.stops[key].info for key in keys], vectors

    def erase(self, camera: str, stamp_ns: int) -> bool:
        """Remove a keyframe of the current session, and its loops. Return whether there was one."""
        return self._keyframes.erase(self.session, camera, Frame(None, stamp_ns).stamp_ns)

    def reset(self) -> None:
        """Start a new session. A temporary map is forgotten; a file keeps all, as over a restart."""
        if self._recorder.store.file.path:
            self._keyframes.forget_trails()
            self._begin(Intake(self.config, self._models.place_model), self.session + 1)
        else:
            self.close()
            self._open(self.config, self.session + 1)

    def close(self) -> None:
        self._closed = True
        self._recorder.close()

    def __enter__(self: Own) -> Own:
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()

    def _open(self: Own, config: Config, first_session: int = 0) -> Own:
        intake = Intake(config, self._models.place_model)  # first, so that a wrong parameter creates no file
        with ExitStack() as on_failure:
            self._recorder = Recorder(config, self._models)
            on_failure.callback(self._recorder.store.close)
            self._keyframes = KeyframeMap(config, self._models, self._recorder)
            self._begin(intake, max(first_session, self._recorder.store.next_number("sessions")))
            on_failure.pop_all()
        self._closed = False
        return self

    def _begin(self, intake: Intake, session: int) -> None:
        self._intake, intake.timeline.session = intake, session
        self._sequences: dict[str, tuple[int, Sequence]] = {}  # by camera, with its session
        self._recorder.begin_session(session)

    def _as_seen(self, arrival: Arrival) -> Keyframe:
        frame, key = arrival.frame, self._keyframes.next_id
        camera = self._keyframes.camera_number(frame.camera)
        info = KeyframeInfo(
            key, arrival.session, camera, frame.camera, frame.stamp_ns, arrival.index, arrival.size
        )
        bow = self._models.vocabulary.transform(arrival.features.descriptors)
        return Keyframe(info, arrival.travel, 0, arrival.features, bow, arrival.patches, arrival.sensors)

    def _sequence(self, camera: str, session: int) -> Sequence:
        if self._closed:
            raise MapError("the detector is closed")
        if camera not in self._sequences or self._sequences[camera][0] != session:
            self._sequences[camera] = session, Sequence(self._models.vocabulary)
        return self._sequences[camera][1]

    def _pictures(self, arrival: Arrival) -> Pictures:
        image = arrival.frame.image
        if image is None or not (self.config.keep_images and self._recorder.adding):
            return Pictures(arrival.jpeg)
        return Pictures(
            arrival.jpeg, cv2.imencode(".png", image() if callable(image) else image)[1].tobytes()
        )
