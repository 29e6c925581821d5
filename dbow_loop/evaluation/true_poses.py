"""True poses from a file or a bag, carried to each frame's stamp and camera."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import reduce
from itertools import islice
from pathlib import Path

import numpy as np

from dbow_loop.config import Config
from dbow_loop.errors import InputError
from dbow_loop.evaluation.bag_poses import BagPoses
from dbow_loop.evaluation.pair_list import span
from dbow_loop.frontend.rigs import parse_mountings
from dbow_loop.inputs.transforms import TransformBuffer
from dbow_loop.replay import Recording
from dbow_loop.replay.trajectory import Trajectory, read_trajectory

_EUROC = "state_groundtruth_estimate0/data.csv"
_OPENING = 60  # frames, within which every camera's mounting has arrived


@dataclass(frozen=True)
class TruePoses:
    name: str
    links: list[Trajectory | np.ndarray]  # their product is the pose
    of: str  # "camera" (the first), "body", or a frame of `transforms`
    transforms: TransformBuffer = field(default_factory=TransformBuffer)

    @classmethod
    def from_file(cls, path: Path, of: str | None) -> "TruePoses":
        if of not in (None, "camera", "body"):
            raise InputError(f"--truth-frame for a file is camera or body, not {of}")
        trajectory = read_trajectory(path)
        of_body = trajectory.euroc or path.absolute().match(_EUROC)
        return cls(str(path), [trajectory], of or ("body" if of_body else "camera"))

    @classmethod
    def from_bag(cls, bag: BagPoses, topic: str, of: str | None, camera: str) -> "TruePoses":
        if bag.is_tf(topic):
            root, links = bag.chain(topic, of or camera)
            return cls(f"{topic} from {root}", links, of or camera, bag.static_transforms())
        trajectory, child = bag.trajectory(topic)
        return cls(topic, [trajectory], of or child or "body", bag.static_transforms())

    @property
    def has_stamps(self) -> bool:
        return any(isinstance(link, Trajectory) and link.stamps_ns is not None for link in self.links)

    def serving(self, recording: Recording) -> "TruePoses":
        """Refuse before the run what would need another: --rate changes the run's stamps."""
        if self.has_stamps and not (recording.has_stamps or recording.rate):
            raise InputError(
                f"{self.name} goes by stamps, and the images have none; give their rate with --rate"
            )
        return self

    def at(self, stamps_ns: np.ndarray, indexes: np.ndarray | None = None) -> np.ndarray:
        """`indexes` are the frames' positions in their input, if they are not all of it."""
        links = [
            self._sampled(link, stamps_ns, indexes) if isinstance(link, Trajectory) else link
            for link in self.links
        ]
        poses = reduce(np.matmul, links)
        if np.isfinite(poses).all(axis=(1, 2)).sum() < 2:
            raise InputError(f"every frame falls into a gap of {self.name}")
        return np.asarray(poses)

    def carried(
        self, poses: np.ndarray, cameras: Sequence[str], recording: Recording, config: Config
    ) -> dict[str, np.ndarray]:
        """Each frame's pose of the "camera" and of the "body", as far as the mountings are known."""
        names = list(dict.fromkeys(cameras))
        mountings = _mountings(names[0], recording, config)
        found: dict[str, np.ndarray] = {}
        offsets = {name: self.transforms.lookup(self.of, name) for name in names}
        if self.of == "camera":
            offsets[names[0]] = np.eye(4)
        if (first := offsets[names[0]]) is None:
            found["body"], body = poses, np.eye(4)
        elif names[0] in mountings:
            body = first @ np.linalg.inv(mountings[names[0]])
            found["body"] = poses @ body
        known = {name: offset for name, offset in offsets.items() if offset is not None}
        if found:
            known = {name: body @ mounting for name, mounting in mountings.items()} | known
        if known.keys() >= set(names):
            return {"camera": poses @ np.array([known[name] for name in cameras])} | found
        if len(names) > 1:
            raise InputError(
                f"{self.name} serves several cameras only if each has a mounting; or give one --topic"
            )
        return found

    def _sampled(
        self, trajectory: Trajectory, stamps_ns: np.ndarray, indexes: np.ndarray | None
    ) -> np.ndarray:
        own, name = trajectory.stamps_ns, self.name
        if own is None:
            if indexes is not None:
                if (np.diff(indexes) <= 0).any() or indexes[-1] >= len(trajectory.poses):
                    raise InputError(
                        f"{name} has no stamps, so it must have a pose for each frame of one session"
                    )
                return trajectory.poses[indexes]
            if len(trajectory.poses) != len(stamps_ns):
                raise InputError(
                    f"{name} has {len(trajectory.poses)} poses without stamps, "
                    f"but the input has {len(stamps_ns)} frames"
                )
            return trajectory.poses
        if ((own[0] <= stamps_ns) & (stamps_ns <= own[-1])).sum() < max(2, 0.1 * len(stamps_ns)):
            raise InputError(
                f"the stamps of {name} ({span(own)}) do not overlap those of the images ({span(stamps_ns)})"
            )
        return trajectory.at(stamps_ns)


def trajectory_beside(path: Path) -> Path | None:
    folder = path.resolve()
    files = [
        path / name for name in ("truth/poses.txt", "groundtruth.txt", "poses.txt", f"mav0/{_EUROC}", _EUROC)
    ]
    if folder.parent.name == "sequences":  # KITTI keeps them apart
        files.append(folder.parent.parent / "poses" / f"{folder.name}.txt")
    if folder.parent.name == "mav0":
        files.append(folder.parent / _EUROC)
    return next((file for file in files if file.is_file()), None)


def _mountings(first_camera: str, recording: Recording, config: Config) -> dict[str, np.ndarray]:
    records = list(islice(recording.records(), _OPENING))
    first_camera = next((r.camera for r in records if r.auxiliaries.get("primary", True)), first_camera)
    given = {record.camera: record.auxiliaries.get("mounting") for record in records}
    given |= {name or first_camera: pose for name, pose in parse_mountings(config.mounting).items()}
    return {name: pose for name, pose in given.items() if pose is not None}
