"""One camera's state within a session: what is fixed to it, how far it has come, and its tracks."""

from dataclasses import replace

import numpy as np

from dbow_loop.config import Config
from dbow_loop.database.keyframe import Keyframe
from dbow_loop.features.background import Background
from dbow_loop.features.orb import SCALE
from dbow_loop.timeline import SECOND
from dbow_loop.verification.consistency import Track
from dbow_loop.verification.evidence import match_keyframes
from dbow_loop.verification.geometry import grid_cells, locally_consistent
from dbow_loop.vocabulary.vocabulary import Vocabulary

_CUT = 0.5
_GRID = 24
_STILL = 0.003  # of an image of area 1: under two pixels of 640×480
_MEMORY = 8  # steps
_FIXED = 0.3  # share of those steps in which a cell had a feature that stayed put
_MIN_OVERLAP = 12  # matches
_STEPS_TO_AGE = 8  # however long the camera stands, it must go this far before a keyframe is old


class Sequence:
    def __init__(self, vocabulary: Vocabulary) -> None:
        self.tracks: list[Track] = []
        self.moved = 1.0  # steps between the last two keyframes
        self._vocabulary = vocabulary
        self._background = Background()
        self._stillness = np.zeros((_GRID, _GRID))
        self._steps = 1
        self._anchor: Keyframe | None = None  # the keyframe of the last whole step, with all its features
        self._last: Keyframe | None = None

    def advance(self, seen: Keyframe, config: Config) -> Keyframe:
        """Take in a keyframe as extracted, and return it with its clock and without its background."""
        anchor, last = self._anchor, self._last
        cells = tuple(grid_cells(seen.features.pixels, seen.info.size, _GRID))
        stepped = anchor is None or int(seen.travel) > int(anchor.travel)
        clock = 0
        if anchor is not None and last is not None:
            elapsed = seen.info.stamp_ns - last.info.stamp_ns
            self.moved = min(1.0, seen.travel - last.travel)
            if stepped and not self._overlaps(seen, anchor, cells, config):
                clock = last.clock + elapsed
                self.tracks = [replace(t, run=t.run * _CUT, features=t.features * _CUT) for t in self.tracks]
            else:
                longest = round(config.min_age * SECOND / _STEPS_TO_AGE)
                clock = min(last.clock + elapsed, anchor.clock + longest)
                clock = max(clock, last.clock)
        moving = self._stillness[cells] < _FIXED
        patches = None if seen.patches is None else self._background.remove(seen.patches)
        if stepped:
            self._anchor = replace(seen, clock=clock)
            if seen.patches is not None:
                self._background.learn(seen.patches)
        bow = seen.bow if moving.all() else self._vocabulary.from_words(seen.bow.feature_words[moving])
        self._last = Keyframe(seen.info, seen.travel, clock, seen.features[moving], bow, patches)
        return self._last

    def _overlaps(
        self, seen: Keyframe, anchor: Keyframe, cells: tuple[np.ndarray, ...], config: Config
    ) -> bool:
        """Learn which features stayed put over this step, and say whether enough others were seen again."""
        pairs = match_keyframes(seen, anchor, config)
        shifts = np.abs(seen.points[pairs[:, 0]] - anchor.points[pairs[:, 1]]).max(axis=1)
        still = shifts < _STILL * SCALE ** (seen.features.octaves[pairs[:, 0]] / 2)
        hits = np.zeros_like(self._stillness)
        hits[tuple(axis[pairs[still, 0]] for axis in cells)] = 1
        self._steps += 1
        self._stillness += (hits - self._stillness) / min(self._steps, _MEMORY)
        return len(locally_consistent(seen, anchor, pairs[~still])) >= _MIN_OVERLAP
