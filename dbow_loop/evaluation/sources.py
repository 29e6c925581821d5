"""Finding and reading the truth. It is read before a run, to fail early, and tied to the frames after."""

import re
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from functools import partial
from itertools import islice
from pathlib import Path

import numpy as np

from dbow_loop.config import Config
from dbow_loop.errors import InputError
from dbow_loop.evaluation import matrices
from dbow_loop.evaluation.bag_poses import BagPoses
from dbow_loop.evaluation.criteria import Criteria
from dbow_loop.evaluation.pair_list import listed_truth
from dbow_loop.evaluation.true_poses import TruePoses, trajectory_beside
from dbow_loop.evaluation.truth import PoseTruth, Truth
from dbow_loop.images import read_image
from dbow_loop.replay import Recording
from dbow_loop.replay.bag import Bag, bag_files
from dbow_loop.replay.folder import IMAGE_SUFFIXES
from dbow_loop.replay.number_table import NumberTable

# Odometry drifts, so a topic is taken unasked only if its name says that it is the truth.
_TRUTH_TOPIC = re.compile(r"ground_?truth|(^|[/_])(gt|mocap|vicon|optitrack)($|[/_])", re.IGNORECASE)
_NARROWEST_TRAJECTORY, _WIDEST_TRAJECTORY = 8, 100  # columns


class TruthSource:
    """The truth that the user names, or else the one that lies with the input."""

    def __init__(
        self, path: Path, recording: Recording, config: Config, named: str | None, frame: str | None
    ) -> None:
        self._recording, self._config, self._frame = recording, config, frame
        self._pairs: tuple[Path, Callable[[np.ndarray, Criteria], Truth]] | None = None
        self._poses: TruePoses | None = None
        self._remark = ""
        file = Path(named).expanduser() if named else path / "truth/pairs.png"
        if file.exists() and bag_files(file):
            raise InputError(
                f"{file} is a bag; --truth takes a file of poses or pairs, or a topic of the input"
            )
        bag = BagPoses(path) if isinstance(recording, Bag) and not file.is_file() else None
        topics = bag.names if bag else []
        self.hint = "give a file " + (f"or one of {', '.join(topics)} " if topics else "") + "with --truth"
        chosen = [
            topic
            for topic in topics
            if (topic.strip("/") == named.strip("/") if named else _TRUTH_TOPIC.search(topic))
        ]
        if file.is_file():
            self._read(file)
        elif bag and len(chosen) == 1:
            assert isinstance(recording, Bag)
            recording.withhold(chosen[0])
            self._poses = TruePoses.from_bag(bag, chosen[0], frame, next(recording.records()).camera)
        elif named:
            raise InputError(f"there is no truth {named}; {self.hint}")
        if not self._poses and (beside := trajectory_beside(path)):
            with self._dispensable_beside_pairs():
                self._poses = TruePoses.from_file(beside, frame).serving(recording)

    def __bool__(self) -> bool:
        return bool(self._pairs or self._poses)

    @property
    def poses(self) -> TruePoses | None:
        return self._poses

    def truth(self, stamps: Sequence[int], cameras: Sequence[str], criteria: Criteria) -> Truth:
        """Pairs decide what is a loop, if there are any; poses then only measure the loops' poses."""
        stamps_ns, names = np.array(stamps, np.int64), []
        poses: dict[str, np.ndarray] = {}
        if self._pairs:
            truth = self._pairs[1](stamps_ns, criteria)
            names.append(str(self._pairs[0]))
        if self._poses:
            with self._dispensable_beside_pairs():
                rig = self._poses.at(stamps_ns)
                poses = self._poses.carried(rig, cameras, self._recording, self._config)
                remark = "" if "camera" in poses else ", on which the camera's mounting is unknown"
                names.append(f"{self._poses.name} (poses of {self._poses.of}{remark})")
                if not self._pairs:
                    truth = PoseTruth(stamps_ns, poses.get("camera", rig), rig, criteria)
        truth.source, truth.poses = " and ".join(names) + self._remark, poses
        return truth

    @contextmanager
    def _dispensable_beside_pairs(self) -> Iterator[None]:
        try:
            yield
        except InputError as error:
            if not self._pairs:
                raise
            self._remark = f"; no poses, because {error}"

    def _read(self, path: Path) -> None:
        if path.suffix.lower() == ".mat":
            matrix = matrices.read_mat(path)
        elif path.suffix.lower() in IMAGE_SUFFIXES:
            matrix = read_image(path)
        else:
            table = NumberTable(path)
            first = np.array([row.cells for row in islice(table, 20)], float)
            if first.shape[1] == 2:
                self._pairs = path, partial(listed_truth, path, list(table))
                return
            width = first.shape[1]
            # KITTI's rows, too, are zeros and ones for as long as the camera stands.
            binary = np.isin(first, (1, *matrices.GRADES)).all() and (
                width != 12 or len(self._recording) == 12
            )
            if width == 1 or (width < _NARROWEST_TRAJECTORY and not binary):
                raise InputError(
                    f"{path} has {width} columns of numbers; a list of pairs has 2, "
                    "and a trajectory 8 or more (stamp x y z qx qy qz qw)"
                )
            if width <= _WIDEST_TRAJECTORY and not binary:
                self._poses = TruePoses.from_file(path, self._frame).serving(self._recording)
                return
            matrix = matrices.read_text(table)
        self._pairs = path, partial(matrices.matrix_truth, path, matrix)
