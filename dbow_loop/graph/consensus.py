"""Which loops the optimiser gets, and which are retracted.

Neighbouring loops that agree through the odometry form a run. A run is judged by the drift that it needs,
along the most certain way through the runs that are more credible than itself. It is admitted if the robot's
odometry has shown such drift, and retracted if it is far beyond that. In between it is only left out, since
later loops may change the verdict, and a retraction is final.
"""

import heapq
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field

import numpy as np

from dbow_loop.graph.chain import Chain, Edge, Node
from dbow_loop.graph.cycles import Cycle, Hop, Paths
from dbow_loop.graph.odometry import UNKNOWN

NEAR = np.array([0.5, np.radians(5)])  # how far one loop alone may move the robot
LENIENCY = 4.0  # times a loop's tolerance, before it is called false
ABSURD = 30.0  # times the nominal drift, which no working odometry reaches

_NEIGHBOURS = 10  # nodes between two loops of a run, at either end
_LATE = 15  # nodes by which a loop may be reported late
_SHORT, _LONG = 5, 10  # keyframes of a run that a look-alike may well give, and hardly gives

# The drift that is tolerated starts generous, and approaches a multiple of what the admitted runs needed.
_AT_FIRST, _HALVED_AFTER = 15.0, 10  # keyframes with loops
_MARGIN, _LEAST_TYPICAL = 3.0, 0.5
_SURE = 1.5  # times that drift, and times the run's credibility in each witness, for a retraction
_SLIP = np.radians(15)  # may happen to any odometry, once in a cycle
_FIRST_REVIEW, _REVIEW_GROWTH = 3, 3  # keyframes after a run's last loop; then ever more rarely


@dataclass(eq=False)
class Run:
    number: int
    edges: list[Edge] = field(default_factory=list)
    queries: set[int] = field(default_factory=set)  # positions in their chain
    against_odometry: float = 0.0  # the drift that it needs with no other loop
    drift: float | None = None  # at most this much was seen along its cycle, if that could tell
    admitted: bool = False
    cut: int | None = None  # the step of its queries' chain that it takes for a kidnapping
    grown: int = 0  # when, in keyframes

    @property
    def chain(self) -> int:
        return self.edges[0].query[0]


class Consensus:
    """Its verdicts collect in `added`, `is_stale` and `retracted`, for the caller to take."""

    def __init__(self, chains: Sequence[Chain]) -> None:
        self.added: list[Edge] = []
        self.is_stale = False  # an admitted loop has left, or the odometry was cut
        self.retracted: list[Edge] = []
        self.typical_drift = 1.0
        self._tolerated = _AT_FIRST
        self._chains, self._paths = chains, Paths[Run](chains)
        self._runs: dict[int, Run] = {}
        self._growing: list[Run] = []
        self._reviews: list[tuple[int, int]] = []  # a heap of times and runs
        self._time = self._count = 0

    def edges(self, admitted: bool = True) -> list[Edge]:
        return [edge for run in self._runs.values() if run.admitted == admitted for edge in run.edges]

    def add(self, edge: Edge, judge: bool = True) -> None:
        """Take loops roughly in the order of their queries. If they are not judged now, `review` them."""
        run = self._run_of(edge)
        run.edges.append(edge)
        run.queries.add(edge.query[1])
        run.grown = self._time
        if run.admitted:
            self._paths.add(edge, run)
            self.added.append(edge)
            if len(run.queries) % _SHORT == 0:
                self._learn()
        elif judge:
            self._judge(run)

    def advance(self) -> None:
        """Count a keyframe, and look again at the runs whose turn it is."""
        self._time += 1
        while self._reviews and self._reviews[0][0] <= self._time:
            run = self._runs.get(heapq.heappop(self._reviews)[1])
            if run is None or (run.admitted and len(run.queries) >= _LONG):
                continue
            silence = self._time - run.grown
            if silence >= _FIRST_REVIEW:
                self._judge(run)
                self._retract_if_false(run, has_ended=silence > _NEIGHBOURS // 2)
            self._schedule(run)

    def review(self) -> None:
        """Judge all runs as if no more loops will come."""
        for _ in range(2):  # the first round learns the drift
            for run in sorted(self._runs.values(), key=self._rank, reverse=True):
                self._judge(run)
        for run in list(self._runs.values()):
            self._retract_if_false(run, has_ended=True)

    def erase(self, node: Node) -> None:
        """Forget the loops of a node."""
        for run in list(self._runs.values()):
            kept = [edge for edge in run.edges if node not in (edge.query, edge.match)]
            if len(kept) < len(run.edges):
                self._leave_out(run)
                run.edges, run.queries = kept, {edge.query[1] for edge in kept}
                if kept:
                    self._judge(run)
                else:
                    del self._runs[run.number]

    def _run_of(self, edge: Edge) -> Run:
        """The longest run that has a neighbour which agrees with the loop, or else a new one."""

        def apart(other: Edge) -> float:
            ends = (edge.query, other.query), (edge.match, other.match)
            return max(abs(ours[1] - theirs[1]) if ours[0] == theirs[0] else np.inf for ours, theirs in ends)

        self._growing = [
            run
            for run in self._growing
            if run.number in self._runs
            and (run.chain != edge.query[0] or run.edges[-1].query[1] >= edge.query[1] - _NEIGHBOURS - _LATE)
        ]
        for run in sorted(self._growing, key=lambda run: -len(run.queries)):
            for other in sorted(run.edges[-_LATE:], key=apart)[:2]:
                if apart(other) <= _NEIGHBOURS:
                    cycle = Cycle(self._chains, edge, [Hop(other, forward=False)])
                    # Over a break anything would agree.
                    if not cycle.is_broken and cycle.drift_needed() <= self._tolerated:
                        return run
        self._count += 1
        run = self._runs[self._count] = Run(self._count, grown=self._time)
        if edge.query[0] == edge.match[0]:
            run.against_odometry = Cycle(self._chains, edge).drift_needed()
        self._growing.append(run)
        self._schedule(run)
        return run

    def _schedule(self, run: Run) -> None:
        wait = max(_FIRST_REVIEW, (_REVIEW_GROWTH - 1) * (self._time - run.grown))
        heapq.heappush(self._reviews, (self._time + wait, run.number))

    def _rank(self, run: Run) -> tuple[float, int]:
        """Credibility: its keyframes, discounted for the drift that it needs. The older run wins a tie."""
        if run.cut is not None:  # it stands only while no other run objects
            return 1.5, -run.number
        strain = min(run.against_odometry, ABSURD) / (_MARGIN * self.typical_drift)
        return len(run.queries) / (1 + strain**2), -run.number

    def _cycle(self, run: Run, allowed: Callable[[Run], bool]) -> tuple[Cycle | None, list[tuple[Hop, Run]]]:
        edge = run.edges[0]
        path = self._paths.between(edge.query, edge.match, lambda other: other is not run and allowed(other))
        return (None, []) if path is None else (Cycle(self._chains, edge, [hop for hop, _ in path]), path)

    def _fits(self, run: Run, cycle: Cycle | None) -> bool:
        count = len(run.queries)
        if cycle is None:  # it joins two parts of the graph
            return count > 1
        if count == 1 and (cycle.miss > NEAR).any():
            return False
        return cycle.drift_needed() <= self._drift_for(run)

    def _drift_for(self, run: Run) -> float:
        """The longer a run, the likelier that it is the odometry which is wrong."""
        return min(self._tolerated * max(1, len(run.queries) / _SHORT), ABSURD)

    def _judge(self, run: Run) -> None:
        rank = self._rank(run)
        cycle, path = self._cycle(run, lambda other: self._rank(other) > rank)
        if not self._fits(run, cycle):
            self._leave_out(run)
            if not (path and self._cut_for(run, path[0][0].ends[0][1])):
                return
            cycle = None
        # With little tolerance for the loops, all of the error counts as drift.
        drift = None if cycle is None or cycle.is_broken else cycle.drift_needed(leniency=1 / LENIENCY)
        run.drift = drift if len(run.queries) > 1 else None
        if not run.admitted:
            run.admitted = True
            for edge in run.edges:
                self._paths.add(edge, run)
            self.added += run.edges
            self._challenge(run)
        self._learn()

    def _challenge(self, run: Run) -> None:
        """Judge the less credible runs that stand against a newly admitted one."""
        judged = {run}
        while run.admitted:
            cycle, path = self._cycle(run, lambda _: True)
            weaker = {other for _, other in path if self._rank(other) < self._rank(run)} - judged
            if not weaker or self._fits(run, cycle):
                return
            weakest = min(weaker, key=self._rank)
            judged.add(weakest)
            self._judge(weakest)

    def _cut_for(self, run: Run, witness: int) -> bool:
        """Try to explain a long run into another chain by a kidnapping, between it and `witness`."""
        first, last = min(run.queries), max(run.queries)
        if len(run.queries) < _LONG or run.chain == run.edges[0].match[0] or first <= witness <= last:
            return False
        run.cut = first if witness < first else last + 1
        self._chains[run.chain].widen(run.cut, UNKNOWN)
        if self._fits(run, self._cycle(run, lambda other: len(other.queries) > 1)[0]):
            self.is_stale = True
            return True
        self._leave_out(run)
        return False

    def _leave_out(self, run: Run) -> None:
        if run.cut is not None:
            self._chains[run.chain].widen(run.cut, -UNKNOWN)
            run.cut = None
        if run.admitted:
            run.admitted, self.is_stale = False, True
            for edge in run.edges:
                self._paths.remove(edge)
            self._schedule(run)
            self._learn()

    def _retract_if_false(self, run: Run, has_ended: bool) -> None:
        # Until a later loop has confirmed the odometry, it may be the odometry that failed.
        is_overtaken = self._paths.last_junction(run.chain) > max(run.queries)
        if run.admitted or not (has_ended or is_overtaken):
            return
        own = self._rank(run)[0]
        credibility = min(_SURE * own, max(own, _LONG)) if is_overtaken else _SURE * own
        cycle, _ = self._cycle(run, lambda other: self._rank(other)[0] >= credibility)
        if cycle is None:
            return
        limit = _SURE * self._drift_for(run) + _SLIP / max(cycle.heading_drift, _SLIP / ABSURD)
        if not is_overtaken:
            limit = max(limit, ABSURD if len(run.queries) >= _LONG else min(2 * limit, ABSURD))
        if cycle.drift_needed(LENIENCY) > limit:
            self.retracted += self._runs.pop(run.number).edges

    def _learn(self) -> None:
        seen = [(r.drift, len(r.queries)) for r in self._runs.values() if r.admitted and r.drift is not None]
        weight = 0
        if seen:
            drifts, weights = np.array(sorted(seen)).T
            weight = weights.sum()
            median = drifts[np.searchsorted(weights.cumsum(), weight / 2)]
            self.typical_drift = float(np.clip(median, _LEAST_TYPICAL, ABSURD / _MARGIN))
        self._tolerated = max(_MARGIN * self.typical_drift, _AT_FIRST / (1 + weight / _HALVED_AFTER))
