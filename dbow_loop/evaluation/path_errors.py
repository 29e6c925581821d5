"""How far a run's trajectory is from the true one."""

from typing import Any

import numpy as np

from dbow_loop.evaluation.map_truth import MapTruth
from dbow_loop.evaluation.run import Run
from dbow_loop.evaluation.truth import Truth
from dbow_loop.support import rigid


def laid_on(
    places: np.ndarray, true: np.ndarray, by: tuple[np.ndarray, np.ndarray] | None = None
) -> np.ndarray:
    """Move positions rigidly to best fit the true ones, or so that the pair `by` does. NaN stays."""
    ours, theirs = by or (places, true)
    known = np.isfinite(ours + theirs).all(axis=1)
    if known.sum() < 3:
        return np.full_like(places, np.nan)
    motion = rigid.alignment(ours[known], theirs[known])
    return places @ motion[:3, :3].T + motion[:3, 3]


def distances(places: np.ndarray, true: np.ndarray) -> np.ndarray:
    """Where both are known."""
    metres = np.linalg.norm(places - true, axis=1)
    return metres[np.isfinite(metres)]


def root_mean_square(values: np.ndarray) -> float:
    return float(np.sqrt(np.mean(values**2)))


class Paths:
    """The positions of the body at each frame, as the odometry, the run and the truth have them.

    With a truth they are in its frame. A run that localises is laid on it as its map is, so it cannot hide
    an error in its own alignment.
    """

    def __init__(self, run: Run, truth: Truth | None) -> None:
        assert run.path is not None and run.odometry is not None
        self.corrected, frames = run.path[:, :3, 3], len(run.path)
        first = np.argmax(np.isfinite(self.corrected[:, 0]))
        self.odometry = (run.path[first] @ rigid.inverse(run.odometry[first]) @ run.odometry)[:, :3, 3]
        self.true: np.ndarray | None = None
        self.figures: dict[str, Any] = {}
        if not truth or (poses := truth.poses.get("body", truth.poses.get("camera"))) is None:
            return
        true = poses[:frames, :3, 3]
        odometry, corrected = laid_on(self.odometry, true), laid_on(self.corrected, true)
        if not len(distances(corrected, true)):
            return
        for name, places in (("odometry_error", odometry), ("trajectory_error", corrected)):
            self.figures[name] = round(root_mean_square(distances(places, true)), 6)
        if isinstance(truth, MapTruth):
            in_map = laid_on(self.corrected, true, (truth.keyframes.poses[:, :3, 3], poses[frames:-1, :3, 3]))
            if len(errors := distances(in_map, true)):
                corrected = in_map
                self.figures["localization_median_max"] = np.percentile(errors, [50, 100]).round(3).tolist()
        self.odometry, self.corrected, self.true = odometry, corrected, true
