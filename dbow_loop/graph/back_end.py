"""The detector's side of the back end: it feeds the graph or the localiser, and has a pose for each frame.

The graph may answer late. A pose is therefore its last answer, carried on by the odometry since.
"""

from collections import OrderedDict, deque
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, field, replace
from typing import NamedTuple

import numpy as np

from dbow_loop.frontend.front_end import DescribedFrame
from dbow_loop.frontend.timeline import SECOND
from dbow_loop.graph.localizer import DRIFT, Fix, Localizer
from dbow_loop.graph.odometry import PUSHED, DeadReckoning, Estimate, Reading, Step, flatten
from dbow_loop.graph.pose_graph import MOST_DRAWN, Constraint, Solution, View, thinned
from dbow_loop.graph.process import GraphProcess
from dbow_loop.graph.service import Answer, InlineGraph
from dbow_loop.graph.stored import constraint
from dbow_loop.graph.trajectory import Trajectory
from dbow_loop.keyframe import Keyframe
from dbow_loop.map.keyframe_map import KeyframeMap
from dbow_loop.map.recorder import Recorder
from dbow_loop.map.store import pose_rows
from dbow_loop.result import KeyframeInfo, Loop, PoseKind, Result, Stage
from dbow_loop.sensors import IN_DOUBT, Sensors
from dbow_loop.support import rigid

_RECENT_KEYFRAMES, _RECENT_LOOPS = 500, 1000  # a rig's keyframes are those of all its cameras
_RETRY = SECOND // 2  # between the extra keyframes of a lost robot that stands still
_MOST_EXTRA = 2  # keyframes in a row that are taken only for a second opinion
_UNTRUSTED = 10 * SECOND  # how far after the last frame an unusable one may be stamped


class Located(NamedTuple):
    """A body at one frame."""

    stamp_ns: int
    odometry: np.ndarray  # level, if `planar`
    estimate: Estimate | None


class Optimized(NamedTuple):
    poses: dict[int, np.ndarray]  # the body in the map frame, by keyframe id
    retracted: tuple[Loop, ...]


@dataclass(eq=False)
class _Rig:
    """One odometry in one session."""

    session: int
    reckoning: DeadReckoning  # over all its keyframes
    mapped: DeadReckoning  # over those that the graph has
    reading: Reading  # of its last frame
    estimate: Estimate | None = None  # at its last keyframe
    unanswered: deque[tuple[int, Step]] = field(default_factory=deque)  # from the graph's last answer on
    recent: OrderedDict[int, Sensors] = field(default_factory=OrderedDict)  # for late loops
    late: list[Loop] = field(default_factory=list)  # until its next keyframe with odometry
    localizer: Localizer | None = None
    stamps: OrderedDict[int, int] = field(default_factory=OrderedDict)  # while localising, by keyframe
    path: dict[int, np.ndarray] = field(default_factory=dict)  # likewise
    breaks: int = 0  # that the sensor check has added, which sees keyframes only
    unfixed: int = 0  # keyframes in a row without a loop into the map, while localising
    unconfirmed: int = 0  # keyframes in a row with loops, which have not tied it to the map yet


class BackEnd:
    """With `on_answer`, the graph runs in another process and calls it, on any thread, when `poll` is due."""

    def __init__(
        self, recorder: Recorder, keyframes: KeyframeMap, on_answer: Callable[[], None] | None
    ) -> None:
        self.notes: list[str] = []
        self.trajectory: Trajectory | None = None  # set one to have every frame recorded
        self.view: View | None = None  # see `ask_for_view`
        self._recorder, self._store, self._keyframes = recorder, recorder.store, keyframes
        self._on_answer, self._planar = on_answer, recorder.config.planar
        self._is_on = recorder.config.optimize
        self._graph: InlineGraph | GraphProcess | None = None
        self._solution: Solution | None = None  # None while it is out of date
        self._drift, self._owes_view = 1.0, False
        self._rigs: dict[str, _Rig] = {}
        self._reported = OrderedDict[tuple[int, int], Loop]()
        self._retracted: list[Loop] = []

    # Each frame

    def wants_keyframe(self, described: DescribedFrame) -> bool:
        """Whether a frame that shows nothing new should be judged anyway, to find where the robot is."""
        reason, rig = described.reason, self._rigs.get(described.sensors.rig)
        if not (
            rig and reason and reason.stage is Stage.SELECTION and described.sensors.odometry is not None
        ):
            return False
        if rig.localizer is None:
            return self._is_on and 0 < rig.unconfirmed <= _MOST_EXTRA and rig.estimate is None
        # A robot that was put down elsewhere may have seen too little in its first keyframe there.
        is_unsure = not (rig.estimate and rig.estimate.is_localized) or 0 < rig.unfixed <= _MOST_EXTRA
        waited = described.frame.stamp_ns - (rig.reckoning.last or rig.reading).stamp_ns
        return rig.localizer.is_undecided or (
            is_unsure and waited >= _RETRY and len(self._map_poses().keys) > 0
        )

    def complete(self, described: DescribedFrame, result: Result, keyframe: Keyframe | None = None) -> Result:
        """Take in a frame, and give its result the pose and the loops that are now retracted."""
        for rig in self._rigs.values() if self._is_on else ():
            rig.late += (loop for loop in result.loops if loop.query.id in rig.recent)
        if not self._is_on or (described.frame.odometry is None and not self._retracted):
            return result
        pose = None
        with described.timed("graph"):
            name = described.frame.rig or described.frame.camera
            if self._read(name, described, keyframe):
                if keyframe:
                    self._add(name, keyframe.info, keyframe.sensors, result.loops)
                if self.trajectory and self._is_on:
                    rig = self._rigs[name]
                    self.trajectory.add(
                        name, rig.session, rig.reading, keyframe.info.id if keyframe else None
                    )
                located = self.locate(name)
                if located and located.estimate and located.estimate.is_localized:
                    pose = located.estimate.pose
        return replace(result, pose=pose, retracted=self.take_retracted())

    def locate(self, name: str) -> Located | None:
        """Where a rig was at its last frame. None if it has sent no odometry, or there is no back end."""
        if not (self._is_on and (rig := self._rigs.get(name))):
            return None
        estimate, reading = rig.estimate, rig.reading
        if estimate and reading is not rig.reckoning.last:
            estimate = estimate.moved(rig.reckoning.step_to(reading), DRIFT if rig.localizer else self._drift)
        return Located(reading.stamp_ns, rig.reckoning.level(reading.pose), estimate)

    def take_retracted(self) -> tuple[Loop, ...]:
        loops, self._retracted = tuple(self._retracted), []
        return loops

    # The whole graph

    def poll(self, wait: bool = False) -> None:
        """Take in the graph's answers."""
        for answer in self._graph.answers(wait) if self._graph else ():
            self._take(answer)

    def prepare(self) -> None:
        """Do now what the first frame would have to wait for."""
        if self._is_on and not self._recorder.adding:
            self._map_poses()

    def optimize(self) -> Optimized:
        """Solve the whole graph, as if no more loops will come, and store the poses."""
        if not self._is_on:
            return Optimized({}, ())
        keys, poses, frames = solution = self._map_poses()
        if self.trajectory:
            self.trajectory.place(solution)
        placed = frames == 0
        return Optimized(dict(zip(keys[placed].tolist(), poses[placed], strict=True)), self.take_retracted())

    def ask_for_view(self, name: str) -> bool:
        """Renew `view` for a rig: at once while localising, or by a later `poll`. False means not now."""
        if self._owes_view:
            return False
        rig = self._rigs.get(name) if self._is_on else None
        if rig and rig.localizer:
            _, poses, frames = self._map_poses()
            keys = sorted(rig.path.keys() & rig.stamps.keys())
            path = np.reshape([rig.path[key] for key in keys], (-1, 4, 4))
            stamps = np.array([rig.stamps[key] for key in keys], np.int64)
            self.view = View(stamps, path, thinned(poses[frames == 0, :3, 3]), np.zeros((0, 2, 3)))
        elif rig and rig.mapped.last:
            self._owes_view = True
            self._send("view", rig.session, name)
        return True

    def store_poses(self) -> None:
        """Bring the poses in the map up to date, if this detector has changed the graph."""
        if self._graph and self._store.file.writable:
            self._map_poses()

    def erase(self, keys: Iterable[int]) -> None:
        for key in keys if self._graph and self._store.file.writable else ():
            self._solution = None
            self._send("erase", key)

    def end_session(self) -> None:
        self._rigs.clear()
        self.view = None

    def close(self) -> None:
        try:
            if self._store.file.path:
                self.store_poses()
        finally:
            self._stop()

    def _read(self, name: str, described: DescribedFrame, keyframe: Keyframe | None) -> bool:
        """Note the frame's odometry, and return whether it has any to go by."""
        frame, sensors = described.frame, described.sensors
        rig = self._rigs.get(name)
        if sensors.odometry is not None:
            reading = Reading.of(
                frame.stamp_ns, (keyframe or described).sensors, frame.camera, described.distance
            )
            if rig is None or rig.session < described.session:
                reckonings = DeadReckoning(self._planar), DeadReckoning(self._planar)
                rig = self._rigs[name] = _Rig(described.session, *reckonings, reading)
            if rig.session != described.session:  # another camera of the rig has seen time jump
                return False
            if keyframe:
                rig.breaks = keyframe.sensors.mileage.jumps - sensors.mileage.jumps
            rig.reading = reading._replace(mileage=sensors.mileage.broken(rig.breaks))
            return True
        # The front end passes over a frame that is unusable or has no trigger, and trusts nothing of it.
        pose = None if frame.odometry is None else rigid.checked(frame.odometry)
        if (
            pose is None
            or not described.reason
            or described.reason.stage not in (Stage.INPUT, Stage.SELECTION)
        ):
            return False
        if rig is None:
            if self.trajectory:
                self.trajectory.add(name, None, Reading(frame.stamp_ns, pose, None), None)
            return False
        if not 0 < frame.stamp_ns - rig.reading.stamp_ns < _UNTRUSTED:
            return False
        rig.reading = rig.reading._replace(stamp_ns=frame.stamp_ns, pose=pose, mileage=None)
        return True

    def _add(self, name: str, info: KeyframeInfo, sensors: Sensors, loops: Sequence[Loop]) -> None:
        rig = self._rigs[name]
        _remember(rig.recent, info.id, sensors, _RECENT_KEYFRAMES)
        own = (loop for loop in loops if loop.query.id == info.id)
        usable, rig.late = list(self._constraints(rig, [*own, *rig.late])), []
        is_first = rig.reckoning.last is None
        step = rig.reckoning.advance(rig.reading)
        if not self._recorder.adding:
            if sensors.fault == IN_DOUBT:  # as when the robot is pushed, and then no loop is metric
                step = step._replace(gap=step.gap + PUSHED)
            self._localize(rig, info, step, usable)
            return
        if is_first and self._graph is None and not self._store.has_odometry(info.id):
            rig.estimate = Estimate(step.motion, np.zeros((6, 6)))  # the map frame is its odometry's
        elif rig.estimate:
            rig.estimate = rig.estimate.moved(step, self._drift)
        rig.localizer, self._solution = None, None
        rig.unconfirmed = rig.unconfirmed + 1 if usable else 0
        rig.unanswered.append((info.id, step))
        self._start(info.id)
        constraints = [each for each, _, _ in usable]
        self._send(
            "add", info.id, info.session, name, info.stamp_ns, rig.mapped.advance(rig.reading), constraints
        )

    def _localize(
        self, rig: _Rig, info: KeyframeInfo, step: Step, usable: list[tuple[Constraint, Loop, Sensors]]
    ) -> None:
        keys, poses, frames = self._map_poses()
        rig.localizer = rig.localizer or Localizer(rig.estimate)
        fixes = []
        for each, loop, match in usable:
            row = np.searchsorted(keys, each.match)
            if row < len(keys) and keys[row] == each.match and frames[row] == 0:
                pose = flatten(poses[row]) if self._planar else poses[row]
                fixes.append(Fix(each, pose, (loop.match.session, match.rig), match.mileage.metres))
        revised, retracted = rig.localizer.advance(info.id, step, fixes)
        rig.estimate, rig.unfixed = rig.localizer.estimate, 0 if fixes else rig.unfixed + 1
        self._retracted += [self._reported.pop(pair) for pair in retracted if pair in self._reported]
        _remember(rig.stamps, info.id, info.stamp_ns, MOST_DRAWN)
        rig.path |= revised
        if len(rig.path) > 2 * MOST_DRAWN:
            rig.path = {key: pose for key, pose in rig.path.items() if key in rig.stamps}
        if self.trajectory:
            self.trajectory.poses |= revised

    def _constraints(self, rig: _Rig, loops: Sequence[Loop]) -> Iterable[tuple[Constraint, Loop, Sensors]]:
        for loop in loops:
            if loop.pose.kind is not PoseKind.METRIC or loop.query.id not in rig.recent:
                continue
            if not self._store.holds(loop.match.id):
                continue
            query, match = rig.recent[loop.query.id], self._store.sensors(loop.match.id)
            if each := constraint(loop, self._recorder.config.pose_frame, query, match, self._planar):
                _remember(self._reported, each[:2], loop, _RECENT_LOOPS)
                yield each, loop, match
            elif query.mounting is None:
                self._note("loops cannot correct the odometry, because the camera's mounting is unknown")

    def _map_poses(self) -> Solution:
        """As they are stored, if no keyframe has come since. A map that is only read is solved in memory."""
        if self._solution is None and self._graph is None and (stored := self._store.poses()):
            self._solution = Solution(*stored)
        if self._solution is None:
            self._start(self._store.next_id())
            self._send("optimize")
            self.poll(wait=True)
            if self._solution is None:  # it has failed
                self._solution = Solution(np.zeros(0, int), np.zeros((0, 4, 4)), np.zeros(0, int))
            else:
                self._recorder.commit(pose_rows(*self._solution))
        return self._solution

    def _start(self, end: int) -> None:
        if self._graph is None and self._is_on:
            self._graph = GraphProcess(self._on_answer) if self._on_answer else InlineGraph(self._store)
            self._send("start", str(self._store.file.path or ""), self._planar, end)

    def _send(self, request: str, *arguments: object) -> None:
        if self._graph:
            self._graph.send(request, *arguments)
            self.poll()

    def _take(self, answer: Answer) -> None:
        if "fault" in answer:
            self._note(answer["fault"])
            self._is_on = False
            self._stop()
        self._drift = answer.get("drift", self._drift)
        for name, key, values in answer.get("estimates", ()):
            rig = self._rigs.get(name)
            if rig and not rig.localizer and rig.unanswered and rig.unanswered[0][0] <= key:
                rig.unanswered = deque(entry for entry in rig.unanswered if entry[0] >= key)
                rig.estimate = values and Estimate(*values)
                for _, step in list(rig.unanswered)[1:]:
                    rig.estimate = rig.estimate and rig.estimate.moved(step, self._drift)
        pairs = [(query, match) for query, match in answer.get("retracted", ())]
        if pairs and self._store.file.writable:
            loops = (self._reported.pop(pair, None) or self._store.loop(*pair) for pair in pairs)
            self._retracted += filter(None, loops)
            self._keyframes.retract(pairs)
        if "solution" in answer:
            self._solution = Solution(*answer["solution"])
        if "view" in answer:
            self._owes_view, (session, view) = False, answer["view"]
            if any(rig.session == session for rig in self._rigs.values()):
                self.view = View(*view)

    def _stop(self) -> None:
        if self._graph:
            self._graph.close()
        self._graph = None

    def _note(self, text: str) -> None:
        if text not in self.notes:
            self.notes.append(text)


def _remember(recent: OrderedDict, key: object, value: object, most: int) -> None:
    recent[key] = value
    if len(recent) > most:
        recent.popitem(last=False)
