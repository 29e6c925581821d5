"""Between the back end and the topics: whose pose is published, and when. The worker's thread calls it."""

import time
from functools import partial

import numpy as np
from rclpy.node import Node

from dbow_loop.config import Config
from dbow_loop.frame import Frame
from dbow_loop.graph.back_end import BackEnd
from dbow_loop.graph.pose_graph import View
from dbow_loop.ros.health import Health
from dbow_loop.ros.poses import Broadcaster, Poses
from dbow_loop.ros.worker import Worker

_UNWATCHED_SECONDS = 10.0  # between two paths that nobody subscribes to, while keyframes keep coming
_NOTHING = View(np.zeros(0, int), np.zeros((0, 4, 4)), np.zeros((0, 3)), np.zeros((0, 2, 3)))


class Tracking:
    def __init__(self, node: Node, config: Config, health: Health, broadcaster: Broadcaster | None) -> None:
        self._map_frame, self._health, self._broadcaster = config.map_frame, health, broadcaster
        self._poses = Poses(node, config.map_frame)
        self._drawer = Worker("drawing")  # a long path takes longer to write than a frame may wait
        self._drawer.start()
        self._worlds: dict[str, str] = {}  # each rig's odometry frame
        self._rig: str | None = None  # whose pose and path are published: the first camera's
        self._drawn: View | None = None
        self._is_changed = self._is_busy = False  # since the last view, and since the last tick
        self._asked = -_UNWATCHED_SECONDS

    def note(self, frame: Frame, world: str, is_keyframe: bool) -> None:
        if frame.odometry is not None:
            rig = frame.rig or frame.camera
            self._worlds[rig] = world.lstrip("/")
            if self._rig is None or frame.primary:
                self._rig = rig
            if is_keyframe:
                self.changed()

    def changed(self) -> None:
        self._is_changed = self._is_busy = True

    def publish(self, back_end: BackEnd) -> None:
        """After each frame with odometry, and each answer of the graph."""
        located = {rig: found for rig in self._worlds if (found := back_end.locate(rig))}
        own = located.get(self._rig) if self._rig is not None else None
        if own:
            self._poses.publish_pose(own)
        self._health.pose_is(bool(own.estimate and own.estimate.is_localized) if own else None)
        if self._broadcaster:
            # Of two rigs that name the same frame, the first camera's wins.
            frames = {
                self._worlds[rig]: located[rig] for rig in sorted(located, key=lambda r: r == self._rig)
            }
            for world in frames.keys() & {"", self._map_frame}:
                del frames[world]
                self._health.warn(
                    "tf", f"no transform from {self._map_frame} to odometry in the frame {world!r}"
                )
            self._broadcaster.set(frames)
        if back_end.view is not self._drawn:
            self._drawn = back_end.view
            self._drawer.add(
                partial(self._health.guarded(self._poses.publish_view), back_end.view or _NOTHING)
            )

    def tick(self, back_end: BackEnd) -> bool:
        """Ask for a new view if one is due, and return whether it was."""
        is_wanted = (
            self._poses.is_watched or not self._is_busy or time.monotonic() - self._asked > _UNWATCHED_SECONDS
        )
        self._is_busy = False
        if not (
            self._is_changed and is_wanted and self._rig is not None and back_end.ask_for_view(self._rig)
        ):
            return False
        self._is_changed, self._asked = False, time.monotonic()
        return True

    def close(self) -> None:
        self._drawer.stop()
        if self._broadcaster:
            self._broadcaster.close()
