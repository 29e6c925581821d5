"""One setting of the parameters, tried on frames that were described once."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from dbow_loop.config import Config
from dbow_loop.detector import LoopDetector
from dbow_loop.errors import InputError
from dbow_loop.evaluation.criteria import Criteria
from dbow_loop.evaluation.metrics import best_scores
from dbow_loop.evaluation.sources import TruthSource
from dbow_loop.evaluation.truth import Label, Truth
from dbow_loop.frame import Frame
from dbow_loop.frontend.front_end import DescribedFrame
from dbow_loop.replay import Recording
from dbow_loop.sensors import Sensors
from dbow_loop.support.stopwatch import Stopwatch

MAX_KEYFRAMES = 20_000  # each takes about 110 kB in each worker
_STRETCHES = 5  # the second and the fourth are held out


@dataclass(frozen=True, eq=False)
class Course:
    """An input's keyframes, ready to be judged, with their truth."""

    described_frames: dict[int, DescribedFrame]  # by position
    truth: Truth

    @classmethod
    def describe(
        cls,
        recording: Recording,
        source: TruthSource,
        criteria: Criteria,
        config: Config,
        progress: Callable[[int], object],
    ) -> "Course":
        described_frames, stamps_ns, cameras = dict[int, DescribedFrame](), list[int](), list[str]()
        with LoopDetector(_without_map(config)) as detector:
            for described in detector.describe_all(recording):
                frame = described.frame
                if not described.reason:
                    # The images are no longer needed, and could not travel to a worker.
                    described.frame, described.view = (
                        Frame(None, frame.stamp_ns, frame.camera, rig=frame.rig),
                        None,
                    )
                    described.static_mask, described.timed = None, Stopwatch()
                    described_frames[len(stamps_ns)] = described
                if len(described_frames) > MAX_KEYFRAMES:
                    raise InputError(f"tuning holds at most {MAX_KEYFRAMES} keyframes of an input")
                stamps_ns.append(frame.stamp_ns)
                cameras.append(frame.camera)
                progress(1)
        if len(described_frames) < 2:
            raise InputError(
                f"only {len(described_frames)} of {len(stamps_ns)} frames became keyframes; `run` says why"
            )
        if all(described.sensors.odometry is None for described in described_frames.values()):
            for (
                described
            ) in described_frames.values():  # a pose can then reject no loop, and would only cost time
                described.sensors = Sensors()
        return cls(described_frames, source.truth(stamps_ns, cameras, criteria))

    @property
    def wanted(self) -> np.ndarray:
        """Which frames are keyframes that close a loop."""
        return self.truth.wanted & np.isin(np.arange(len(self.truth.wanted)), list(self.described_frames))

    @property
    def held_out(self) -> np.ndarray:
        """Whole stretches, since neighbouring frames are alike; of the loop frames and of the others."""
        held, keyframes, wanted = (
            np.zeros_like(self.truth.wanted),
            np.array(list(self.described_frames)),
            self.wanted,
        )
        for frames in (keyframes[wanted[keyframes]], keyframes[~wanted[keyframes]]):
            held[np.concatenate(np.array_split(frames, _STRETCHES)[1::2])] = True
        return held


class Tally(NamedTuple):
    found: int
    wanted: int
    false: int
    margin: float  # min_score over the highest score of a wrong candidate


class Scores(NamedTuple):
    """Of some frames, enough to tell what any min_score would give."""

    found: np.ndarray  # each loop frame's best right score
    false: np.ndarray  # of each wrong candidate that a low enough min_score would accept
    wrong: int  # candidates, also those that no min_score would accept

    @classmethod
    def joined(cls, parts: Sequence["Scores"]) -> "Scores":
        found, false, wrong = zip(*parts, strict=True)
        return cls(np.concatenate(found), np.concatenate(false), sum(wrong))

    @property
    def worst_false(self) -> float:
        return float(self.false.max(initial=0))

    def tally(self, config: Config) -> Tally:
        found, false = (int((scores >= config.min_score).sum()) for scores in (self.found, self.false))
        return Tally(found, len(self.found), false, config.min_score / (self.worst_false or 1e-9))


class Trial(NamedTuple):
    fit: Scores
    held_out: Scores

    @property
    def whole(self) -> Scores:
        return Scores.joined(self)

    def tallies(self, config: Config) -> tuple[Tally, Tally]:
        return self.fit.tally(config), self.held_out.tally(config)


def judged(courses: Sequence[Course], config: Config) -> Trial:
    fit, held_out = zip(*(_judged(course, config) for course in courses), strict=True)
    return Trial(Scores.joined(fit), Scores.joined(held_out))


def _judged(course: Course, config: Config) -> list[Scores]:
    positions, rows = {}, []
    # With the lowest threshold, the loops are the candidates that pass every other test.
    with LoopDetector(_without_map(config).updated({"min_score": 0.1})) as detector:
        for position, described in course.described_frames.items():
            result = detector.conclude(described)
            positions[result.keyframe] = position
            passed = {loop.match for loop in result.loops}
            rows += [
                (position, positions[each.match], each.score, each.match in passed)
                for each in result.candidates
            ]
    table = np.array(rows, float).reshape(-1, 4)
    (query, match), score, accepted = table[:, :2].astype(np.int64).T, table[:, 2], table[:, 3] > 0
    labels = course.truth.labels(query, match)
    best = best_scores(query[accepted], score[accepted], labels[accepted], len(course.truth.wanted))
    parts = []
    for frames in (~course.held_out, course.held_out):
        wrong = frames[query] & (labels == Label.FALSE)
        parts.append(Scores(best[frames & course.wanted], score[wrong & accepted], int(wrong.sum())))
    return parts


def _without_map(config: Config) -> Config:
    """Trials must neither read nor grow the user's map."""
    return replace(config, map="", localization=False, keep_images=False)
