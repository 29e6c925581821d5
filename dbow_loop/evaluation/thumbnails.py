"""The pictures and place vectors behind a report: from the detector that just ran, or else from the input."""

from abc import ABC, abstractmethod
from collections.abc import Collection, Mapping
from contextlib import suppress

import numpy as np

from dbow_loop.config import Config
from dbow_loop.detector import LoopDetector
from dbow_loop.errors import FrameError, InputError
from dbow_loop.evaluation.gallery import spaced
from dbow_loop.evaluation.run import Run
from dbow_loop.features.extractor import Extractor
from dbow_loop.features.place_model import PlaceModel
from dbow_loop.replay import Recording
from dbow_loop.result import KeyframeInfo

_SAMPLE = 600  # keyframes of an earlier run, which have to be decoded and described again


class Thumbnails(ABC):
    def __init__(self) -> None:
        self.sizes: dict[int, tuple[int, int]] = {}  # of the original images, by frame
        self.vectors: dict[int, np.ndarray] = {}  # of keyframes, in order

    @abstractmethod
    def thumbnail(self, frame: int) -> np.ndarray | None: ...


class DetectorAlbum(Thumbnails):
    def __init__(self, detector: LoopDetector, keyframes: Mapping[int, KeyframeInfo]) -> None:
        super().__init__()
        self.sizes = {frame: info.size for frame, info in keyframes.items()}
        self._detector, self._keyframes = detector, keyframes
        held = dict(zip(*detector.place_vectors(), strict=True))
        self.vectors = {frame: held[info] for frame, info in keyframes.items() if len(held.get(info, ()))}

    def thumbnail(self, frame: int) -> np.ndarray | None:
        with suppress(KeyError, InputError):  # not a keyframe, or not kept
            return self._detector.thumbnail(self._keyframes[frame])
        return None


class RecordingAlbum(Thumbnails):
    def __init__(self, recording: Recording, run: Run, shown: Collection[int]) -> None:
        super().__init__()
        self._thumbnails: dict[int, np.ndarray] = {}
        sample = set(spaced(np.flatnonzero(run.is_keyframe), _SAMPLE))
        extractor, model = Extractor(Config()), PlaceModel.load()
        for position, frame in enumerate(recording):
            if frame.image is not None and (position in sample or position in shown):
                with suppress(FrameError):
                    view = extractor.view(frame.image)
                    self._thumbnails[position], self.sizes[position] = view.thumbnail, view.size
                    if position in sample:
                        self.vectors[position] = model.vector(model.patches(view.thumbnail))

    def thumbnail(self, frame: int) -> np.ndarray | None:
        return self._thumbnails.get(frame)
