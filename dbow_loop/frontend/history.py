"""One camera's state: what is fixed to it, and how far it has come."""

from collections import deque
from dataclasses import replace

import numpy as np

from dbow_loop.config import Config
from dbow_loop.features.orb import SCALE
from dbow_loop.frontend.background import Background
from dbow_loop.frontend.timeline import TravelClock
from dbow_loop.geometry.matching import match_keyframes
from dbow_loop.geometry.patch_matching import agreement, probes
from dbow_loop.geometry.two_view import grid_cells, locally_consistent
from dbow_loop.keyframe import Keyframe
from dbow_loop.vocabulary.vocabulary import Vocabulary

_GRID = 24
_STILL = 0.003  # of an image of area 1: under two pixels of 640×480
_MEMORY = 8  # steps
_FIXED = 0.3  # share of those steps in which a cell had a feature that stayed put
_MIN_OVERLAP = 12  # matches
_MIN_AGREEMENT = 1.6  # over that with an older view


class CameraHistory:
    def __init__(self, vocabulary: Vocabulary) -> None:
        self.moved = 1.0  # steps between the last two keyframes
        self.cut = False  # whether the last keyframe had nothing in common with the one before
        self.vocabulary = vocabulary
        self._background = Background()
        self._stillness = np.zeros((_GRID, _GRID))
        self._steps = 1
        self._clock = TravelClock()
        self._anchor: Keyframe | None = None  # the keyframe of the last whole step, with all its features
        self._window: deque[np.ndarray] = deque(maxlen=_MEMORY)  # the patches of the last whole steps
        self._last: Keyframe | None = None

    def advance(self, seen: Keyframe, config: Config) -> Keyframe:
        """Take in a keyframe whose clock is plain time. Return it with its travel clock, less background."""
        anchor, last = self._anchor, self._last
        cells = tuple(grid_cells(seen.features.pixels, seen.info.size, _GRID))
        stepped = anchor is None or int(seen.distance) > int(anchor.distance)
        patches = None if seen.patches is None else self._background.remove(seen.patches)
        if anchor is not None and last is not None:
            self.moved = min(1.0, seen.distance - last.distance)
            self.cut = stepped and not (self._overlaps(seen, anchor, cells, config) or self._agrees(patches))
        clock = self._clock.advance(seen.clock, stepped, self.cut, config.min_age)
        moving = self._stillness[cells] < _FIXED
        if stepped:
            self._anchor = replace(seen, clock=clock)
            if seen.patches is not None and patches is not None:
                self._window.append(patches)
                self._background.learn(seen.patches)
        self._last = replace(seen.only(moving, self.vocabulary), clock=clock, patches=patches)
        return self._last

    def _agrees(self, patches: np.ndarray | None) -> bool:
        """Whether the view looks clearly more like the last step's than like an older one."""
        if patches is None or not self._window:
            return False
        last, older = (agreement(probes(patches), self._window[end]).whole for end in (-1, 0))
        return last > _MIN_AGREEMENT * older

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
