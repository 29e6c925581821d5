"""The last few steps of each camera, where its keyframes are not active: never added, or retired at once.

The judge takes its yardsticks and decoys from them, so they stay on their routes for a while.
"""

from dbow_loop.database.keyframe import Keyframe
from dbow_loop.database.route import Stop

_LENGTH = 12.0  # steps
_SPACING = 0.25  # steps; bounds the trail of a camera that stands still


class Trail:
    def __init__(self) -> None:
        self.keyframes: dict[int, Keyframe] = {}
        self._heads: dict[int, Stop] = {}  # by camera

    def reaches(self, stop: Stop) -> bool:
        head = self._heads.get(stop.info.camera)
        return head is not None and abs(head.steps_from(stop)) <= _LENGTH

    def advance(self, head: Stop) -> list[int]:
        """Move a camera on to `head`, and return the ids that its trail no longer needs."""
        self._heads[head.info.camera] = head
        spent, last = [], None
        for key in sorted(self.keyframes):
            stop = self.keyframes[key].stop
            if stop.info.camera != head.info.camera or key == head.info.id:
                continue
            if self.reaches(stop) and (last is None or stop.steps_from(last) >= _SPACING):
                last = stop
            else:
                spent.append(key)
        return spent
