"""The search for the parameters with the best recall, no false loop and a margin."""

import math
from collections.abc import Callable, Collection, Sequence
from dataclasses import dataclass
from functools import partial
from random import Random
from typing import Any

from joblib import Parallel, delayed

from dbow_loop.config import PARAMETERS, Config
from dbow_loop.errors import InputError
from dbow_loop.evaluation.metrics import revisits_of
from dbow_loop.evaluation.trial import Course, Tally, Trial, judged

# What acts after extraction, so that frames are described once. Each setting gets its own min_score.
SPACE: dict[str, Sequence[Any]] = {
    "candidates": (2, 4, 6, 8),
    "min_similarity": (0.0, 0.05, 0.1, 0.2),
    "max_hamming": (48, 56, 64, 72, 80),
    "match_ratio": (0.75, 0.8, 0.85, 0.9, 0.95),
    "min_inliers": (10, 12, 15, 20, 30),
    "hamming_weighting": (False, True),
    "live_idf": (False, True),
}
MIN_WRONG = 40  # wrong candidates that must have been judged before anything may be loosened
_LOWEST_SCORE, _HIGHEST_SCORE = Config().min_score / 2, 100.0
ROUND = 10  # trials between updates of the best; fixed, so that the result does not depend on the workers
_RAISES, _RAISE = 8, 1.25  # of min_score, at most and at least, while a setting is unsafe
_DENSER = (2 / 3, 1 / 3)  # of keyframe_change; each needs the frames described again
_WORTH_KEYFRAMES = 0.05  # the gain in recall that justifies more keyframes, if no revisit does

Judge = Callable[[Config], Trial]


@dataclass(frozen=True)
class Choice:
    config: Config
    verdict: str
    rows: dict[str, Trial]


@dataclass(frozen=True)
class Tuner:
    start: Config
    fixed: Collection[str]  # parameters to leave alone
    margin: float  # of min_score over the highest wrong score

    def tune(
        self,
        courses: Sequence[Course],
        describe: Callable[[Config], Sequence[Course]],
        trials: int,
        parallel: Parallel,
        progress: Callable[[int], object],
    ) -> Choice:
        """Fit on some stretches of each course, and keep the result only if the others bear it out."""
        described = {self.start.keyframe_change: courses}

        def judge(config: Config) -> Trial:
            return judged(described[config.keyframe_change], config)

        first = judge(self.start)
        best = self._fitted(first, judge)
        progress(1)
        tried, random = {self.start}, Random(0)
        promising = len(first.fit.wrong_scores) >= MIN_WRONG and first.fit.wanted
        while promising and (batch := self._neighbours(best.config, tried, trials, random)):
            best = max(
                best, *parallel(delayed(self._tried)(courses, each) for each in batch), key=self._merit
            )
            progress(len(batch))
        for config in self._denser(best.config):
            if not self._has_room(best.fit, courses):
                break
            try:
                described[config.keyframe_change] = describe(config)
            except InputError:  # too many keyframes
                break
            best = self.with_keyframes_that_pay(best, self._fitted(judge(config), judge))
        return self.choose(first, best, judge)

    def with_keyframes_that_pay(self, best: Trial, denser: Trial) -> Trial:
        """More keyframes always give more loops. They must find more revisits, or a larger share."""
        gain = len(denser.fit.revisits) - len(best.fit.revisits)
        pays = gain > 0 or (gain == 0 and denser.fit.recall >= best.fit.recall + _WORTH_KEYFRAMES)
        return denser if pays and self._trusted(denser.fit) else best

    def choose(self, first: Trial, best: Trial, judge: Judge) -> Choice:
        """Decide between the best trial and that of the start."""
        fallback = self._cleared(first, judge) if first.whole.false else first
        unsafe, wrong = fallback.whole.false > 0, len(best.fit.wrong_scores)  # unsafe if min_score is fixed
        rows = {"start": first} | ({"best trial": best} if wrong >= MIN_WRONG else {})
        if wrong < MIN_WRONG:
            doubt = (
                f"only {wrong} wrong candidates were judged, and it takes {MIN_WRONG} to trust "
                "a margin; give a longer input, or several"
            )
        elif not best.fit.wanted:
            doubt = "the truth has no loop among the keyframes"
        elif not self._safe((final := self._cleared(best, judge)).whole):
            doubt = "no trial kept the margin"
        elif not unsafe and final.whole.found <= fallback.whole.found:
            doubt = "within the margin, no trial finds more loops"
        elif not unsafe and final.held_out.found < fallback.held_out.found:
            doubt = "the best trial finds fewer loops on the held-out frames"
        else:
            verdict = "Tuned: the held-out frames bear the best trial out."
            if final is not best:
                verdict = (
                    "Tuned, but the best trial broke the margin on the held-out frames, so min_score is "
                    "raised to keep it.\nThat value has seen every frame: check it on another recording."
                )
            return Choice(final.config, verdict + _lost_margin(first, final), rows | {"written": final})
        verdict = f"Kept the starting parameters: {doubt}."
        if fallback is not first:
            verdict += " min_score is raised against their false loops."
        if unsafe:
            verdict += " They still make false loops."
        return Choice(fallback.config, verdict, rows | {"written": fallback})

    def _tried(self, courses: Sequence[Course], config: Config) -> Trial:
        return self._fitted(judged(courses, config), partial(judged, courses))

    def _fitted(self, trial: Trial, judge: Judge) -> Trial:
        """Lower min_score only as far as it gains loops and keeps the margin, on the fitted frames."""
        start, right = self.start.min_score, trial.fit.right_scores
        lowest = max(min(_LOWEST_SCORE, start), self._clearing(trial.fit))
        weakest = right[right >= lowest].min(initial=math.inf)
        score = max(lowest, start if weakest >= start else math.floor(10 * weakest) / 10)
        if (config := self._with_score(trial.config, score)) != trial.config:
            trial = judge(config)
        return self._cleared(trial, judge, part="fit")

    def _cleared(self, trial: Trial, judge: Judge, part: str = "whole") -> Trial:
        """Raise min_score until a run has no false loop and keeps the margin."""
        for _ in range(_RAISES):
            tally = getattr(trial, part)
            score = self._clearing(tally)
            if score <= tally.min_score:  # a late loop can be false at a score below min_score
                score = min(round(_RAISE * tally.min_score, 2), _HIGHEST_SCORE)
            if self._safe(tally) or (config := self._with_score(trial.config, score)) == trial.config:
                break
            trial = judge(config)
        return trial

    def _clearing(self, tally: Tally) -> float:
        return min(math.floor(100 * self.margin * tally.worst_wrong + 1) / 100, _HIGHEST_SCORE)

    def _with_score(self, config: Config, min_score: float) -> Config:
        return config if "min_score" in self.fixed else config.updated({"min_score": min_score})

    def _safe(self, tally: Tally) -> bool:
        return not tally.false and tally.margin >= self.margin

    def _trusted(self, tally: Tally) -> bool:
        return self._safe(tally) and len(tally.wrong_scores) >= MIN_WRONG

    def _merit(self, trial: Trial) -> tuple[float, ...]:
        fit = trial.fit
        return (
            self._trusted(fit),
            len(fit.revisits),
            fit.found,
            -len(changes(self.start, trial.config)),
            fit.margin,
        )

    def _denser(self, best: Config) -> list[Config]:
        if best.all_frames or "keyframe_change" in self.fixed:
            return []
        values = dict.fromkeys(max(0.1, round(share * best.keyframe_change, 2)) for share in _DENSER)
        return [best.updated({"keyframe_change": value}) for value in values if value < best.keyframe_change]

    @staticmethod
    def _has_room(fit: Tally, courses: Sequence[Course]) -> bool:
        revisits = sum(
            (~course.held_out[stretch]).any() for course in courses for stretch in revisits_of(course.truth)
        )
        return bool(len(fit.revisits) < revisits or (revisits and fit.recall <= 1 - _WORTH_KEYFRAMES))

    def _neighbours(self, best: Config, tried: set[Config], trials: int, random: Random) -> list[Config]:
        """A round of untried settings that differ from the best in up to three parameters."""
        free = [name for name in SPACE if name not in self.fixed]
        batch: list[Config] = []
        for _ in range(100 * ROUND):
            if len(batch) == ROUND or len(tried) >= trials:
                break
            names = random.sample(free, min(len(free), random.randint(1, 3)))
            config = best.updated({name: random.choice(SPACE[name]) for name in names})
            if (setting := self._with_score(config, self.start.min_score)) not in tried:
                tried.add(setting)
                batch.append(config)
        return batch


def _lost_margin(first: Trial, final: Trial) -> str:
    before, after = first.whole.margin, final.whole.margin
    if after >= before:
        return ""
    was = f"{before:.2f}" if first.whole.worst_wrong else "unlimited"
    return (
        f"\nThis lowers the margin against false loops from {was} to {after:.2f}. "
        "A look-alike place that the inputs lack is now more likely to pass."
    )


def changes(start: Config, config: Config) -> list[str]:
    return [name for name in PARAMETERS if getattr(start, name) != getattr(config, name)]
