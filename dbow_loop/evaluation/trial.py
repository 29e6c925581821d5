"""One setting of the parameters, tried on frames that were described once."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from dbow_loop.config import Config
from dbow_loop.detector import LoopDetector
from dbow_loop.errors import InputError
from dbow_loop.evaluation.criteria import Criteria
from dbow_loop.evaluation.metrics import best_scores, first_reports, revisits_of
from dbow_loop.evaluation.run import Pairs
from dbow_loop.evaluation.sources import TruthSource
from dbow_loop.evaluation.truth import Label, Truth
from dbow_loop.frame import Frame
from dbow_loop.frontend.front_end import DescribedFrame
from dbow_loop.replay import Recording
from dbow_loop.result import KeyframeInfo, Loop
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
        return cls(described_frames, source.truth(stamps_ns, cameras, criteria))

    @property
    def wanted(self) -> np.ndarray:
        """Which frames are keyframes that close a loop."""
        return self.truth.wanted & np.isin(np.arange(len(self.truth.wanted)), list(self.described_frames))

    @property
    def held_out(self) -> np.ndarray:
        """Whole stretches, since neighbouring frames are alike; the same whichever frames are keyframes."""
        held, wanted = np.zeros_like(self.truth.wanted), self.truth.wanted
        for frames in (np.flatnonzero(wanted), np.flatnonzero(~wanted)):
            held[np.concatenate(np.array_split(frames, _STRETCHES)[1::2])] = True
        return held


class Tally(NamedTuple):
    """What one setting gave on some frames."""

    min_score: float
    revisits: frozenset[tuple[int, int]]  # that were found, by course and number
    found: int  # loop keyframes with a right loop
    false: int  # loops, also those that were retracted
    right_scores: np.ndarray  # each loop keyframe's best right candidate; they only suggest a min_score
    wrong_scores: np.ndarray

    @classmethod
    def joined(cls, parts: Sequence["Tally"]) -> "Tally":
        min_score, revisits, found, false, right, wrong = zip(*parts, strict=True)
        scores = np.concatenate(right), np.concatenate(wrong)
        return cls(min_score[0], frozenset().union(*revisits), sum(found), sum(false), *scores)

    @property
    def wanted(self) -> int:
        return len(self.right_scores)

    @property
    def recall(self) -> float:
        return self.found / max(self.wanted, 1)

    @property
    def worst_wrong(self) -> float:
        return float(self.wrong_scores.max(initial=0))

    @property
    def margin(self) -> float:
        return self.min_score / (self.worst_wrong or 1e-9)


class Trial(NamedTuple):
    """A real run. Loops depend on each other, so it does not tell what another min_score gives."""

    config: Config
    fit: Tally
    held_out: Tally

    @property
    def whole(self) -> Tally:
        return Tally.joined([self.fit, self.held_out])


def judged(courses: Sequence[Course], config: Config) -> Trial:
    fit, held_out = zip(*(_judged(*each, config) for each in enumerate(courses)), strict=True)
    return Trial(config, Tally.joined(fit), Tally.joined(held_out))


def _judged(number: int, course: Course, config: Config) -> list[Tally]:
    positions: dict[KeyframeInfo | None, int] = {}
    reported: dict[tuple[int, int], list[float]] = {}
    candidates: dict[tuple[int, int], list[float]] = {}
    retracted: set[tuple[int, int]] = set()

    def pair(loop: Loop) -> tuple[int, int]:
        return positions[loop.query], positions[loop.match]

    def row(loop: Loop, now: int) -> list[float]:
        return [*pair(loop), loop.score, 0, 0, now - positions[loop.query], *[np.nan] * 7]

    with LoopDetector(_without_map(config)) as detector:
        for position, described in course.described_frames.items():
            result = detector.conclude(described)
            positions[result.keyframe] = position
            for loop in result.loops:
                reported.setdefault(pair(loop), row(loop, position))
            for loop in result.candidates:  # one that is judged again keeps its best score
                candidates[pair(loop)] = max(row(loop, position), candidates.get(pair(loop), []))
            retracted.update(map(pair, result.retracted))
    # What reached min_score and was not reported failed another test, such as the odometry's.
    live = [each for key, each in candidates.items() if key in reported or each[2] < config.min_score]
    loops, judged_pairs = Pairs.of(np.ravel(list(reported.values()))), Pairs.of(np.ravel(live))
    labels, judged_labels = (course.truth.labels(each.query, each.match) for each in (loops, judged_pairs))
    count, kept = len(course.truth.wanted), np.array([key not in retracted for key in reported], bool)
    found = course.wanted & np.isfinite(first_reports(loops, np.where(kept, labels, Label.UNKNOWN), count))
    best = best_scores(judged_pairs.query, judged_pairs.score, judged_labels, count)
    revisits = list(enumerate(revisits_of(course.truth)))
    return [
        Tally(
            config.min_score,
            frozenset((number, index) for index, stretch in revisits if (found & frames)[stretch].any()),
            int((found & frames).sum()),
            int((frames[loops.query] & (labels == Label.FALSE)).sum()),
            best[frames & course.wanted],
            judged_pairs.score[frames[judged_pairs.query] & (judged_labels == Label.FALSE)],
        )
        for frames in (~course.held_out, course.held_out)
    ]


def _without_map(config: Config) -> Config:
    """Trials must neither read nor grow the user's map."""
    return replace(config, map="", localization=False, keep_images=False)
