"""The keyframes that were used last, within a budget of bytes."""

from collections import OrderedDict

from dbow_loop.keyframe import Keyframe

_BUDGET = 100_000_000
_PER_KEYFRAME = 5000  # its objects and sensors
_PER_FEATURE = 120  # its keypoint, descriptor, point and landmark, and its share of the bag of words


class KeyframeCache:
    def __init__(self, budget: int = _BUDGET) -> None:
        self._room = budget
        self._keyframes: OrderedDict[int, Keyframe] = OrderedDict()

    def get(self, key: int) -> Keyframe | None:
        if key in self._keyframes:
            self._keyframes.move_to_end(key)
        return self._keyframes.get(key)

    def add(self, keyframe: Keyframe) -> None:
        self._keyframes[keyframe.info.id] = keyframe
        self._room -= _bytes(keyframe)
        while self._room < 0:
            self.discard(next(iter(self._keyframes)))

    def discard(self, key: int) -> None:
        if key in self._keyframes:
            self._room += _bytes(self._keyframes.pop(key))


def _bytes(keyframe: Keyframe) -> int:
    patches = 0 if keyframe.patches is None else keyframe.patches.nbytes
    return _PER_KEYFRAME + _PER_FEATURE * len(keyframe.features) + patches + len(keyframe.jpeg or b"")
