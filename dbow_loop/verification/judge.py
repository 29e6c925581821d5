"""One camera's loop hypotheses, and the loops that they give: now, and in hindsight."""

import math
from dataclasses import dataclass, field, replace
from typing import NamedTuple

import numpy as np

from dbow_loop.config import Config
from dbow_loop.frontend.history import OLDER, CameraHistory, is_cut
from dbow_loop.keyframe import Keyframe, KeyframeEntry
from dbow_loop.map.keyframe_map import KeyframeMap
from dbow_loop.result import Evidence, Loop, Reason, Stage
from dbow_loop.verification.filter import COLUMNS, LONGEST_DELAY, REACH, ROW, advance
from dbow_loop.verification.pair_evidence import PLENTY
from dbow_loop.verification.pose import with_pose
from dbow_loop.verification.search import Candidate, Prediction, promise
from dbow_loop.verification.weights import WEIGHTS

_PLACES = 3  # that are followed, and that a keyframe reports
_WORTH_FOLLOWING = 0.15  # promise, or belief
_MEMORY = 10  # steps over which a camera's kind of scene is learnt


class Verdict(NamedTuple):
    loops: tuple[Loop, ...]
    candidates: tuple[Loop, ...]
    reason: Reason | None


@dataclass(eq=False)
class _Judged:
    """A keyframe that hindsight can still reach."""

    query: Keyframe
    candidates: list[Candidate]  # one for each of its rows in the filter's table
    promises: list[float] = field(default_factory=list)  # of each, that it is worth looking there again
    posed: dict[int, Loop] = field(default_factory=dict)  # by their place among those
    reported: list[KeyframeEntry] = field(default_factory=list)


class Judge:
    """Judges the keyframes of one camera in turn."""

    def __init__(self, keyframes: KeyframeMap) -> None:
        self._keyframes, self._weights = keyframes, WEIGHTS
        self._judged: list[_Judged] = []
        self._table = np.zeros(0, ROW)
        self._earlier_scores = np.zeros(0)  # before the newest keyframe was weighed
        self._scatter, self._cut_rate = 0.35, 0.0

    @property
    def newest(self) -> tuple[list[Candidate], np.ndarray]:
        """The last keyframe's candidates, and their rows."""
        candidates = self._judged[-1].candidates if self._judged else []
        return candidates, self._table[len(self._table) - len(candidates) :]

    def predictions(self, moved: float) -> list[Prediction]:
        candidates, rows = self.newest
        promises = self._judged[-1].promises if self._judged else []
        return [
            Prediction(
                candidates[i].entry, rows[i]["position"] + rows[i]["velocity"] * moved, rows[i]["cells"] > 0
            )
            for i in sorted(range(len(promises)), key=lambda i: -promises[i])[:_PLACES]
            if promises[i] > _WORTH_FOLLOWING
        ]

    def weigh(
        self, query: Keyframe, candidates: list[Candidate], history: CameraHistory, config: Config
    ) -> None:
        """Move the filter on by one keyframe."""
        while len(self._judged) > 1 and query.info.index - self._judged[0].query.info.index > LONGEST_DELAY:
            self._table = self._table[len(self._judged.pop(0).candidates) :]
        rate = history.moved / _MEMORY
        for each in candidates:
            if not math.isnan(each.patches.scatter):
                self._scatter += (each.patches.scatter - self._scatter) * rate / len(candidates)
        frame = (
            query.info.index,
            history.moved,
            history.cut,
            self._cut_rate,
            self._scatter,
            history.still,
            history.lasting,
        )
        self._cut_rate += (history.cut - self._cut_rate) * rate
        rows = np.zeros((len(candidates), len(COLUMNS)))
        for row, (entry, features, patches) in zip(rows, candidates, strict=True):
            place = (
                entry.info.session,
                entry.info.camera,
                entry.distance,
                self._crosses_cut(entry, features.matches, config),
            )
            measured = *frame, *place, features.matches, *features[2:-1], *features.overlay, *patches
            row[: len(measured)] = measured
        self._judged.append(_Judged(query, candidates))
        self._earlier_scores = self._table["score"].copy()
        self._table = np.concatenate([self._table.view(float), rows.ravel()]).view(ROW)
        self._advance()
        before = self._judged[-2].promises if self._judged[1:] else []
        for i, (back, belief) in enumerate(self.newest[1][["back", "belief"]].tolist()):
            own = promise(candidates[i]) + belief / _MEMORY
            inherited = max(before[i - int(back)], 0.0) * (1 - 1.5 * rate) if back else 0.0
            self._judged[-1].promises.append(inherited + own * (history.moved if back else 1))

    def verdict(self, no_candidate: Reason, config: Config) -> Verdict:
        """Accept what has reached `min_score`, with its pose, unless the odometry rules it out."""
        newest, rows = self._judged[-1], self.newest[1]
        rejected: dict[int, Reason] = {}
        while unposed := [i for i in self._accepted(newest, rows, config) if i not in newest.posed]:
            if reason := self._pose(newest, rows, unposed[0], config):
                rejected[unposed[0]] = reason
                self._table["score"][: len(self._earlier_scores)] = self._earlier_scores
                self._advance()  # so that it does not outshine the true place
        loops = self._report(newest, rows, config)
        ranked = self._distinct(newest, rows)
        candidates = [self._loop(newest, rows, i, config) for i in dict.fromkeys([*ranked, *rejected])]
        late = self._late_loops(config)
        reason = None
        if not loops:
            reason = next(iter(rejected.values()), no_candidate)
            if ranked and not rejected:
                reason = _reason(newest.candidates[ranked[0]], candidates[0].score, config)
        return Verdict((*loops, *late), (*candidates[:_PLACES], *late), reason)

    def _crosses_cut(self, entry: KeyframeEntry, matches: int, config: Config) -> bool:
        """Whether the old trajectory has a cut between `entry` and the hypothesis that leads there."""
        candidates, rows = self.newest
        beliefs = zip(candidates, rows["belief"].tolist(), strict=True)
        near = [
            (belief, each.entry) for each, belief in beliefs if abs(each.entry.steps_from(entry)) <= REACH
        ]
        belief, start = max(near, key=lambda pair: pair[0], default=(0, entry))
        if belief < _WORTH_FOLLOWING or matches >= PLENTY:  # it would decide nothing
            return False
        trajectory = self._keyframes.trajectory(entry.info)
        low, high = sorted((int(start.distance), int(entry.distance)))
        for step in range(low + 1, high + 1):
            after, last, older = (
                self._keyframes[trajectory.nearest(step - back).info.id] for back in (0, 1, OLDER)
            )
            if after is not last and is_cut(after, last, older, config):
                return True
        return False

    def _advance(self) -> None:
        end = len(self._table)
        start = end - len(self._judged[-1].candidates)
        before = start - len(self._judged[-2].candidates) if len(self._judged) > 1 else start
        advance(self._table, before, start, end, self._weights)

    def _late_loops(self, config: Config) -> list[Loop]:
        scores = self._table["score"][: len(self._earlier_scores)]
        risen = ((scores > self._earlier_scores) & (scores >= config.min_score)).tolist()
        late, end = [], 0
        for judged in self._judged[:-1]:
            start, end = end, end + len(judged.candidates)
            if any(risen[start:end]) and judged.query.info.id in self._keyframes.entries:
                late += self._report(judged, self._table[start:end], config)
        return late

    def _report(self, judged: _Judged, rows: np.ndarray, config: Config) -> list[Loop]:
        """The accepted loops, in places that the keyframe has not reported yet."""
        loops = []
        for i in self._accepted(judged, rows, config):
            entry = judged.candidates[i].entry
            new = len(judged.reported) < _PLACES and self._apart(entry, judged.reported)
            if new and (i in judged.posed or not self._pose(judged, rows, i, config)):
                judged.reported.append(entry)
                loops.append(self._loop(judged, rows, i, config))
        return loops

    def _accepted(self, judged: _Judged, rows: np.ndarray, config: Config) -> list[int]:
        return [
            i
            for i in self._distinct(judged, rows)
            if rows["score"][i] >= config.min_score
            and (
                len(judged.candidates[i].features.inliers) >= config.min_inliers or not config.geometric_only
            )
        ]

    def _distinct(self, judged: _Judged, rows: np.ndarray) -> list[int]:
        """The best candidate of each of the best few places, best first."""
        chosen: dict[int, KeyframeEntry] = {}
        for i in np.argsort(-rows["score"], kind="stable").tolist():
            entry = judged.candidates[i].entry
            if entry.info.id in self._keyframes.entries and self._apart(entry, list(chosen.values())):
                chosen[i] = entry
        return list(chosen)[:_PLACES]

    def _apart(self, entry: KeyframeEntry, others: list[KeyframeEntry]) -> bool:
        return all(abs(entry.steps_from(other)) > self._weights.place_length for other in others)

    def _pose(self, judged: _Judged, rows: np.ndarray, i: int, config: Config) -> Reason | None:
        """Give a candidate its pose. Returns why the odometry rules it out, if it does."""
        loop = self._loop(judged, rows, i, config)
        judged.posed[i], reason = with_pose(loop, judged.query, self._keyframes, config)
        if reason:
            rows["vetoed"][i], rows["score"][i] = True, 0
        return reason

    def _loop(self, judged: _Judged, rows: np.ndarray, i: int, config: Config) -> Loop:
        score = max(float(rows["score"][i]), 0.0)
        if i in judged.posed:
            return replace(judged.posed[i], score=score)
        query, (entry, features, _) = judged.query, judged.candidates[i]
        if len(features.inliers) < config.min_inliers:
            return Loop(query.info, entry.info, score, Evidence.APPEARANCE, *np.empty((2, 0, 2), np.float32))
        own, theirs = features.inliers.T
        pixels = query.features.pixels[own], self._keyframes[entry.info.id].features.pixels[theirs]
        return Loop(query.info, entry.info, score, Evidence.FEATURES, *pixels)


def nothing_to_judge(query: Keyframe, any_old: bool, word_score: float, config: Config) -> Reason:
    """Why a keyframe may have no candidate."""
    if not any_old:
        return Reason(Stage.AGE, "seconds of travel", query.clock / 1e9, config.min_age, "min_age")
    return Reason(Stage.RETRIEVAL, "best word score", word_score, config.min_similarity, "min_similarity")


def _reason(best: Candidate, score: float, config: Config) -> Reason:
    matches, inliers = best.features.matches, len(best.features.inliers)
    if inliers >= config.min_inliers or (score >= config.min_score / 2 and not config.geometric_only):
        return Reason(Stage.CONSISTENCY, "score", score, config.min_score, "min_score")
    if matches < config.min_inliers:
        return Reason(Stage.MATCHING, "consistent matches", matches, config.min_inliers, "min_inliers")
    if not inliers:  # better candidates had the second looks
        return Reason(Stage.CONSISTENCY, "score", score, config.min_score, "min_score")
    return Reason(Stage.GEOMETRY, "inliers", inliers, config.min_inliers, "min_inliers")
