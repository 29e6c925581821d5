"""One verdict from both channels, geometry and the sequence."""

import math
from dataclasses import replace
from itertools import zip_longest
from typing import NamedTuple

from dbow_loop.config import Config
from dbow_loop.frontend.history import CameraHistory
from dbow_loop.keyframe import Keyframe, KeyframeEntry
from dbow_loop.map.keyframe_map import KeyframeMap
from dbow_loop.result import Evidence, Loop, Reason, Stage
from dbow_loop.retrieval.candidates import ISLAND, Ranking, by_words, island_leaders
from dbow_loop.verification.consistency import (
    CandidateEvidence,
    Hypothesis,
    extend_hypotheses,
    worth_following,
)
from dbow_loop.verification.evidence import Comparer, NormalisedScore
from dbow_loop.verification.objects import Box, repeated, without

_SETTLED = 2.5  # a score that a second search need not better
_CLIMB = 3  # keyframes that a hypothesis may gain or lose in one move
_PROMISING = 2  # new places whose agreement is worth the price of negative samples


class Verdict(NamedTuple):
    loops: tuple[Loop, ...]
    candidates: tuple[Loop, ...]
    reason: Reason | None
    hypotheses: list[Hypothesis]  # for the camera's next keyframe

    @property
    def best_score(self) -> float:
        return self.candidates[0].score if self.candidates else 0.0


class Judge:
    """Judges the keyframes of one camera in turn, and keeps its loop hypotheses."""

    def __init__(self, keyframes: KeyframeMap) -> None:
        self.hypotheses: list[Hypothesis] = []
        self._keyframes = keyframes

    def decide(
        self,
        query: Keyframe,
        words: Ranking,
        views: Ranking,
        recent: set[int],
        history: CameraHistory,
        config: Config,
    ) -> Verdict:
        keyframes = self._keyframes
        hypotheses = [found for each in self.hypotheses if (found := self._on_the_map(each))]
        if history.cut:
            hypotheses = [each.after_cut() for each in hypotheses]
        search = _Search(query, keyframes, recent, config, censored=False)
        verdict = search.decide(words, views, hypotheses, history.moved)
        poster = search.repeated_object()
        if poster is not None and verdict.best_score < _SETTLED:  # it may have drawn the search astray
            query = without(query, poster, history.vocabulary)
            search = _Search(query, keyframes, recent, config, censored=True)
            second = search.decide(
                by_words(query, keyframes, recent, config), views, hypotheses, history.moved
            )
            verdict = max(verdict, second, key=lambda each: each.best_score)
        self.hypotheses = verdict.hypotheses
        return verdict

    def _on_the_map(self, hypothesis: Hypothesis) -> Hypothesis | None:
        """A hypothesis whose keyframe was erased or retired goes on from another of the same place."""
        if hypothesis.entry.info.id in self._keyframes.entries:
            return hypothesis
        trajectory = self._keyframes.trajectory(hypothesis.entry.info)
        if not trajectory.entries:
            return None
        entry = trajectory.nearest(hypothesis.entry.distance)
        return replace(hypothesis, entry=entry) if abs(entry.steps_from(hypothesis.entry)) <= ISLAND else None


class _Search:
    """Judges one keyframe."""

    def __init__(
        self, query: Keyframe, keyframes: KeyframeMap, recent: set[int], config: Config, censored: bool
    ) -> None:
        self._query, self._keyframes, self._recent, self._config = query, keyframes, recent, config
        self._compare = Comparer(query, keyframes, config, censored)

    def decide(
        self, by_words: Ranking, by_appearance: Ranking, hypotheses: list[Hypothesis], moved: float
    ) -> Verdict:
        config = self._config
        ahead = (
            self._follow(hypothesis, distance, moved)
            for hypothesis in hypotheses
            for distance in hypothesis.expected(moved)
        )
        followed = list(filter(None, ahead))
        similar = [row for row in by_words if row[1] >= config.min_similarity]
        proposals = [island_leaders(ranking, self._keyframes) for ranking in (similar, by_appearance)]
        judged = extend_hypotheses(hypotheses, self._evidences(followed, proposals), moved)
        candidates = tuple(self._loop(hypothesis, judged[0].score) for hypothesis in judged)
        loops = tuple(
            loop
            for loop in candidates
            if loop.score >= config.min_score and (loop.inliers or not config.geometric_only)
        )
        reason = None if loops else self._reason(judged, by_words)
        return Verdict(loops, candidates, reason, worth_following(judged))

    def repeated_object(self) -> Box | None:
        """What `decide` found in several places at once."""
        return repeated(self._compare.flat_objects())

    def _evidences(
        self, followed: list[KeyframeEntry], proposals: list[list[KeyframeEntry]]
    ) -> list[CandidateEvidence]:
        """Verify the hypotheses' places and a few new ones, which the channels take turns to propose."""
        places: list[list[KeyframeEntry]] = []
        for entry in followed:
            _group(places, entry)
        tracked = len(places)
        for entry in dict.fromkeys(entry for pair in zip_longest(*proposals) for entry in pair if entry):
            if len(places) < tracked + self._config.candidates or _place_of(places, entry):
                _group(places, entry)
        best = [max(place, key=self._merit) for place in places]
        promising = best[:tracked] + sorted(best[tracked:], key=self._likeness, reverse=True)[:_PROMISING]
        evidences = []
        for entry in best:
            features = self._compare.features(entry)
            normalised = (
                self._compare.normalised(entry)
                if entry in promising or features.weight
                else NormalisedScore()
            )
            aligned = features.aligned and self._likeness(entry) > 0
            evidences.append(
                CandidateEvidence(entry, features.weight, len(features.inliers) > 0, normalised, aligned)
            )
        return evidences

    def _merit(self, entry: KeyframeEntry) -> tuple[float, int]:
        features = self._compare.features(entry)
        return features.weight + math.log(self._likeness(entry) + 8), features.matches

    def _likeness(self, entry: KeyframeEntry) -> float:
        return sum(self._compare.agreement(entry))

    def _follow(self, hypothesis: Hypothesis, distance: float, moved: float) -> KeyframeEntry | None:
        """Climb the agreement along the hypothesis's trajectory, starting at `travel`."""
        trajectory = self._keyframes.trajectory(hypothesis.entry.info)
        entry = trajectory.nearest(distance)
        if entry.info.id in self._recent:
            entry = hypothesis.entry
        for _ in range(_CLIMB):
            around = (entry, *(trajectory.beside(entry, side * max(moved, 0.3)) for side in (1, -1)))
            best = max(
                (s for s in around if s.info.id not in self._recent),
                key=self._likeness,
                default=None,
            )
            if best is None or best is entry:
                return best
            entry = best
        return entry

    def _loop(self, hypothesis: Hypothesis, best_score: float) -> Loop:
        # A camera is in one place. A much weaker second match is a look-alike, or that place from afar.
        score = hypothesis.score * math.sqrt(hypothesis.score / best_score) if hypothesis.score else 0.0
        query, match = self._query, self._keyframes[hypothesis.entry.info.id]
        inliers = self._compare.features(hypothesis.entry).inliers
        evidence = Evidence.FEATURES if len(inliers) else Evidence.APPEARANCE
        pixels = query.features.pixels[inliers[:, 0]], match.features.pixels[inliers[:, 1]]
        return Loop(query.info, match.info, score, evidence, *pixels)

    def _reason(self, judged: list[Hypothesis], by_words: Ranking) -> Reason:
        config = self._config
        if len(self._recent) == len(self._keyframes):
            return Reason(Stage.AGE, "seconds of travel", self._query.clock / 1e9, config.min_age, "min_age")
        if not judged:
            best = by_words[0][1] if by_words else 0.0
            return Reason(Stage.RETRIEVAL, "best word score", best, config.min_similarity, "min_similarity")
        hypothesis = judged[0]
        features = self._compare.features(hypothesis.entry)
        on_its_way = hypothesis.score >= config.min_score / 2 and not config.geometric_only
        if len(features.inliers) or on_its_way:
            return Reason(Stage.CONSISTENCY, "score", hypothesis.score, config.min_score, "min_score")
        if features.matches < config.min_inliers:
            return Reason(
                Stage.MATCHING, "consistent matches", features.matches, config.min_inliers, "min_inliers"
            )
        return Reason(Stage.GEOMETRY, "inliers", features.inlier_count, config.min_inliers, "min_inliers")


def _place_of(places: list[list[KeyframeEntry]], entry: KeyframeEntry) -> list[KeyframeEntry] | None:
    return next((place for place in places if abs(entry.steps_from(place[0])) <= ISLAND), None)


def _group(places: list[list[KeyframeEntry]], entry: KeyframeEntry) -> None:
    if place := _place_of(places, entry):
        place.append(entry)
    else:
        places.append([entry])
