"""A made-up drive through a grid of streets: true poses, drifting odometry, and true and false loops."""

from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass, field

import numpy as np

from benchmarks.rendered_rig import drifting
from dbow_loop.evaluation.path_errors import distances, laid_on, root_mean_square
from dbow_loop.frontend.timeline import SECOND
from dbow_loop.graph.odometry import DeadReckoning, Reading, Step
from dbow_loop.graph.pose_graph import Constraint, PoseGraph
from dbow_loop.sensors import Mileage
from dbow_loop.support import rigid

BLOCK, SPACING = 15, 3.0  # keyframes from one crossing to the next, and metres between two
_LOOP_NOISE = np.repeat([0.03, np.radians(0.2)], 3)
_HEADINGS = (1, 0), (0, 1), (-1, 0), (0, -1)


@dataclass
class Drive:
    truth: np.ndarray
    odometry: np.ndarray
    random: np.random.Generator
    loops: list[Constraint] = field(default_factory=list)
    false: set[tuple[int, int]] = field(default_factory=set)

    def add_loop(self, query: int, match: int, seen_from: np.ndarray | None = None) -> None:
        """A false loop measures `seen_from` in place of the query's true pose."""
        pose = self.truth[query] if seen_from is None else seen_from
        noise = rigid.from_motion(self.random.normal(0, _LOOP_NOISE))
        transform = rigid.inverse(self.truth[match]) @ pose @ noise
        self.loops.append(Constraint(query, match, transform, np.diag(_LOOP_NOISE**2)))
        if seen_from is not None:
            self.false.add((query, match))

    def add_false_run(self, query: int, match: int, length: int) -> None:
        """Loops that agree with each other and with the odometry between them, as a look-alike gives."""
        shift = self.truth[match] @ rigid.inverse(self.truth[query])
        for step in range(length):
            self.add_loop(query + step, match + step, shift @ self.truth[query + step])

    def add_false_loops(self, share: float) -> None:
        """Until they are this share of all: half of them singly, and half in runs of five."""
        wanted = round(len(self.loops) * share / (1 - share))
        for length, count in ((5, wanted // 2), (1, wanted)):
            while len(self.false) < count:
                match, query = np.sort(self.random.integers(len(self.truth) - length, size=2)).tolist()
                if np.linalg.norm((self.truth[query] - self.truth[match])[:3, 3]) > 5 * SPACING:
                    self.add_false_run(query, match, length)

    def keyframes(self, sessions: int = 1) -> Iterator[tuple[int, int, Step, list[Constraint]]]:
        """Id, session, step and loops of each. The odometry of each session starts at its own origin."""
        loops, mileage = defaultdict(list), np.zeros(2)
        for loop in self.loops:
            loops[loop.query].append(loop)
        for session, keys in enumerate(np.array_split(np.arange(len(self.truth)), sessions)):
            rig, origin = DeadReckoning(planar=False), rigid.inverse(self.odometry[keys[0]])
            for key in keys.tolist():
                mileage += rigid.lengths(rigid.between(self.odometry[max(key - 1, 0)], self.odometry[key]))
                reading = Reading(key * SECOND, origin @ self.odometry[key], Mileage(*mileage), "", key)
                yield key, session, rig.advance(reading), loops[key]

    def solved(self, sessions: int = 1, incrementally: bool = True) -> PoseGraph:
        graph = PoseGraph()
        for key, session, step, loops in self.keyframes(sessions):
            graph.add_keyframe(key, session, key * SECOND, step)
            if incrementally:
                graph.update(loops)
        graph.optimize(() if incrementally else self.loops)
        return graph

    def error(self, poses: np.ndarray) -> float:
        """Root mean square in metres, after the best rigid alignment."""
        ours, true = poses[:, :3, 3], self.truth[:, :3, 3]
        return root_mean_square(distances(laid_on(ours, true), true))


def drive(
    count: int, blocks: int, seed: int, most_loops: float = 1.0, degrees_per_metre: float = 0.01
) -> Drive:
    """`count` keyframes in a town `blocks` wide. A street that is driven again the same way gives loops to
    its last pass, unless they would be more than the share `most_loops` of the keyframes so far."""
    random = np.random.default_rng(seed)
    crossing, heading = np.full(2, blocks // 2), 0
    poses: list[np.ndarray] = []
    passes: dict[tuple[int, ...], int] = {}
    pairs: list[tuple[int, int]] = []
    while len(poses) < count:
        ways = [(heading + turn) % 4 for turn in (0, 0, 1, 3)]
        heading = random.choice([w for w in ways if all(0 <= at <= blocks for at in crossing + _HEADINGS[w])])
        street, start, way = (*crossing.tolist(), heading), len(poses), np.array(_HEADINGS[heading])
        if street in passes and len(pairs) < most_loops * start:
            pairs += [(start + step, passes[street] + step) for step in range(BLOCK) if random.random() < 0.8]
        passes[street] = start
        for step in range(BLOCK):
            position = SPACING * (BLOCK * crossing + (step + 0.5) * way) + random.normal(0, 0.3, 2)
            yaw = heading * np.pi / 2 + random.normal(0, 0.02)
            poses.append(rigid.from_motion(np.array([*position, 0, 0, 0, yaw])))
        crossing = crossing + way
    truth = np.array(poses[:count])
    made = Drive(truth, drifting(truth, seed, degrees_per_metre=degrees_per_metre), random)
    for query, match in pairs:
        if query < count:
            made.add_loop(query, match)
    return made
