"""The robot's pose in a finished map: a Kalman filter for each place where the loops say that it is."""

from collections import deque
from collections.abc import Iterable
from dataclasses import dataclass, field
from itertools import dropwhile, pairwise
from typing import NamedTuple

import numpy as np

from dbow_loop.graph.consensus import NEAR
from dbow_loop.graph.cycles import logarithm, tolerance
from dbow_loop.graph.odometry import Estimate, Step
from dbow_loop.graph.pose_graph import Constraint
from dbow_loop.support import rigid

DRIFT = 3.0  # times the nominal, as a deviation
_AGREEMENT, _CONTRADICTION = 4.0, 12.0  # deviations between two estimates
_TO_CONFIRM, _TO_OVERRULE = 2, 3  # keyframes that place the robot, and that move it against its odometry
_MEMORY = 50  # keyframes that a rival lives without a fix, and by which a loop may be late
_MOST_RIVALS = 8
_ADRIFT = 1.0  # radians that the heading may have drifted, when the robot counts as lost
_MAP_DRIFT = 0.05  # share of the way between two keyframes by which the map may misplace them


class Fix(NamedTuple):
    """A loop into the map."""

    loop: Constraint
    match_pose: np.ndarray  # in the map frame
    chain: object  # of the match, and
    metres: float  # its mileage


@dataclass(eq=False)
class _Hypothesis:
    estimate: Estimate  # at the last keyframe
    first: int  # the id of its first keyframe with a fix
    fixes: deque[Fix] = field(default_factory=lambda: deque(maxlen=_MEMORY))
    trail: deque[tuple[int, np.ndarray]] = field(default_factory=lambda: deque(maxlen=2 * _MEMORY))
    silence: int = 0  # keyframes since its last fix

    @property
    def last(self) -> int:
        return max((fix.loop.query for fix in self.fixes), default=self.first)

    def keyframes_after(self, key: int) -> int:
        return len({fix.loop.query for fix in self.fixes if fix.loop.query > key})


class Localizer:
    """Follows one rig. `start` is its estimate so far, if it has one."""

    def __init__(self, start: Estimate | None = None) -> None:
        self._track = None if start is None else _Hypothesis(start, -1)
        self._rivals: list[_Hypothesis] = []
        self._steps = deque[tuple[int, Step]](maxlen=_MEMORY)

    @property
    def estimate(self) -> Estimate | None:
        """At the last keyframe."""
        if self._track is None:
            return None
        estimate = self._track.estimate
        if (rival := self._challenger()) and self._lead(rival) >= _TO_CONFIRM:
            error = rigid.between(estimate.pose, rival.estimate.pose)
            return estimate._replace(covariance=estimate.covariance + np.outer(error, error), gap=np.inf)
        return estimate._replace(gap=np.inf) if estimate.drift[1] > _ADRIFT else estimate

    @property
    def is_undecided(self) -> bool:
        """Whether the last keyframe spoke for a new place, which one more could confirm."""
        return any(not rival.silence and self._lead(rival) for rival in self._rivals)

    def advance(
        self, key: int, step: Step, fixes: Iterable[Fix]
    ) -> tuple[dict[int, np.ndarray], list[tuple[int, int]]]:
        """Take a keyframe and the fixes that came with it, best first; some may be of earlier keyframes.

        Return the poses of keyframes that are new or revised, and query and match of the retracted loops.
        """
        self._steps.append((key, step))
        for hypothesis in self._hypotheses():
            hypothesis.estimate = hypothesis.estimate.moved(step, DRIFT)
            hypothesis.silence += 1
        before, first = self._track, self._track and self._track.first
        for fix in sorted(fixes, key=lambda fix: fix.loop.query):
            self._take(fix)
        for hypothesis in self._hypotheses():
            hypothesis.trail.append((key, hypothesis.estimate.pose))
        self._decide()
        trail = list(self._track.trail) if self._track else []
        refuted = list(filter(self._is_refuted, self._rivals))
        alive = (rival for rival in self._rivals if rival.silence < _MEMORY and rival not in refuted)
        self._rivals = sorted(alive, key=lambda rival: rival.silence)[:_MOST_RIVALS]
        retracted = [fix.loop[:2] for rival in refuted for fix in rival.fixes]
        is_same = self._track is before and first == (before and before.first)
        return dict(trail[-1:] if is_same else trail), retracted

    def _hypotheses(self) -> list[_Hypothesis]:
        return [self._track, *self._rivals] if self._track else self._rivals

    def _take(self, fix: Fix) -> None:
        loop = fix.loop
        steps = list(dropwhile(lambda entry: entry[0] != loop.query, self._steps))
        if not steps:
            return
        # The tolerance stands in for the map's own local error, too.
        seen = Estimate(fix.match_pose @ loop.transform, tolerance(loop.transform, loop.covariance) / 3**2)
        trail = []
        for (key, _), (_, step) in pairwise(steps):
            trail.append((key, seen.pose))
            seen = seen.moved(step, DRIFT)
        for hypothesis in self._hypotheses():
            is_far = (rigid.lengths(rigid.between(hypothesis.estimate.pose, seen.pose)) > NEAR).any()
            needs_two = hypothesis is self._track and (is_far or not hypothesis.estimate.is_localized)
            if not needs_two and _apart(hypothesis.estimate, seen) <= _AGREEMENT:
                hypothesis.estimate = _fused(hypothesis.estimate, seen)
                break
        else:
            hypothesis = _Hypothesis(seen, loop.query)
            self._rivals.append(hypothesis)
        # A late fix may show that the robot was there earlier.
        known = hypothesis.trail[0][0] if hypothesis.trail else np.inf
        hypothesis.trail.extendleft(entry for entry in reversed(trail) if entry[0] < known)
        hypothesis.first = min(hypothesis.first, loop.query)
        hypothesis.fixes.append(fix)
        hypothesis.silence = 0

    def _lead(self, rival: _Hypothesis) -> int:
        """Its keyframes since the track's last."""
        return rival.keyframes_after(self._track.last if self._track else -1)

    def _challenger(self) -> _Hypothesis | None:
        return max(self._rivals, key=self._lead, default=None)

    def _decide(self) -> None:
        rival, track = self._challenger(), self._track
        if rival is None or self._lead(rival) < _TO_CONFIRM:
            return
        if track and _contradicts(track.estimate, rival.estimate):
            if track.estimate.is_localized and self._lead(rival) < _TO_OVERRULE:
                return
            self._rivals.append(track)  # it returns if the rival was a look-alike
        elif track:
            rival.first = min(rival.first, track.first)
        self._rivals.remove(rival)
        self._track = rival

    def _is_refuted(self, rival: _Hypothesis) -> bool:
        """Whether the track was confirmed before and after its fixes, and lies far from them."""
        track = self._track
        if not (
            track and track.fixes and rival.fixes and track.first < rival.first <= rival.last < track.last
        ):
            return False
        ours, theirs = track.fixes[-1], rival.fixes[-1]
        way = abs(ours.metres - theirs.metres) if ours.chain == theirs.chain else ours.metres + theirs.metres
        metres = np.linalg.norm((track.estimate.pose - rival.estimate.pose)[:3, 3])
        return bool(metres > _MAP_DRIFT * way) and _contradicts(track.estimate, rival.estimate)


def _apart(one: Estimate, other: Estimate) -> float:
    """In deviations."""
    error = logarithm(rigid.inverse(one.pose) @ other.pose)
    return float(np.sqrt(error @ np.linalg.solve(one.covariance + other.covariance, error)))


def _contradicts(one: Estimate, other: Estimate) -> bool:
    return _apart(one, other) > _CONTRADICTION


def _fused(prior: Estimate, seen: Estimate) -> Estimate:
    gain = np.linalg.solve(prior.covariance + seen.covariance, prior.covariance).T
    pose = prior.pose @ rigid.from_motion(gain @ rigid.between(prior.pose, seen.pose))
    covariance = (np.eye(6) - gain) @ prior.covariance
    drift, gap = np.minimum(prior.drift, seen.drift), min(prior.gap, seen.gap)  # a late fix may be the worse
    return Estimate(pose, (covariance + covariance.T) / 2, drift, gap)
