"""The figures of a run. Shares are in percent, and None where they are undefined."""

from collections import Counter
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from dbow_loop.config import Config
from dbow_loop.evaluation.path_errors import Paths
from dbow_loop.evaluation.run import Pairs, Run
from dbow_loop.evaluation.truth import Label, Truth
from dbow_loop.replay.trajectory import poses_from
from dbow_loop.result import PoseKind, Stage

MISMATCH = "match"  # in place of a stage, for a frame whose loops are all false, too recent or retracted
LONGEST_DELAY = 15  # frames after its query, for a loop to count as found
_REVISIT_GAP_S, _REVISIT_GAP_FRAMES = 2.0, 3  # loop frames this close are one revisit


class Curve(NamedTuple):
    """What accepting every score from each threshold up would give, highest threshold first."""

    threshold: np.ndarray
    precision: np.ndarray
    recall: np.ndarray


def is_right(labels: np.ndarray) -> np.ndarray:
    return labels >= Label.NEAR


def best_scores(query: np.ndarray, score: np.ndarray, labels: np.ndarray, frames: int) -> np.ndarray:
    """For each frame, the highest score of a right pair; −∞ without one."""
    best = np.full(frames, -np.inf)
    np.maximum.at(best, query[is_right(labels)], score[is_right(labels)])
    return best


def revisits_of(truth: Truth) -> list[np.ndarray]:
    """The loop frames, in stretches."""
    frames = np.flatnonzero(truth.wanted)
    apart = (np.diff(frames) > _REVISIT_GAP_FRAMES) & (np.diff(truth.seconds[frames]) > _REVISIT_GAP_S)
    return np.split(frames, np.flatnonzero(apart) + 1) if len(frames) else []


def first_reports(loops: Pairs, labels: np.ndarray, frames: int) -> np.ndarray:
    """For each frame, the frame at which it first got a right loop; ∞ if it got none in time."""
    first, rows = np.full(frames, np.inf), is_right(labels) & (loops.delay <= LONGEST_DELAY)
    np.minimum.at(first, loops.query[rows], loops.query[rows] + loops.delay[rows])
    return first


def percent(part: float, whole: float) -> float | None:
    return round(100 * float(part) / float(whole), 1) if whole else None


@dataclass(eq=False)
class Evaluation:
    """A run beside its truth."""

    run: Run
    truth: Truth | None

    def __post_init__(self) -> None:
        loops, frames = self.run.loops, len(self.run.outcomes)
        self.labels, self.retracted_labels = self._labels(loops), self._labels(self.run.retracted)
        self.wanted = self.truth.wanted if self.truth else np.zeros(frames, bool)
        self.reported = first_reports(loops, self.labels, frames)
        self.found = self.wanted & np.isfinite(self.reported)
        self.missed = self.wanted & ~self.found
        has_path = self.run.path is not None and np.isfinite(self.run.path).any()
        self.paths = Paths(self.run, self.truth) if has_path else None
        self.curve = self._curve(self.run.candidates) if self.run.candidates is not None else None

    def _labels(self, pairs: Pairs) -> np.ndarray:
        return (
            self.truth.labels(pairs.query, pairs.match) if self.truth else np.full(len(pairs), Label.UNKNOWN)
        )

    def metrics(self) -> dict[str, Any]:
        """Everything, as JSON holds it."""
        run = self.run
        result: dict[str, Any] = {
            "run": str(run.folder),
            "frames": len(run.outcomes),
            "keyframes": len(run.positions) or None,
            "loops": len(run.loops),
            "retracted_loops": len(run.retracted),
        }
        if run.path is not None:
            result["frames_with_pose"] = int(np.isfinite(run.path[:, 0, 0]).sum())
        if self.truth:
            result |= self._against(self.truth) | (self.paths.figures if self.paths else {})
        result["stopped_by"] = self.stages(np.ones(len(run.outcomes), bool))
        result["milliseconds"] = {
            step: dict(
                zip(("p50", "p95", "p99", "max"), _percentiles(spent, [50, 95, 99, 100], 2), strict=True)
            )
            for step, spent in sorted(run.milliseconds.items(), key=lambda item: item[0] == "keyframe")
        }
        return result

    def stages(self, frames: np.ndarray) -> list[dict[str, Any]]:
        """Count these frames by what stopped them, in the order of the stages. A late loop undoes that."""
        stopped = np.setdiff1d(np.flatnonzero(frames), self.run.loops.query)
        outcomes = (self.run.outcomes[frame] for frame in stopped)
        counts = Counter((outcome.stage, outcome.parameter) for outcome in outcomes)
        return [
            {"stage": stage.value, "parameter": parameter or None, "frames": count}
            for stage in Stage
            for (name, parameter), count in sorted(counts.items())
            if name == stage.value
        ]

    def _against(self, truth: Truth) -> dict[str, Any]:
        retracted = int((self.retracted_labels == Label.FALSE).sum())  # a consumer may have acted on them
        right, false = is_right(self.labels).sum(), int((self.labels == Label.FALSE).sum()) + retracted
        at_once = self.found & (self.reported == np.arange(len(self.found)))
        revisits, curve = self._revisits(truth), self.curve
        result: dict[str, Any] = {
            "truth": truth.source,
            "criteria": truth.rule,
            "loop_frames": int(self.wanted.sum()),
            "precision": percent(right, right + false),
            "recall": percent(self.found.sum(), self.wanted.sum()),
            "keyframe_recall": percent(self.found.sum(), (self.wanted & self.run.is_keyframe).sum()),
            "recall_at_once": percent(at_once.sum(), self.wanted.sum()),
            "false_loops": false,
            "false_but_retracted": retracted,
            "recent_loops": int((self.labels == Label.RECENT).sum()),
            "unjudged_loops": int((self.labels == Label.UNKNOWN).sum()),
            "max_recall_at_full_precision": None,
            "average_precision": None,
            "revisits_found": sum(revisit["delay_frames"] is not None for revisit in revisits),
            "revisits": revisits,
            "missed_by": self.stages(self.missed),
        }
        if curve:
            result["max_recall_at_full_precision"] = percent(
                curve.recall[curve.precision == 1].max(initial=0), 1
            )
            result["average_precision"] = percent(np.diff(curve.recall, prepend=0) @ curve.precision, 1)
        if (pairs := self.run.candidates) is not None:
            wrong = pairs.score[truth.labels(pairs.query, pairs.match) == Label.FALSE]
            result["highest_wrong_score"] = float(wrong.max()) if len(wrong) else None
        judged = np.isin(np.arange(len(self.missed)), self.run.loops.query)
        if self.run.positions:  # a keyframe that nothing stopped had a loop, though it may be gone
            judged |= np.array([not outcome.stage for outcome in self.run.outcomes])
        if mismatched := int((self.missed & judged).sum()):
            result["missed_by"].append({"stage": MISMATCH, "parameter": None, "frames": mismatched})
        return result | self._pose_errors(truth)

    def _curve(self, pairs: Pairs) -> Curve | None:
        if not self.truth or not self.wanted.any():
            return None
        # A pair that was judged again in hindsight counts once, with its best score.
        order = np.argsort(-pairs.score, kind="stable")
        rows = order[np.unique(np.c_[pairs.query, pairs.match][order], axis=0, return_index=True)[1]]
        labels, score = self._labels(pairs)[rows], pairs.score[rows]
        right, false = score[is_right(labels)], score[labels == Label.FALSE]
        best = best_scores(pairs.query[rows], score, labels, len(self.wanted))[self.wanted]
        thresholds = np.unique(np.r_[right, false])[::-1]
        hits, errors, found = (
            len(scores) - np.searchsorted(np.sort(scores), thresholds) for scores in (right, false, best)
        )
        return Curve(thresholds, hits / (hits + errors), found / len(best))

    def _revisits(self, truth: Truth) -> list[dict[str, Any]]:
        revisits = []
        for stretch in revisits_of(truth):
            start, first = int(stretch[0]), self.reported[stretch].min()
            revisit: dict[str, Any] = {"first_frame": start, "last_frame": int(stretch[-1])}
            revisit |= {"delay_frames": None, "delay_seconds": None}
            if np.isfinite(first):
                seconds = truth.seconds[min(int(first), len(truth.seconds) - 1)] - truth.seconds[start]
                revisit |= {"delay_frames": int(first) - start, "delay_seconds": round(float(seconds), 2)}
            revisits.append(revisit)
        return revisits

    def _pose_errors(self, truth: Truth) -> dict[str, Any]:
        """Errors of the query's pose in the match's frame, over the right loops."""
        poses, loops = truth.poses.get((self.run.config or Config()).pose_frame), self.run.loops
        if poses is None:
            return {}
        known = np.isfinite(poses).all(axis=(1, 2))
        result: dict[str, Any] = {}
        for kind in (PoseKind.METRIC, PoseKind.DIRECTION):
            rows = is_right(self.labels) & (loops.kind == kind) & known[loops.query] & known[loops.match]
            result[f"{kind.name.lower()}_loops"] = int(rows.sum())
            if not rows.any():
                continue
            true = np.linalg.inv(poses[loops.match[rows]]) @ poses[loops.query[rows]]
            estimate = poses_from(loops.pose[rows])
            # Two rotations that are an angle a apart differ by √8 sin(a / 2), which is exact for small ones.
            chords = np.linalg.norm(estimate[:, :3, :3] - true[:, :3, :3], axis=(1, 2)) / np.sqrt(8)
            degrees = _percentiles(np.degrees(2 * np.arcsin(np.minimum(chords, 1))), [50, 95], 2)
            ours, theirs = estimate[:, :3, 3], true[:, :3, 3]
            if kind is PoseKind.METRIC:
                result["metres_median_p95"] = _percentiles(np.linalg.norm(ours - theirs, axis=1), [50, 95], 3)
                result["degrees_median_p95"] = degrees
            else:
                bearing = np.arctan2(
                    np.linalg.norm(np.cross(ours, theirs), axis=1), (ours * theirs).sum(axis=1)
                )
                result["direction_degrees_median_p95"] = degrees
                result["bearing_degrees_median_p95"] = _percentiles(np.degrees(bearing), [50, 95], 2)
        return result


def _percentiles(values: np.ndarray | list[float], ranks: list[int], decimals: int) -> list[float]:
    return list(np.percentile(values, ranks).round(decimals).tolist())
