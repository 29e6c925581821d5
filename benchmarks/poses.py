"""How good the poses of loops are: `python -m benchmarks.poses [--data DIR] [PART...]`."""

import argparse
import sys
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np

from benchmarks.rendered_rig import SOURCES, RenderedRig, drifting
from dbow_loop import Config, Frame, LoopDetector, rigid
from dbow_loop.replay import open_input
from dbow_loop.replay.rendered import LAP_SECONDS, pose_at
from dbow_loop.replay.trajectory import read_trajectory
from dbow_loop.result import Loop, PoseKind, Stage

CHI_SQUARE_95 = 12.592  # with six degrees of freedom
PARTS = ("kitchen", "euroc", "kitti00", "directions", "rendered")
Judged = list[tuple[Loop, np.ndarray]]  # each with its true pose


def judged(frames: Iterable[Frame], truth: Sequence[np.ndarray] | np.ndarray) -> Judged:
    with LoopDetector(Config(all_frames=True)) as detector:
        results = list(detector.process_all(frames))
    if rejected := sum(bool(r.reason and r.reason.stage is Stage.ODOMETRY) for r in results):
        print(f"  the odometry rejected the loops of {rejected} keyframes")
    loops = [loop for result in results for loop in result.loops]
    return [(loop, rigid.inverse(truth[loop.match.index]) @ truth[loop.query.index]) for loop in loops]


def metric_figures(loops: Judged) -> str:
    metric = [(loop.pose, truth) for loop, truth in loops if loop.pose.kind is PoseKind.METRIC]
    if not metric:
        return f"none of {len(loops)} loops is metric"
    errors = [rigid.between(pose.transform, truth) for pose, truth in metric]
    squares = [e @ np.linalg.solve(pose.covariance, e) for e, (pose, _) in zip(errors, metric, strict=True)]
    lengths = np.array([rigid.lengths(error) for error in errors]) * [1, 180 / np.pi]
    spread = ", ".join(
        f"{name} {metres:.3f} m {degrees:.2f}°"
        for name, (metres, degrees) in zip(
            ("median", "95%", "worst"), np.percentile(lengths, [50, 95, 100], axis=0), strict=True
        )
    )
    inside = np.mean(np.array(squares) <= CHI_SQUARE_95)
    share = len(metric) / len(loops)
    return f"{share:.0%} of {len(loops)} loops metric; {spread}; {inside:.1%} in the 95% bound"


def direction_figures(loops: Judged) -> str:
    errors = []
    for loop, truth in loops:
        if loop.pose.kind is PoseKind.DIRECTION:
            cosine = loop.pose.transform[:3, 3] @ truth[:3, 3] / np.linalg.norm(truth[:3, 3])
            errors.append(
                [np.arccos(min(cosine, 1)), rigid.lengths(rigid.between(loop.pose.transform, truth))[1]]
            )
    if not errors:
        return f"none of {len(loops)} loops has a direction"
    (direction, turn), (worst_direction, worst_turn) = np.degrees(np.percentile(errors, [50, 100], axis=0))
    return (
        f"{len(errors) / len(loops):.0%} of {len(loops)} loops have a direction; median {direction:.1f}°, "
        f"worst {worst_direction:.1f}°; rotation median {turn:.2f}°, worst {worst_turn:.2f}°"
    )


def rendered(source: str, seeds: Iterable[int]) -> Judged:
    """Two laps of each hall, sampled so that the second lap's frames fall between the first's."""
    loops = []
    for seed in seeds:
        rig, times = RenderedRig(seed), np.arange(0.1 * seed, 2 * LAP_SECONDS, 0.47)
        poses = [pose_at(seconds) for seconds in times]
        loops += judged((rig.frame(source, *at) for at in zip(poses, times, strict=True)), poses)
    return loops


def lines(part: str, data: Path, seeds: range) -> Iterator[str]:
    def truth(name: str) -> np.ndarray:
        return np.array(
            [rigid.checked(pose) for pose in read_trajectory(data / name / "truth/poses.txt").poses]
        )

    if part == "rendered":
        for source in SOURCES:
            yield f"rendered, {source}: {metric_figures(rendered(source, seeds[:3]))}"
    elif part == "directions":
        yield f"rendered, calibration alone: {direction_figures(rendered('calibration', seeds[:3]))}"
        for name in ("kitchen", "euroc"):
            frames = (replace(frame, depth=None, right=None) for frame in open_input(data / name))
            yield f"{name}, calibration alone: {direction_figures(judged(frames, truth(name)))}"
    elif part == "kitti00":
        poses = truth(part)
        for seed in seeds:
            pairs = zip(open_input(data / part), drifting(poses, seed), strict=True)
            frames = (replace(frame, odometry=odometry, mounting=np.eye(4)) for frame, odometry in pairs)
            yield f"kitti00, odometry, seed {seed}: {metric_figures(judged(frames, poses))}"
    else:
        yield f"{part}: {metric_figures(judged(open_input(data / part), truth(part)))}"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("parts", nargs="*", metavar="PART", help=f"of {', '.join(PARTS)} (default: all)")
    default = Path(__file__).resolve().parents[2] / "shared/data/sequences"
    parser.add_argument("--data", type=Path, default=default, help="the folder of the sequences")
    parser.add_argument("--first-seed", type=int, default=0)
    arguments = parser.parse_args()
    for part in arguments.parts or PARTS:
        if part not in PARTS or not (part == "rendered" or arguments.data.is_dir()):
            sys.exit(f"{part} is no part, or needs the sequences in {arguments.data}")
        for line in lines(part, arguments.data, range(arguments.first_seed, arguments.first_seed + 5)):
            print(line, flush=True)


if __name__ == "__main__":
    main()
