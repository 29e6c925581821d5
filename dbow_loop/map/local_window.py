"""The last few steps of each camera, where its keyframes are not active: never added, or retired at once.

The judge takes its normalisers and negative samples from them, so they are kept for a while.
"""

from dbow_loop.keyframe import Keyframe, KeyframeEntry

_LENGTH = 12.0  # steps
_SPACING = 0.25  # steps; bounds the local window of a camera that stands still


class LocalWindow:
    def __init__(self) -> None:
        self.keyframes: dict[int, Keyframe] = {}
        self._heads: dict[int, KeyframeEntry] = {}  # by camera

    def reaches(self, entry: KeyframeEntry) -> bool:
        head = self._heads.get(entry.info.camera)
        return head is not None and abs(head.steps_from(entry)) <= _LENGTH

    def advance(self, head: KeyframeEntry) -> list[int]:
        """Move a camera on to `head`, and return the ids that its local window no longer needs."""
        self._heads[head.info.camera] = head
        spent, last = [], None
        for key in sorted(self.keyframes):
            entry = self.keyframes[key].entry
            if entry.info.camera != head.info.camera or key == head.info.id:
                continue
            if self.reaches(entry) and (last is None or entry.steps_from(last) >= _SPACING):
                last = entry
            else:
                spent.append(key)
        return spent
