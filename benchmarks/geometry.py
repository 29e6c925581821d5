"""How good the poses of loops are."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from benchmarks.measuring import Figure
from benchmarks.rendered_rig import SOURCES, RenderedRig, drifting
from benchmarks.workload import OVERLAP, Workload
from dbow_loop import Config, Frame, LoopDetector
from dbow_loop.replay import open_input
from dbow_loop.replay.rendered import LAP_SECONDS, pose_at
from dbow_loop.replay.trajectory import read_trajectory
from dbow_loop.result import Loop, PoseKind, Stage
from dbow_loop.support import rigid

CHI_SQUARE_95 = 12.592  # with six degrees of freedom
_CHI_SQUARE_95_POSITION = 7.815
_DRIFT_SEEDS, _HALLS = 5, 3
_TRUTH_ERRORS = {"kitchen": 0.04, "euroc": 0.02}  # metres between passes
EXACT_RIG = {
    "rig_error_metres": 0.0,
    "rig_error_degrees": 0.0,
    "rig_error_share": 0.0,
}  # as a rendered one is


class Judged(NamedTuple):
    loops: list[tuple[Loop, np.ndarray]]  # each with its true pose
    rejected: int  # loops that the odometry ruled out


def real(workload: Workload) -> Iterator[Figure]:
    """From depth, from stereo, and from the true poses with drift. Errors are over the true loops."""
    for name, truth_error in _TRUTH_ERRORS.items():
        found = judged(open_input(workload.folder(name)), _true_poses(workload, name))
        yield from _metric_figures(name, found, workload.true_pairs(name))
        for what, allowed in (("", 0), (", allowing for the truth's own", truth_error)):
            yield Figure(
                f"{name}: errors inside the 95% bound{what}", inside_bound(found.loops, allowed), "%"
            )
    poses = _true_poses(workload, "kitti00")
    for seed in range(_DRIFT_SEEDS):
        pairs = zip(open_input(workload.folder("kitti00")), drifting(poses, seed), strict=True)
        found = judged((replace(frame, odometry=pose, mounting=np.eye(4)) for frame, pose in pairs), poses)
        yield from _metric_figures(f"kitti00, seed {seed}", found, workload.true_pairs("kitti00"))
        yield Figure(f"kitti00, seed {seed}: loops that the odometry rejected", found.rejected, "")


def covariance(_: Workload) -> Iterator[Figure]:
    for source in SOURCES:
        found = _rendered(source)
        yield from _metric_figures(f"rendered, {source}", found)
        yield Figure(f"rendered, {source}: errors inside the 95% bound", inside_bound(found.loops), "%")


def inside_bound(loops: list[tuple[Loop, np.ndarray]], truth_error: float = 0.0) -> float:
    """Per cent of the metric loops. `truth_error` is the truth's own 95% bound, in metres."""
    own = np.diag([truth_error**2 / _CHI_SQUARE_95_POSITION] * 3 + [0] * 3)
    squares = [
        (error := rigid.between(loop.pose.transform, truth))
        @ np.linalg.solve(loop.pose.covariance + own, error)
        for loop, truth in loops
        if loop.pose.kind is PoseKind.METRIC
    ]
    return float(100 * np.mean(np.array(squares) <= CHI_SQUARE_95))


def directions(workload: Workload) -> Iterator[Figure]:
    """From the calibration alone."""
    yield from _direction_figures("rendered", _rendered("calibration"))
    for name in ("kitchen", "euroc"):
        frames = (replace(frame, depth=None, right=None) for frame in open_input(workload.folder(name)))
        yield from _direction_figures(name, judged(frames, _true_poses(workload, name)))


def judged(frames: Iterable[Frame], truth: Sequence[np.ndarray] | np.ndarray, **parameters: float) -> Judged:
    with LoopDetector(Config(all_frames=True).updated(parameters)) as detector:
        results = list(detector.process_all(frames))
    loops = [loop for result in results for loop in result.loops]
    return Judged(
        [(loop, rigid.inverse(truth[loop.match.index]) @ truth[loop.query.index]) for loop in loops],
        sum(each.pose.why.startswith(Stage.ODOMETRY.value) for r in results for each in r.candidates),
    )


def _true_poses(workload: Workload, name: str) -> np.ndarray:
    poses = read_trajectory(workload.folder(name) / "truth" / "poses.txt").poses
    return np.array([rigid.checked(pose) for pose in poses])


def _rendered(source: str) -> Judged:
    """Two laps of each hall, sampled so that the second lap's frames fall between the first's."""
    halls = []
    for seed in range(_HALLS):
        rig, times = RenderedRig(seed), np.arange(0.1 * seed, 2 * LAP_SECONDS, 0.47)
        poses = [pose_at(seconds) for seconds in times]
        frames = (rig.frame(source, *at) for at in zip(poses, times, strict=True))
        halls.append(judged(frames, poses, **EXACT_RIG))
    return Judged([loop for hall in halls for loop in hall.loops], sum(hall.rejected for hall in halls))


def _metric_figures(what: str, found: Judged, pairs: np.ndarray | None = None) -> Iterator[Figure]:
    metric = [(loop, truth) for loop, truth in found.loops if loop.pose.kind is PoseKind.METRIC]
    yield _share(f"{what}: metric", len(metric), found)
    errors = [
        rigid.lengths(rigid.between(loop.pose.transform, truth)) * [1, 180 / np.pi]
        for loop, truth in metric
        if pairs is None or pairs[loop.query.index, loop.match.index] >= OVERLAP
    ]
    yield from _spread(what, errors, "position", "m")


def _direction_figures(what: str, found: Judged) -> Iterator[Figure]:
    errors = []
    for loop, truth in found.loops:
        if loop.pose.kind is PoseKind.DIRECTION:
            cosine = loop.pose.transform[:3, 3] @ truth[:3, 3] / np.linalg.norm(truth[:3, 3])
            turn = rigid.lengths(rigid.between(loop.pose.transform, truth))[1]
            errors.append(np.degrees([np.arccos(min(cosine, 1)), turn]))
    yield _share(f"{what}: with a direction", len(errors), found)
    yield from _spread(what, errors, "direction", "°")


def _share(what: str, count: int, found: Judged) -> Figure:
    return Figure(f"{what}, of {len(found.loops)} loops", 100 * count / max(len(found.loops), 1), "%")


def _spread(what: str, errors: list[np.ndarray], first: str, unit: str) -> Iterator[Figure]:
    """Each error is of `first` and of the rotation."""
    for name, share in (("median", 50), ("worst", 100)) if errors else ():
        shift, turn = np.percentile(errors, share, axis=0)
        yield Figure(f"{what}: {name} error of {first}", shift, unit)
        yield Figure(f"{what}: {name} error of rotation", turn, "°")
