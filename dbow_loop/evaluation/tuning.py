"""The search for the parameters with the best recall, no false loop and a margin."""

import math
from collections.abc import Callable, Collection, Sequence
from dataclasses import dataclass
from random import Random
from typing import Any

from joblib import Parallel, delayed

from dbow_loop.config import PARAMETERS, Config
from dbow_loop.evaluation.trial import Course, Scores, Tally, Trial, judged

# Only what acts after extraction, so that frames are described once. min_score costs no trial: the
# candidates' scores show what each value would give.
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


@dataclass(frozen=True)
class Choice:
    config: Config
    verdict: str
    rows: dict[str, tuple[Tally, Tally]]  # by setting: on the fitted and on the held-out frames


@dataclass(frozen=True)
class Tuner:
    start: Config
    fixed: Collection[str]  # parameters to leave alone
    margin: float  # of min_score over the highest wrong score

    def tune(
        self, courses: Sequence[Course], trials: int, parallel: Parallel, progress: Callable[[int], object]
    ) -> Choice:
        """Fit on some stretches of each course, and keep the result only if the others bear it out."""
        first = judged(courses, self.start)
        progress(1)
        best, best_trial = self._fitted(self.start, first.fit), first
        tried, random = {self.start}, Random(0)
        promising = first.fit.wrong >= MIN_WRONG and len(first.fit.found)
        while promising and (batch := self._neighbours(best, tried, trials, random)):
            for setting, trial in zip(
                batch, parallel(delayed(judged)(courses, each) for each in batch), strict=True
            ):
                config = self._fitted(setting, trial.fit)
                if self._merit(config, trial.fit) > self._merit(best, best_trial.fit):
                    best, best_trial = config, trial
            progress(len(batch))
        return self.choose(first, best, best_trial)

    def choose(self, first: Trial, best: Config, trial: Trial) -> Choice:
        """Decide between the best trial and the start, whose trial is `first`."""
        start = self.start
        fallback = self._clearing(start, first.whole) if first.whole.tally(start).false else start
        final = self._clearing(best, trial.whole)
        rows = {"start": first.tallies(start)}
        if trial.fit.wrong >= MIN_WRONG:
            rows["best trial"] = trial.tallies(best)
        unsafe = first.whole.tally(fallback).false > 0  # because min_score is fixed
        if trial.fit.wrong < MIN_WRONG:
            doubt = (
                f"only {trial.fit.wrong} wrong candidates were judged, and it takes {MIN_WRONG} to trust "
                "a margin; give a longer input, or several"
            )
        elif not len(trial.fit.found):
            doubt = "the truth has no loop among the keyframes"
        elif trial.whole.tally(final).margin < self.margin:
            doubt = "no trial kept the margin"
        elif not unsafe and trial.whole.tally(final).found <= first.whole.tally(fallback).found:
            doubt = "within the margin, no trial finds more loops"
        elif not unsafe and trial.held_out.tally(final).found < first.held_out.tally(fallback).found:
            doubt = "the best trial finds fewer loops on the held-out frames"
        else:
            verdict = "Tuned: the held-out frames bear the best trial out."
            if final != best:
                verdict = (
                    "Tuned, but the best trial broke the margin on the held-out frames, so min_score is "
                    "raised to keep it.\nThat value has seen every frame: check it on another recording."
                )
            return Choice(final, verdict, rows | {"written": trial.tallies(final)})
        verdict = f"Kept the starting parameters: {doubt}."
        if fallback != start:
            verdict += " min_score is raised over every false loop."
        if unsafe:
            verdict += " They still make false loops."
        return Choice(fallback, verdict, rows | {"written": first.tallies(fallback)})

    def _clearing(self, config: Config, scores: Scores) -> Config:
        """Raise min_score as far as the margin needs."""
        safe = min(math.floor(100 * self.margin * scores.worst_false + 1) / 100, _HIGHEST_SCORE)
        return self._with_score(config, max(safe, config.min_score))

    def _fitted(self, config: Config, scores: Scores) -> Config:
        """Lower min_score only as far as it gains loops and keeps the margin."""
        start = self.start.min_score
        lowest = self._clearing(self._with_score(config, min(_LOWEST_SCORE, start)), scores).min_score
        weakest = scores.found[scores.found >= lowest].min(initial=math.inf)
        return self._with_score(
            config, max(lowest, start if weakest >= start else math.floor(10 * weakest) / 10)
        )

    def _with_score(self, config: Config, min_score: float) -> Config:
        return config if "min_score" in self.fixed else config.updated({"min_score": min_score})

    def _merit(self, config: Config, scores: Scores) -> tuple[float, ...]:
        tally = scores.tally(config)
        safe = tally.margin >= self.margin and scores.wrong >= MIN_WRONG
        return safe, tally.found, -len(changes(self.start, config)), tally.margin

    def _neighbours(self, best: Config, tried: set[Config], trials: int, random: Random) -> list[Config]:
        """A round of untried settings that differ from the best in up to three parameters."""
        free, centre = (
            [name for name in SPACE if name not in self.fixed],
            self._with_score(best, self.start.min_score),
        )
        batch: list[Config] = []
        for _ in range(100 * ROUND):
            if len(batch) == ROUND or len(tried) >= trials:
                break
            names = random.sample(free, min(len(free), random.randint(1, 3)))
            config = centre.updated({name: random.choice(SPACE[name]) for name in names})
            if config not in tried:
                tried.add(config)
                batch.append(config)
        return batch


def changes(start: Config, config: Config) -> list[str]:
    return [name for name in PARAMETERS if getattr(start, name) != getattr(config, name)]
