"""Sessions and the order of frames, from their header stamps alone."""

from collections import Counter
from dataclasses import dataclass

from dbow_loop.result import Reason, Stage

SECOND = 1_000_000_000
_FAR_BACK = 3 * SECOND  # no frame is this late by transport alone
_PATIENCE = 5  # late frames in a row that show a restarted or a stopped clock


@dataclass
class _Clock:
    session: int
    newest: int
    before_newest: int
    last_late: int = 0
    rising: int = 0  # late frames in a row, each stamped after the one before
    repeats: int = 0


class Timeline:
    """Gives each frame its session and its position in it."""

    def __init__(self, session: int = 0) -> None:
        self.session = session
        self._clocks: dict[str, _Clock] = {}
        self._frames: Counter[int] = Counter()

    def place(self, camera: str, stamp: int) -> tuple[int, int, Reason | None]:
        """Return the frame's session, its index, and why it is out of order, if it is."""
        clock, fault = self._clocks.get(camera), None
        if clock is None:
            clock = self._clocks[camera] = _Clock(self.session, stamp, stamp)
        else:
            fault = self._advance(clock, camera, stamp)
        return clock.session, self._count(clock.session), fault

    def skip(self, camera: str) -> None:
        """Count a frame that is unusable, and whose stamp is therefore not trusted."""
        self._count(self._clocks[camera].session if camera in self._clocks else self.session)

    def _count(self, session: int) -> int:
        self._frames[session] += 1
        return self._frames[session] - 1

    def _advance(self, clock: _Clock, camera: str, stamp: int) -> Reason | None:
        if stamp > clock.newest:
            self._clocks[camera] = _Clock(clock.session, stamp, clock.newest)
            return None
        far_back = stamp < clock.newest - _FAR_BACK
        if far_back and clock.before_newest < stamp < clock.before_newest + _FAR_BACK:
            # Time goes on from where it was: the last frame alone was stamped in the future.
            self._clocks[camera] = _Clock(clock.session, stamp, clock.before_newest)
            return None
        clock.rising = clock.rising + 1 if clock.rising and stamp > clock.last_late else 1
        clock.repeats = clock.repeats + 1 if stamp == clock.newest else 0
        clock.last_late = stamp
        if far_back or clock.rising >= _PATIENCE:
            # The cameras of a looped bag jump one after the other, and all into the same session.
            self.session += clock.session == self.session
            clock.session = self.session
            self._clocks[camera] = _Clock(self.session, stamp, stamp)
            return None
        stage = Stage.STALLED if clock.repeats >= _PATIENCE else Stage.LATE
        return Reason(
            stage, f"seconds since the last frame of camera {camera!r}", (stamp - clock.newest) / SECOND, 1e-9
        )
