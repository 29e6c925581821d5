"""The truth of a run that localises: the true poses of its frames, and those of the map's keyframes."""

from dataclasses import dataclass
from pathlib import Path

import numpy as np

from dbow_loop.config import Config
from dbow_loop.errors import InputError
from dbow_loop.evaluation.criteria import Criteria
from dbow_loop.evaluation.true_poses import TruePoses
from dbow_loop.evaluation.truth import Label, PoseTruth, Truth
from dbow_loop.graph.service import solve_map
from dbow_loop.map.store import Store
from dbow_loop.replay import Recording
from dbow_loop.replay.recording import SECOND_NS
from dbow_loop.result import KeyframeInfo

_BETWEEN_SESSIONS = 10**6 * SECOND_NS  # longer than any `recent`


@dataclass(frozen=True, eq=False)
class MappedKeyframes:
    infos: list[KeyframeInfo]
    poses: np.ndarray  # of the body in the map frame, or NaN

    @classmethod
    def read(cls, path: Path, planar: bool) -> "MappedKeyframes":
        with Store.inspect(path) as store:
            infos = list(store.keyframes())
            keys, solved, frames = store.poses() or solve_map(store, planar).solution()
        placed = dict(zip(keys[frames == 0].tolist(), solved[frames == 0], strict=True))
        unknown = np.full((4, 4), np.nan)
        return cls(infos, np.reshape([placed.get(info.id, unknown) for info in infos], (-1, 4, 4)))

    @property
    def positions(self) -> dict[tuple[int, int], int]:
        """By session and index. They are below -1, and so count from the end of `MapTruth.poses`."""
        return {(info.session, info.index): row - len(self.infos) - 1 for row, info in enumerate(self.infos)}

    def true_poses(self, truth: TruePoses, recording: Recording, config: Config) -> dict[str, np.ndarray]:
        if not self.infos:
            raise InputError("the map has no keyframes")
        stamps_ns = np.array([info.stamp_ns for info in self.infos], np.int64)
        rig = truth.at(stamps_ns, np.array([info.index for info in self.infos]))
        return truth.carried(rig, [info.frame_id for info in self.infos], recording, config)

    def true_poses_beside(
        self, truth: TruePoses, recording: Recording, config: Config
    ) -> dict[str, np.ndarray]:
        """From the truth of a later recording, which may hold them if their stamps cannot be mistaken."""
        stamps_ns = [record.stamp_ns for record in recording.records()]
        first, last = min(stamps_ns), max(stamps_ns)
        if not truth.has_stamps or any(first <= info.stamp_ns <= last for info in self.infos):
            raise InputError("no stamps tell the map's sessions from this one")
        return self.true_poses(truth, recording, config)


class MapTruth(Truth):
    """A loop is a frame and a keyframe of the map whose true poses are close."""

    def __init__(
        self,
        stamps_ns: np.ndarray,
        run: Truth,
        keyframes: MappedKeyframes,
        mapped: dict[str, np.ndarray],
        criteria: Criteria,
    ) -> None:
        super().__init__(stamps_ns)
        own, self.source = run.poses, run.source
        if not (names := [name for name in own if name in mapped]):
            raise InputError("the two truths are of different parts of the robot; check --truth-frame")
        self.keyframes, self._count = keyframes, len(keyframes.infos)
        earlier = np.diff([info.stamp_ns for info in keyframes.infos]).clip(0, _BETWEEN_SESSIONS)
        steps = np.r_[0, earlier, _BETWEEN_SESSIONS, np.diff(stamps_ns)].astype(np.int64)
        poses = np.concatenate([mapped[names[0]], own[names[0]]])
        self._both = PoseTruth(steps.cumsum(), poses, poses, criteria)
        self.rule = f"with a keyframe of the map, {self._both.rule}"
        partners = self._both.partners[self._count :]
        self.partners = np.where((partners >= 0) & (partners < self._count), partners - self._count - 1, -1)
        gap = np.full((1, 4, 4), np.nan)
        self.poses = {name: np.concatenate([own[name], mapped[name], gap]) for name in names}

    @property
    def wanted(self) -> np.ndarray:
        return self.partners < -1

    def labels(self, query: np.ndarray, match: np.ndarray) -> np.ndarray:
        return np.where(match == -1, Label.UNKNOWN, self._labels(query, match))

    def _labels(self, query: np.ndarray, match: np.ndarray) -> np.ndarray:
        labels = self._both.labels(query + self._count, match + self._count + (match < 0))
        # The robot may start where the map ended, which is no case of not having left.
        return np.where((match < 0) & (labels == Label.RECENT), Label.LOOP, labels)
