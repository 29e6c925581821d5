"""What a run found, and what stopped the other frames."""

from collections import Counter
from collections.abc import Sized

from dbow_loop.errors import InputError
from dbow_loop.graph.trajectory import Trajectory
from dbow_loop.result import PoseKind, Result, Stage

_UNUSABLE = (Stage.INPUT, Stage.LATE, Stage.STALLED)
_NAMED_FRAMES = 10


class Summary:
    """Counts results in constant memory."""

    def __init__(self) -> None:
        self.frames = 0
        self.keyframes = 0
        self.loops = 0
        self._late = 0
        self._retracted = 0
        self._graph: list[str] = []
        self._sessions: set[int] = set()
        self._stages = Counter[Stage]()
        self._parameters: dict[Stage, set[str]] = {stage: set() for stage in Stage}
        self._unusable: list[str] = []
        self._poses = Counter[tuple[PoseKind, str]]()
        self._faults = Counter[str]()

    def add(self, name: str, result: Result) -> None:
        self.frames += 1
        self.loops += len(result.loops)
        self._late += sum(loop.query != result.keyframe for loop in result.loops)
        self._retracted += len(result.retracted)
        self._poses.update((loop.pose.kind, loop.pose.why) for loop in result.loops)
        if result.keyframe:
            self.keyframes += 1
            self._sessions.add(result.keyframe.session)
        if result.sensor_fault:
            self._faults[result.sensor_fault] += 1
        if reason := result.reason:
            self._stages[reason.stage] += 1
            if reason.parameter:
                self._parameters[reason.stage].add(reason.parameter)
            if reason.stage in _UNUSABLE and len(self._unusable) < _NAMED_FRAMES:
                self._unusable.append(f"{name}: {reason}")

    def conclude(self, retracted: Sized, trajectory: Trajectory) -> None:
        """Note what the pose graph made of the whole run."""
        self._retracted += len(retracted)
        self._graph = [f"Keyframes with a pose in trajectory.tum: {len(trajectory.poses)}"]
        if count := trajectory.unjoined:
            self._graph.append(f"No loops tie {count} of them to the map, so they keep a frame of their own.")

    def check_usable(self) -> None:
        """Raise InputError where "no loops" would be a false verdict on the input."""
        if self._stages[Stage.STALLED] and self.keyframes <= 1:
            raise InputError("the frames' stamps never advance; give their rate with --rate")
        if not self.keyframes:
            first = f"; the first is {self._unusable[0]}" if self._unusable else ""
            raise InputError(f"none of the {self.frames} frames is usable{first}")

    def __str__(self) -> str:
        lines = [f"Frames: {self.frames}   keyframes: {self.keyframes}   loops: {self.loops}"]
        if self._late:
            lines.append(f"{self._late} of the loops were reported by a later keyframe than their own.")
        if self._retracted:
            lines.append(f"The pose graph contradicts {self._retracted} loops; they are in retracted.csv.")
        lines += self._graph
        if len(self._sessions) > 1:
            lines.append(f"Time jumped back, so there are {len(self._sessions)} sessions.")
        lines += [
            f"In {count} keyframes, {fault}." for fault, count in self._faults.most_common(_NAMED_FRAMES)
        ]
        if self._poses:
            lines.append("Poses of the loops:")
        for (kind, why), count in self._poses.most_common():
            lines.append(f"  {kind.name.lower():<12}{count:>7}  {why}".rstrip())
        if self._stages:
            lines.append("Frames without a loop, by the stage that stopped them:")
        for stage in filter(self._stages.get, Stage):
            parameters = ", ".join(sorted(self._parameters[stage]))
            lines.append(f"  {stage.value:<12}{self._stages[stage]:>7}  {parameters}".rstrip())
        if unusable := sum(self._stages[stage] for stage in _UNUSABLE):
            lines += ["Unusable frames:", *(f"  {line}" for line in self._unusable)]
            if unusable > _NAMED_FRAMES:
                lines.append(f"  and {unusable - _NAMED_FRAMES} more")
        return "\n".join(lines)
