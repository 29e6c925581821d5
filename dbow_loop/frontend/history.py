"""One camera's recent past: what moves with it, and whether its view has run on without a cut."""

from collections import deque
from dataclasses import replace

from dbow_loop.config import Config
from dbow_loop.frontend.background import Background
from dbow_loop.frontend.recurrence import Recurrence
from dbow_loop.frontend.timeline import TravelClock
from dbow_loop.geometry.matching import match_keyframes
from dbow_loop.geometry.patch_matching import agreement, probes
from dbow_loop.geometry.two_view import locally_consistent
from dbow_loop.keyframe import Keyframe
from dbow_loop.vocabulary.vocabulary import Vocabulary

OLDER = 8  # steps back to a view that shows how much this kind of scene agrees by chance
_MIN_OVERLAP = 12  # matches
_MIN_AGREEMENT = 0.45  # logarithm, over that with an older view


class CameraHistory:
    def __init__(self, vocabulary: Vocabulary) -> None:
        self.moved = 1.0  # steps between the last two keyframes
        self.cut = False  # whether the last keyframe had nothing in common with the one before
        self.still = 0  # features of the last keyframe that were fixed to the camera
        self.lasting = 0.0  # share of its view that has outlasted the scene and could not be taken out
        self._vocabulary = vocabulary
        self._background, self._recurrence, self._clock = Background(), Recurrence(), TravelClock()
        self._steps: deque[Keyframe] = deque(maxlen=OLDER)  # the keyframes of the last whole steps
        self._distance = 0.0

    def advance(self, seen: Keyframe, config: Config) -> Keyframe:
        """Take in a keyframe whose clock is plain time. Return it with its travel clock, less background."""
        features, visible, self.still, self.lasting = self._recurrence.passing(seen)
        patches = None if seen.patches is None else self._background.remove(seen.patches)
        if patches is not None:
            patches *= visible
        query = replace(seen.only(features, self._vocabulary), patches=patches)
        stepped = not self._steps or int(seen.distance) > int(self._steps[-1].distance)
        if self._steps:
            self.moved = min(1.0, seen.distance - self._distance)
            self.cut = stepped and is_cut(query, self._steps[-1], self._steps[0], config)
        query = replace(query, clock=self._clock.advance(seen.clock, stepped, self.cut, config.min_age))
        self._distance = seen.distance
        if stepped:
            self._steps.append(query)
            self._recurrence.learn(replace(seen, patches=None))
            if seen.patches is not None:
                self._background.learn(seen.patches)
        return query


def is_cut(keyframe: Keyframe, last: Keyframe, older: Keyframe, config: Config) -> bool:
    """Whether it shares no features with the last step, and looks no more like it than like an older one."""
    if len(locally_consistent(keyframe, last, match_keyframes(keyframe, last, config))) >= _MIN_OVERLAP:
        return False
    if keyframe.patches is None or last.patches is None or older.patches is None:
        return True
    own = probes(keyframe.patches)
    return agreement(own, last.patches) <= agreement(own, older.patches) + _MIN_AGREEMENT
