"""The pose graph: a node for the body at each keyframe, joined by odometry and by metric loops."""

from collections.abc import Hashable, Iterable, Sequence
from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from dbow_loop.graph.chain import Chain, Edge, Node, drift_spread, spread
from dbow_loop.graph.consensus import Consensus
from dbow_loop.graph.odometry import Estimate, Step
from dbow_loop.support import rigid

if TYPE_CHECKING:
    from dbow_loop.graph.solver import Solver

_ESTABLISHED = 10  # keyframes; a false start with fewer does not get to define the map frame
MOST_DRAWN = 2000


class Constraint(NamedTuple):
    """A metric loop between the bodies of two keyframes, by their ids."""

    query: int
    match: int
    transform: np.ndarray
    covariance: np.ndarray


class Solution(NamedTuple):
    """Every keyframe's pose. Parts of the graph that no loops join have frames of their own."""

    keys: np.ndarray  # ascending
    poses: np.ndarray
    frames: np.ndarray  # 0 for the map frame


class View(NamedTuple):
    """Enough of the graph to draw it, in the map frame."""

    stamps_ns: np.ndarray  # of one chain's keyframes
    path: np.ndarray  # their poses
    keyframes: np.ndarray  # positions, of all sessions
    loops: np.ndarray  # two positions each


def thinned(rows: np.ndarray) -> np.ndarray:
    """Evenly chosen rows, with the first and the last, so that drawing takes bounded time."""
    return rows[np.linspace(0, len(rows) - 1, min(len(rows), MOST_DRAWN)).round().astype(int)]


class PoseGraph:
    """GTSAM is imported with the first loop."""

    def __init__(self) -> None:
        self._chains: list[Chain] = []
        self._numbers: dict[Hashable, int] = {}  # of the chains
        self._nodes: dict[int, Node] = {}  # by keyframe
        self._roots: list[int] = []  # for each chain, the oldest that it is joined to
        self._consensus = Consensus(self._chains)
        self._solver: Solver | None = None
        self._estimates: dict[int, Estimate] = {}  # of each chain's last node, where it is up to date

    @property
    def drift(self) -> float:
        """Of the odometry, in multiples of the nominal."""
        return max(1.0, self._consensus.typical_drift)

    def add_keyframe(self, key: int, chain: Hashable, stamp_ns: int, step: Step) -> None:
        """`chain` names the odometry: one for each rig and session."""
        number = self._numbers.setdefault(chain, len(self._chains))
        if number == len(self._chains):
            self._chains.append(Chain())
            self._roots.append(number)
        self._nodes[key] = number, len(self._chains[number])
        self._chains[number].append(key, stamp_ns, step)
        if number in self._estimates:
            self._estimates[number] = self._estimates[number].moved(step, self.drift)

    def update(self, loops: Iterable[Constraint] = ()) -> None:
        """Take the loops that came with the last keyframe, of which there may be none, and solve."""
        for edge in self._edges(loops):
            self._consensus.add(edge)
        self._consensus.advance()
        self._solve()

    def optimize(self, loops: Iterable[Constraint] = ()) -> None:
        """Take any number of loops, judge all as if no more will come, and solve to convergence."""
        for edge in self._edges(loops):
            self._consensus.add(edge, judge=False)
        self._consensus.review()
        is_current = self._solver and not (self._consensus.added or self._consensus.is_stale)
        self._consensus.is_stale = True
        self._solve(self._poses() if is_current else (), is_exact=True)

    def erase(self, key: int) -> None:
        """Its loops go. The odometry through it stays."""
        if node := self._nodes.pop(key, None):
            self._chains[node[0]]["key"][node[1]] = -1
            self._consensus.erase(node)
            self._solve()

    def take_retracted(self) -> list[tuple[int, int]]:
        """Query and match of each loop that was retracted since the last call."""
        edges, self._consensus.retracted = self._consensus.retracted, []
        return self._keys(edges)

    def loops(self, admitted: bool = True) -> list[tuple[int, int]]:
        """Query and match of the loops in use, or of those that are left out but not retracted."""
        return self._keys(self._consensus.edges(admitted))

    def estimate(self, chain: Hashable) -> Estimate | None:
        """Of a chain's last keyframe; None while no loops tie the chain to the map frame."""
        number = self._numbers[chain]
        if self._roots[number] != self._map_root():
            return None
        if number not in self._estimates:
            self._estimates[number] = self._extrapolate(number)
        return self._estimates[number]

    def solution(self) -> Solution:
        chains, root = self._chains, self._map_root()
        frames = np.repeat([0 if own == root else own + 1 for own in self._roots], list(map(len, chains)))
        keys = np.concatenate([np.zeros(0, int), *(chain["key"] for chain in chains)])
        kept = np.argsort(keys)[np.count_nonzero(keys < 0) :]
        return Solution(keys[kept], np.concatenate([np.zeros((0, 4, 4)), *self._poses()])[kept], frames[kept])

    def view(self, chain: Hashable) -> View:
        number, root, poses = self._numbers[chain], self._map_root(), self._poses()
        own = self._chains[number]
        shown = thinned(np.flatnonzero((own["key"] >= 0) & (self._roots[number] == root)))
        positions = [each[:, :3, 3] for each in poses]
        placed = np.concatenate(
            [each for each, part in zip(positions, self._roots, strict=True) if part == root]
        )
        ends = [edge[:2] for edge in self._consensus.edges() if self._roots[edge.query[0]] == root]
        loops = [[positions[c][index] for c, index in pair] for pair in thinned(np.array(ends, int)).tolist()]
        return View(
            own["stamp_ns"][shown], poses[number][shown], thinned(placed), np.reshape(loops, (-1, 2, 3))
        )

    def _poses(self) -> list[np.ndarray]:
        return self._solver.poses() if self._solver else [chain["pose"] for chain in self._chains]

    def _edges(self, loops: Iterable[Constraint]) -> list[Edge]:
        nodes = self._nodes
        known = (loop for loop in loops if loop.query in nodes and loop.match in nodes)
        ordered = sorted(known, key=lambda loop: loop.query)
        return [
            Edge(nodes[loop.query], nodes[loop.match], loop.transform, loop.covariance) for loop in ordered
        ]

    def _keys(self, edges: Sequence[Edge]) -> list[tuple[int, int]]:
        keys = [chain["key"] for chain in self._chains] if edges else []
        return [(keys[q[0]].item(q[1]), keys[m[0]].item(m[1])) for q, m, _, _ in edges]

    def _solve(self, start: Sequence[np.ndarray] = (), is_exact: bool = False) -> None:
        consensus = self._consensus
        added, is_stale = consensus.added, consensus.is_stale
        if not (added or is_stale):
            return
        consensus.added, consensus.is_stale = [], False
        self._estimates.clear()
        joins = any(self._roots[edge.query[0]] != self._roots[edge.match[0]] for edge in added)
        if is_stale or joins or not (self._solver and self._solver.add(added)):
            edges = consensus.edges()
            self._roots, self._solver = list(range(len(self._chains))), None
            for pair in {(edge.query[0], edge.match[0]) for edge in edges}:
                older, newer = sorted(self._roots[chain] for chain in pair)
                self._roots = [older if root == newer else root for root in self._roots]
            if edges:
                from dbow_loop.graph.solver import Solver

                self._solver = Solver(self._chains, edges, self._roots, start, is_exact)

    def _map_root(self) -> int:
        sizes = np.bincount(self._roots, list(map(len, self._chains)), minlength=1)
        return int(np.argmax(sizes >= min(_ESTABLISHED, sizes.max())))

    def _extrapolate(self, number: int) -> Estimate:
        chain, solver = self._chains[number], self._solver
        last = len(chain) - 1
        start, covariance = solver.last_variable(number) if solver else (0, np.zeros((6, 6)))
        back = rigid.adjoint(chain.motion(last, start))
        positions, drifts, gaps = chain.steps(last, start, np.eye(4))
        drifts = self.drift * drifts
        covariance = back @ covariance @ back.T + drift_spread(positions, drifts) + spread(positions, gaps**2)
        pose = solver.pose((number, last)) if solver else chain["pose"][last].copy()
        return Estimate(pose, covariance, drifts.sum(axis=0), float((gaps[:, 1] ** 2).sum()))
