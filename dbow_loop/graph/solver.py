"""The optimiser: GTSAM's iSAM2, over the ends of the loops and every few nodes between them.

The other nodes follow from the odometry, so a keyframe without a loop costs the optimiser nothing.
In a large graph, older loops share their ends, so that the optimiser's problem grows slowly.
"""

import heapq
from bisect import bisect_left
from collections import defaultdict
from collections.abc import Iterable, Sequence
from itertools import pairwise

import gtsam
import numpy as np
from scipy.spatial.transform import Rotation

from dbow_loop.graph.chain import Chain, Edge, Node, spread
from dbow_loop.support import rigid

_STRIDE = 8  # nodes between variables, over which drift is still close to linear
_NODES_PER_GRAIN = 20_000  # each time the graph grows by these, one more node in a row shares a variable
_NOISE = 3.0  # a step's deviations in nominal drifts, since the optimiser takes bias for independent noise
_LOOP_FLOOR = np.diag(np.repeat([0.005, np.radians(0.1)], 3) ** 2)
_HUBER = 3.5  # deviations, in six dimensions
_GAUGE = 1e-5
_FAR_TURN = 1.0  # radians, beyond which the last solution is a poor start
_SMALL = 2000  # factors of a graph that can afford to be relinearised often
_RELINEARISE_SMALL, _RELINEARISE = 0.005, 0.05  # radians, or units of length
# The problem is linear in the translations alone. In this unit, a mere shift of the map relinearises little.
_UNIT = 50.0  # metres
_UNITS = np.outer(*[np.repeat([_UNIT, 1.0], 3)] * 2)
_MOST_UPDATES, _MOST_WORK = 6, 2000  # for one loop; the second in variables. Later loops go on from there.
_REORDER_AFTER = 250  # keyframes with loops
_ROTATION_FIRST = np.ix_([3, 4, 5, 0, 1, 2], [3, 4, 5, 0, 1, 2])  # GTSAM's order; it is its own inverse


class Solver:
    """Solves the graph of these loops. In each connected part, the oldest chain starts where it says."""

    def __init__(
        self,
        chains: Sequence[Chain],
        edges: Sequence[Edge],
        roots: Sequence[int],
        start: Sequence[np.ndarray] = (),
        is_exact: bool = False,
    ) -> None:
        """`start` may hold an earlier solution's `poses`. If `is_exact`, no loops share their ends."""
        self._chains, self._edges, self._roots = chains, list(edges), list(roots)
        graph, guess = self._build(1 if is_exact else self._grain(), start)
        self._isam = _incremental(graph, gtsam.LevenbergMarquardtOptimizer(graph, guess).optimize())

    def _grain(self) -> int:
        return 1 + sum(map(len, self._chains)) // _NODES_PER_GRAIN

    def _build(
        self, grain: int, start: Sequence[np.ndarray]
    ) -> tuple[gtsam.NonlinearFactorGraph, gtsam.Values]:
        """Choose the variables anew, and return all factors and a guess."""
        self._stride = grain * _STRIDE
        edges = [self._coarsened(edge, grain) for edge in self._edges]
        self._variables: dict[int, list[int]] = defaultdict(list)  # by chain, sorted
        for chain, indexes in _ends(edges).items():
            self._variables[chain] = sorted(self._needed(chain, 0, max(indexes)) | indexes)
        pairs = [((c, a), (c, b)) for c, indexes in self._variables.items() for a, b in pairwise(indexes)]
        steps = [self._odometry(*pair) for pair in pairs]
        graph = gtsam.NonlinearFactorGraph()
        for factor in (*map(_between, steps), *map(_loop, edges)):
            graph.add(factor)
        origins = {(c, 0): self._chains[c]["pose"][0] for c in self._variables if self._roots[c] == c}
        for node, pose in origins.items():
            noise = gtsam.noiseModel.Isotropic.Sigma(6, _GAUGE)
            graph.add(gtsam.PriorFactorPose3(_key(node), _pose3(pose), noise))
        self._factors = {step.match: number for number, step in enumerate(steps)}  # indexes in iSAM2
        self._count, self._additions = graph.size(), 0  # the first is the next factor's index
        if not start:
            return graph, _values(first_guess(origins, [*steps, *edges]))
        return graph, _values({(c, i): start[c][i] for c, own in self._variables.items() for i in own})

    def _coarsened(self, edge: Edge, grain: int) -> Edge:
        """The loop, carried by the odometry to nodes that its neighbours use too. The latest stay exact."""
        if grain == 1 or edge.query[1] >= len(self._chains[edge.query[0]]) - self._stride:
            return edge
        query, match = self._from_anchor(edge.query, grain), self._from_anchor(edge.match, grain)
        if query.match == match.match:
            return edge
        onward = rigid.inverse(query.transform)
        at_match, at_query = rigid.adjoint(rigid.inverse(edge.transform)), rigid.adjoint(query.transform)
        covariance = at_match @ match.covariance @ at_match.T + edge.covariance + query.covariance
        transform = match.transform @ edge.transform @ onward
        return Edge(query.match, match.match, transform, at_query @ covariance @ at_query.T)

    def _from_anchor(self, node: Node, grain: int) -> Edge:
        """The odometry to a node from the last multiple of `grain`, or from a break since."""
        chain, index = node
        anchor = index - index % grain
        return self._odometry((chain, max(self._breaks(chain, anchor, index), default=anchor)), node)

    def add(self, edges: Sequence[Edge]) -> bool:
        """Add loops within a connected part. If this returns False, the solver must be made anew."""
        if not all(self._variables.get(node[0]) for edge in edges for node in (edge.query, edge.match)):
            return False
        ends = {
            (chain, index): self.pose((chain, index)) for chain, own in _ends(edges).items() for index in own
        }
        misses = (rigid.between(ends[edge.match] @ edge.transform, ends[edge.query]) for edge in edges)
        if any(rigid.lengths(miss)[1] > _FAR_TURN for miss in misses):
            return False
        graph, removed, guess = gtsam.NonlinearFactorGraph(), [], dict[Node, np.ndarray]()
        for chain, indexes in _ends(edges).items():
            old = self._variables[chain]
            new = {i for i in indexes | self._needed(chain, old[-1], max(indexes)) if not _holds(old, i)}
            guess |= {(chain, index): self.pose((chain, index)) for index in sorted(new)}
            old += new
            old.sort()
            for at in sorted(
                {bisect_left(old, index) + side for index in new for side in (-1, 0)} - {len(old) - 1}
            ):
                start = chain, old[at]
                removed += (
                    [self._factors[start]] if start in self._factors else []
                )  # a new variable splits it
                self._factors[start] = self._count + graph.size()
                graph.add(_between(self._odometry(start, (chain, old[at + 1]))))
        for edge in edges:
            graph.add(_loop(edge))
        self._edges += edges
        if self._count < _SMALL <= self._count + graph.size():
            return False
        self._count += graph.size()
        try:
            work = self._isam.update(graph, _values(guess), removed).getVariablesReeliminated()
            for _ in range(_MOST_UPDATES):
                if work > _MOST_WORK or not (result := self._isam.update()).getVariablesRelinearized():
                    break
                work += result.getVariablesReeliminated()
            self._additions += 1
            # Eliminate the whole graph in a new order. The one that iSAM2 keeps up fills in more and more.
            if self._additions == _REORDER_AFTER or self._stride < self._grain() * _STRIDE:
                self._isam = _incremental(*self._build(self._grain(), self.poses()))
        except RuntimeError:
            return False
        return True

    def pose(self, node: Node) -> np.ndarray:
        """Exact at a variable and beyond the last; between two, as the odometry from the earlier has it."""
        chain, index = node
        if not (variables := self._variables.get(chain)):
            return self._chains[chain]["pose"][index]
        before = variables[bisect_left(variables, index + 1) - 1]
        pose = self._isam.calculateEstimatePose3(_key((chain, before))).matrix().copy()
        pose[:3, 3] *= _UNIT
        return pose @ self._chains[chain].motion(before, index)

    def last_variable(self, chain: int) -> tuple[int, np.ndarray]:
        """Its position in the chain, and its covariance."""
        if not (variables := self._variables.get(chain)):
            return 0, np.zeros((6, 6))
        return variables[-1], self._isam.marginalCovariance(_key((chain, variables[-1])))[
            _ROTATION_FIRST
        ] * _UNITS

    def poses(self) -> list[np.ndarray]:
        """Of every node, by chain."""
        # This changes iSAM2's state. On a copy, later poses do not depend on when the graph was drawn.
        best = gtsam.ISAM2(self._isam).calculateBestEstimate()
        rows = gtsam.utilities.extractPose3(best)  # in the order of the keys
        solved = np.tile(np.eye(4), (len(rows), 1, 1))
        solved[:, :3, :3], solved[:, :3, 3] = rows[:, :9].reshape(-1, 3, 3), rows[:, 9:] * _UNIT
        poses = []
        for number, chain in enumerate(self._chains):
            variables = np.array(self._variables.get(number, []), int)
            own, solved = solved[: len(variables)], solved[len(variables) :]
            poses.append(_interpolate(chain, variables, own) if len(variables) else chain["pose"].copy())
        return poses

    def _needed(self, chain: int, start: int, end: int) -> set[int]:
        """Variables that a stretch needs besides its loops: regular ones, and both sides of a break."""
        breaks, stride = self._breaks(chain, start, end), self._stride
        return {*range(start + -start % stride, end, stride), *breaks, *(index - 1 for index in breaks)}

    def _breaks(self, chain: int, start: int, end: int) -> list[int]:
        """The nodes of a stretch that a break leads to."""
        return list((start + 1 + np.flatnonzero(self._chains[chain]["gap"][start + 1 : end + 1, 1])).tolist())

    def _odometry(self, start: Node, end: Node) -> Edge:
        chain = self._chains[start[0]]
        positions, drifts, gaps = chain.steps(end[1], start[1], np.eye(4))
        return Edge(
            end, start, chain.motion(start[1], end[1]), spread(positions, (_NOISE * drifts) ** 2 + gaps**2)
        )


def first_guess(origins: dict[Node, np.ndarray], edges: Iterable[Edge]) -> dict[Node, np.ndarray]:
    """Reach each node along the way that is most certain of the heading."""
    ways = defaultdict(list)
    for edge in edges:
        cost = float(edge.covariance[3:, 3:].trace())
        ways[edge.match].append((cost, edge.query, edge.transform))
        ways[edge.query].append((cost, edge.match, rigid.inverse(edge.transform)))
    poses: dict[Node, np.ndarray] = {}
    waiting = [(0.0, count, node, pose) for count, (node, pose) in enumerate(origins.items())]
    count = len(waiting)
    while waiting:
        cost, _, node, pose = heapq.heappop(waiting)
        if node not in poses:
            poses[node] = pose
            for more, other, motion in ways[node]:
                count += 1
                heapq.heappush(waiting, (cost + more, count, other, pose @ motion))
    return poses


def _interpolate(chain: Chain, variables: np.ndarray, solved: np.ndarray) -> np.ndarray:
    """Blend what the odometry makes of the variables on either side of each node."""
    corrections = solved @ np.linalg.inv(chain["pose"][variables])
    before = np.searchsorted(variables, np.arange(len(chain)), side="right") - 1
    after = np.minimum(before + 1, len(variables) - 1)
    start, end = chain["cost"][variables[before]], chain["cost"][variables[after]]
    share = np.divide(chain["cost"] - start, end - start, out=np.zeros(len(chain)), where=end > start)[
        :, None
    ]
    poses, others = corrections[before] @ chain["pose"], corrections[after] @ chain["pose"]
    turns = Rotation.from_matrix(corrections[:, :3, :3])
    turn = Rotation.from_rotvec(share * (turns[after] * turns[before].inv()).as_rotvec())
    poses[:, :3, :3] = turn.as_matrix() @ poses[:, :3, :3]
    poses[:, :3, 3] += share * (others[:, :3, 3] - poses[:, :3, 3])
    return poses


def _incremental(graph: gtsam.NonlinearFactorGraph, values: gtsam.Values) -> gtsam.ISAM2:
    parameters = gtsam.ISAM2Params()
    parameters.relinearizeSkip = 1
    parameters.setRelinearizeThreshold(_RELINEARISE_SMALL if graph.size() < _SMALL else _RELINEARISE)
    parameters.setFactorization("QR")  # Cholesky fails where tight loops hang on kilometres of odometry
    isam = gtsam.ISAM2(parameters)
    isam.update(graph, values)
    return isam


def _ends(edges: Iterable[Edge]) -> dict[int, set[int]]:
    ends = defaultdict(set)
    for edge in edges:
        for chain, index in (edge.query, edge.match):
            ends[chain].add(index)
    return ends


def _holds(ordered: list[int], value: int) -> bool:
    at = bisect_left(ordered, value)
    return ordered[at : at + 1] == [value]


def _key(node: Node) -> int:
    return node[0] << 32 | node[1]


def _pose3(pose: np.ndarray) -> gtsam.Pose3:
    return gtsam.Pose3(gtsam.Rot3(pose[:3, :3]), pose[:3, 3] / _UNIT)


def _values(poses: dict[Node, np.ndarray]) -> gtsam.Values:
    values = gtsam.Values()
    for node, pose in poses.items():
        values.insert(_key(node), _pose3(pose))
    return values


def _between(edge: Edge, is_robust: bool = False) -> gtsam.BetweenFactorPose3:
    noise: gtsam.noiseModel.Base = gtsam.noiseModel.Gaussian.Covariance(
        (edge.covariance / _UNITS)[_ROTATION_FIRST]
    )
    if is_robust:
        noise = gtsam.noiseModel.Robust.Create(gtsam.noiseModel.mEstimator.Huber.Create(_HUBER), noise)
    return gtsam.BetweenFactorPose3(_key(edge.match), _key(edge.query), _pose3(edge.transform), noise)


def _loop(edge: Edge) -> gtsam.BetweenFactorPose3:
    """Huber's kernel bounds the pull of a poor pose. One that gave up on large errors would close no loop."""
    return _between(edge._replace(covariance=edge.covariance + _LOOP_FLOOR), is_robust=True)
