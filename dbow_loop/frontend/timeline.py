"""Sessions, the order of frames and the age of keyframes, from stamps that are sometimes wrong."""

from collections import Counter, deque
from dataclasses import dataclass, field

from dbow_loop.result import Reason, Stage

SECOND = 1_000_000_000
_TRANSPORT = SECOND  # frames overtake each other by less
_CORRECTION = 10 * SECOND  # a clock that is set back by less is waited for
_REPLAY = 3 * SECOND  # how near to its first stamp a looped recording starts again
_LONG_AGO = 86400 * SECOND
_LASTING = 3  # late frames in a row, each stamped after the one before, that are more than a glitch
_STALLED = 5  # repeats of one stamp
_MEMORY = 8  # stamps that may yet turn out to have come from the future
_STEPS_TO_AGE = 8  # however long the camera stands, it must go this far before a keyframe is old


@dataclass
class _Stamps:
    """One camera's, within a session."""

    session: int
    first: int
    accepted: deque[int]  # the last few, rising
    offset: int = 0  # by how much its clock has been set back in all
    future: deque[int] = field(default_factory=lambda: deque(maxlen=_MEMORY))  # accepted in error
    late_from: int = 0  # the first stamp of the present run of late frames
    late_position: int = 0  # that frame's position in the whole input
    last_late: int = 0
    rising: int = 0  # the length of that run
    repeats: int = 0

    def accept(self, stamp: int) -> None:
        if self.rising >= _LASTING and stamp - self.last_late < self.accepted[-1] - self.late_from:
            self.offset += self.accepted[-1] - self.late_from  # it was set back, and has caught up
        while self.accepted and self.accepted[-1] > stamp:
            self.future.append(self.accepted.pop())
        self.accepted.append(stamp)
        self.rising = self.repeats = 0

    def continued_by(self, stamp: int) -> bool:
        """Whether time goes on: from the last stamp, or from where it was before a few from the future."""
        if stamp in self.future:  # session, camera and stamp identify a keyframe
            return False
        before = [each for each in self.accepted if each < stamp]
        if len(before) == len(self.accepted):
            return True
        return bool(before) and self.accepted[len(before)] - stamp > max(_TRANSPORT, stamp - before[-1])

    def restarted_by(self, stamp: int) -> bool:
        """Whether this late stamp shows that time has begun anew."""
        back = self.accepted[-1] - self.late_from
        if stamp == self.first != 0 and back > _REPLAY:  # zero is what a frame without a stamp has
            return True
        replayed = self.late_from - self.first < min(_REPLAY, back / 10)
        return self.rising >= _LASTING and (back > _CORRECTION or replayed)


class Timeline:
    """Gives each frame its session and its position in it."""

    def __init__(self, session: int = 0) -> None:
        self.session = session
        self._cameras: dict[str, _Stamps] = {}
        self._frames: Counter[int] = Counter()
        self._position = 0

    def place(self, camera: str, stamp: int) -> tuple[int, int, Reason | None]:
        """Return the frame's session, its index, and why it is out of order, if it is."""
        stamps, fault = self._cameras.get(camera), None
        if stamps is None:
            self._cameras[camera] = _Stamps(self.session, stamp, deque([stamp], _MEMORY))
        elif stamps.continued_by(stamp):
            stamps.accept(stamp)
        else:
            fault = self._late(stamps, camera, stamp)
        session = self._cameras[camera].session
        return session, self._count(session), fault

    def time(self, camera: str) -> int:
        """The camera's last accepted stamp, as it would be if its clock had never been set back."""
        stamps = self._cameras[camera]
        return stamps.accepted[-1] + stamps.offset

    def skip(self, camera: str) -> None:
        """Count a frame that is unusable, and whose stamp is therefore not trusted."""
        self._count(self._cameras[camera].session if camera in self._cameras else self.session)

    def _count(self, session: int) -> int:
        self._position += 1
        self._frames[session] += 1
        return self._frames[session] - 1

    def _late(self, stamps: _Stamps, camera: str, stamp: int) -> Reason | None:
        newest = stamps.accepted[-1]
        if not stamps.rising or not 0 < stamp - stamps.last_late < max(_REPLAY, newest - stamp):
            stamps.rising, stamps.late_from, stamps.late_position = 0, stamp, self._position
        stamps.rising, stamps.last_late = stamps.rising + 1, stamp
        stamps.repeats = stamps.repeats + 1 if stamp == newest else 0
        if not stamps.restarted_by(stamp):
            stage = Stage.STALLED if stamps.repeats >= _STALLED else Stage.LATE
            what = f"seconds since the last frame of camera {camera!r}"
            return Reason(stage, what, (stamp - newest) / SECOND, 1e-9)
        restarted = _Stamps(stamps.session, stamps.late_from, deque([stamp], _MEMORY))
        # What a looped recording shows next was seen long ago. After any other jump, no time has passed.
        restarted.offset = stamps.offset + newest - stamps.late_from
        restarted.offset += _LONG_AGO * (abs(stamps.late_from - stamps.first) < _REPLAY)
        if len(stamps.accepted) > 1:  # else it was the only other stamp that was wrong
            if stamps.session == self.session:  # a looped bag's other cameras follow into the same session
                self.session += 1
                self._frames[self.session] = self._position - stamps.late_position
            restarted.session = self.session
        self._cameras[camera] = restarted
        return None


class TravelClock:
    """The time that one camera has spent moving, by which its keyframes age. It runs on across sessions.

    While each view overlaps the one before, no jump of the stamps can age a keyframe by more than a step.
    """

    def __init__(self) -> None:
        self._last: deque[tuple[int, int, int]] = deque(maxlen=_MEMORY)  # time, clock, clock at its step

    def advance(self, time: int, stepped: bool, cut: bool, min_age: float) -> int:
        """The clock of a keyframe, which may complete a step, and may share nothing with the last step."""
        while len(self._last) > 1 and self._last[-1][0] > time:
            self._last.pop()  # it came from the future
        before, clock, step = self._last[-1] if self._last else (time, 0, 0)
        elapsed, longest = max(0, time - before), max(1, round(min_age * SECOND / _STEPS_TO_AGE))
        clock += elapsed if cut else max(0, min(elapsed, step + longest - clock))
        self._last.append((time, clock, clock if stepped else step))
        return clock
