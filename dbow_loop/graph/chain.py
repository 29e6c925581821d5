"""The graph's parts: chains of nodes that odometry joins, and the loops between nodes."""

from typing import NamedTuple

import numpy as np

from dbow_loop.graph.odometry import Step
from dbow_loop.support import rigid

Node = tuple[int, int]  # the number of a chain, and a position in it
_ROW = np.dtype(
    [
        ("key", "i8"),
        ("stamp_ns", "i8"),
        ("pose", "f8", (4, 4)),
        ("drift", "f8", 2),
        ("gap", "f8", 2),
        ("cost", "f8"),
    ]
)


class Edge(NamedTuple):
    """A metric loop between bodies."""

    query: Node
    match: Node
    transform: np.ndarray  # the query in the match's frame
    covariance: np.ndarray


class Chain:
    """One rig's keyframes in one session. Each row has the step that led to it, and its dead-reckoned pose.

    `cost` sums the uncertainty of the heading, by which paths through the graph are compared.
    """

    def __init__(self) -> None:
        self._rows, self._count = np.zeros(16, _ROW), 0

    def __len__(self) -> int:
        return self._count

    def __getitem__(self, column: str) -> np.ndarray:
        return self._rows[column][: self._count]

    def append(self, key: int, stamp_ns: int, step: Step) -> None:
        if self._count == len(self._rows):
            self._rows = np.concatenate([self._rows, np.zeros_like(self._rows)])
        pose, cost = (self["pose"][-1], self["cost"][-1]) if self._count else (np.eye(4), 0.0)
        cost += step.drift[1] + step.gap[1]
        self._rows[self._count] = key, stamp_ns, pose @ step.motion, step.drift, step.gap, cost
        self._count += 1

    def widen(self, index: int, gap: np.ndarray) -> None:
        """Add to the deviations of the step that leads to a node."""
        self["gap"][index] = np.maximum(self["gap"][index] + gap, 0)
        self["cost"][index:] += gap[1]

    def motion(self, start: int, end: int) -> np.ndarray:
        return rigid.inverse(self["pose"][start]) @ self["pose"][end]

    def steps(self, start: int, end: int, pose: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """Position, drift and gap of each step between two nodes, if the first node is at `pose`."""
        rows = self._rows[min(start, end) + 1 : max(start, end) + 1]
        origin = self["pose"][start]
        positions = (rows["pose"][:, :3, 3] - origin[:3, 3]) @ (origin[:3, :3] @ pose[:3, :3].T) + pose[:3, 3]
        return positions, rows["drift"], rows["gap"]


def spread(positions: np.ndarray, variances: np.ndarray) -> np.ndarray:
    """The covariance, at the origin, of independent shifts and turns that happen at these positions."""
    shifts, turns = variances.T
    moment = (positions.T * turns) @ positions
    covariance = np.zeros((6, 6))
    covariance[:3, :3] = (shifts.sum() + moment.trace()) * np.eye(3) - moment
    covariance[:3, 3:] = rigid.skew(turns @ positions)
    covariance[3:, :3] = covariance[:3, 3:].T
    covariance[3:, 3:] = turns.sum() * np.eye(3)
    return covariance


def drift_spread(positions: np.ndarray, drifts: np.ndarray) -> np.ndarray:
    """A covariance that bounds these drifts however they are correlated, by Cauchy and Schwarz."""
    return spread(positions, drifts * drifts.sum(axis=0))
