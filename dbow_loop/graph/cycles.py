"""How much drift it takes to believe a loop, given another way between its ends."""

import heapq
import math
from bisect import bisect_left, insort
from collections import defaultdict
from collections.abc import Callable, Sequence
from typing import Generic, NamedTuple, TypeVar

import numpy as np
from scipy.linalg import eigh

from dbow_loop.graph.chain import Chain, Edge, Node, drift_spread, spread
from dbow_loop.support import rigid

Owner = TypeVar("Owner")

# What a loop's own pose may be off by: some of its deviations, and what no covariance foresees.
_SIGMAS, _METRES, _SHARE_OF_LENGTH, _RADIANS = 4.0, 0.04, 0.06, np.radians(2)
_GAP_SIGMAS = 3.0
_FACTORS = np.append(0, np.geomspace(0.01, 1e4, 280))


class Hop(NamedTuple):
    """A loop as part of a path."""

    edge: Edge
    forward: bool  # from its match to its query

    @property
    def ends(self) -> tuple[Node, Node]:
        return (self.edge.match, self.edge.query) if self.forward else (self.edge.query, self.edge.match)


class Cycle:
    """A loop, and the way back from its query to its match along the odometry and some other loops."""

    def __init__(self, chains: Sequence[Chain], edge: Edge, hops: Sequence[Hop] = ()) -> None:
        pose, here, steps = np.eye(4), edge.query, []
        self._loops = np.zeros((6, 6))
        for hop in (*hops, Hop(edge, forward=True)):
            (chain, index), beyond = hop.ends
            steps.append(chains[chain].steps(here[1], index, pose))
            start = pose @ chains[chain].motion(here[1], index)
            pose = start @ (hop.edge.transform if hop.forward else rigid.inverse(hop.edge.transform))
            carry = rigid.adjoint(pose if hop.forward else start)
            self._loops += carry @ tolerance(hop.edge.transform, hop.edge.covariance) @ carry.T
            here = beyond
        positions, drifts, gaps = map(np.concatenate, zip(*steps, strict=True))
        self._drift, self._gaps = (
            drift_spread(positions, drifts),
            spread(positions, (_GAP_SIGMAS * gaps) ** 2),
        )
        self._error = logarithm(pose)
        self.miss = rigid.lengths(rigid.to_motion(pose))  # how far the loop would move its query
        self.heading_drift = float(drifts[:, 1].sum())
        self.is_broken = bool(gaps.any())

    def drift_needed(self, leniency: float = 1.0) -> float:
        """The least multiple of the nominal drift that closes it. `leniency` scales the loops' tolerance."""
        try:
            scales, axes = eigh(self._drift, leniency**2 * self._loops + self._gaps)
        except np.linalg.LinAlgError:  # lengths beyond what the numbers can hold
            return math.inf
        squares = (axes.T @ self._error) ** 2 @ (1 / (1 + np.outer(scales.clip(0), _FACTORS**2)))
        return float(_FACTORS[np.argmax(squares <= 1)]) if squares[-1] <= 1 else math.inf


def tolerance(transform: np.ndarray, covariance: np.ndarray) -> np.ndarray:
    """The ellipsoid in which a true loop's error lies."""
    metres = _METRES + _SHARE_OF_LENGTH * np.linalg.norm(transform[:3, 3])
    return _SIGMAS**2 * covariance + np.diag(np.repeat([metres, _RADIANS], 3) ** 2)


def logarithm(transform: np.ndarray) -> np.ndarray:
    """The screw motion, in which a turn about a distant point stays as linear as a turn on the spot."""
    motion = rigid.to_motion(transform)
    angle, turn = np.linalg.norm(motion[3:]), rigid.skew(motion[3:])
    bend = 1 / 12 if angle < 1e-4 else (1 - angle / 2 / np.tan(angle / 2)) / angle**2
    return np.append((np.eye(3) - turn / 2 + bend * turn @ turn) @ motion[:3], motion[3:])


class Paths(Generic[Owner]):
    """Finds the most certain way between two nodes. Each loop has an owner, by which it can be barred."""

    def __init__(self, chains: Sequence[Chain]) -> None:
        self._chains = chains
        self._junctions: dict[int, list[int]] = defaultdict(list)  # by chain, sorted
        self._hops: dict[Node, list[tuple[Node, Hop, Owner]]] = {}

    def add(self, edge: Edge, owner: Owner) -> None:
        for hop in (Hop(edge, True), Hop(edge, False)):
            start, end = hop.ends
            if start not in self._hops:
                insort(self._junctions[start[0]], start[1])
            self._hops.setdefault(start, []).append((end, hop, owner))

    def remove(self, edge: Edge) -> None:
        for node in (edge.query, edge.match):
            self._hops[node] = [entry for entry in self._hops[node] if entry[1].edge is not edge]
            if not self._hops[node]:
                del self._hops[node]
                self._junctions[node[0]].remove(node[1])

    def last_junction(self, chain: int) -> int:
        return self._junctions[chain][-1] if self._junctions[chain] else -1

    def between(
        self, start: Node, goal: Node, allowed: Callable[[Owner], bool]
    ) -> list[tuple[Hop, Owner]] | None:
        """The loops on the way, by Dijkstra's search; None if there is no way."""
        costs = [chain["cost"] for chain in self._chains]
        came: dict[Node, tuple[Node, tuple[Hop, Owner] | None]] = {}
        waiting: list[tuple[float, int, Node, Node, tuple[Hop, Owner] | None]] = [
            (0.0, 0, start, start, None)
        ]
        count = 0  # decides ties
        while waiting and goal not in came:
            cost, _, node, before, taken = heapq.heappop(waiting)
            if node in came:
                continue
            came[node] = before, taken
            (chain, index), junctions = node, self._junctions[node[0]]
            at = bisect_left(junctions, index)
            for other in (*junctions[max(at - 1, 0) : at + 2], *([goal[1]] if goal[0] == chain else ())):
                if (chain, other) not in came:
                    way, count = abs(costs[chain].item(other) - costs[chain].item(index)), count + 1
                    heapq.heappush(waiting, (cost + way, count, (chain, other), node, None))
            for end, hop, owner in self._hops.get(node, ()):
                if end not in came and allowed(owner):
                    count += 1
                    heapq.heappush(waiting, (cost + float(_RADIANS), count, end, node, (hop, owner)))
        if goal not in came:
            return None
        path = []
        while goal != start:
            goal, taken = came[goal]
            path += [taken] if taken else []
        return path[::-1]
