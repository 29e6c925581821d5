"""All that touches the detector. After the start, only the worker's thread calls it."""

import time
from collections.abc import Callable, Sequence
from contextlib import suppress
from functools import partial

import numpy as np
from numba.core import event
from rclpy.impl.rcutils_logger import RcutilsLogger
from rclpy.node import Node
from std_msgs.msg import Header

from dbow_loop.config import Config
from dbow_loop.detector import LoopDetector
from dbow_loop.errors import FrameError, InputError
from dbow_loop.inputs.messages import stamp_of
from dbow_loop.result import KeyframeInfo, Loop
from dbow_loop.ros.camera import Joined
from dbow_loop.ros.health import Health
from dbow_loop.ros.markers import Markers
from dbow_loop.ros.outputs import Outputs
from dbow_loop.ros.tracking import Tracking

_TOP_LABELS = 5


class Jobs:
    def __init__(
        self,
        node: Node,
        config: Config,
        health: Health,
        markers: Markers,
        tracking: Tracking,
        queue: Callable[[Callable[[], None]], None],
    ) -> None:
        """`queue` hands a job to the worker, from any thread."""
        self._tracking = tracking
        self._log, self._health, self._markers = node.get_logger(), health, markers
        self._labels = None
        with event.install_listener("numba:compile", _CompileNotice(self._log)):
            if config.label_model:
                from dbow_loop.labels.model import LabelModel

                self._labels = LabelModel.load(config.label_model)
                self._labels.predict(np.random.default_rng(0).integers(0, 256, (256, 256), np.uint8))
            self._detector = LoopDetector(config, on_graph=partial(queue, self.follow_graph))
            self._detector.warm_up()
        self._noted: set[str] = set()
        self._outputs = Outputs(node, config.pose_frame, self._thumbnail)
        self._session: int | None = None
        self._report_state()

    def process(self, joined: Joined) -> None:
        try:
            started, frame = time.perf_counter(), joined.frame
            # A keyframe and its loops are committed when this returns, and nothing is published before.
            result = self._detector.process(frame)
            self._report_state()
            if keyframe := result.keyframe:
                self._outputs.publish(keyframe, result.loops, is_stored=not self._is_localizing)
                if frame.odometry is not None:
                    self._markers.add(keyframe, result.loops, frame.odometry, joined.world, frame.rig)
                self._name_place(keyframe)
            self._tracking.note(frame, joined.world, is_keyframe=result.keyframe is not None)
            self._retract(result.retracted)
            if frame.odometry is not None:
                self._tracking.publish(self._detector.back_end)
            self._health.processed(frame, result, not self._is_localizing, time.perf_counter() - started)
        finally:
            self.acknowledge(joined.header)

    def follow_graph(self) -> None:
        """Publish what the pose graph has found in the meantime."""
        back_end = self._detector.back_end
        back_end.poll()
        self._report_state()
        self._retract(back_end.take_retracted())
        self._tracking.publish(back_end)

    def tick(self) -> None:
        if self._tracking.tick(self._detector.back_end):
            self.follow_graph()

    def acknowledge(self, header: Header) -> None:
        self._outputs.acknowledge(header)

    def configure(self, config: Config) -> None:
        self._detector.config = config
        self.follow_graph()

    def erase(self, header: Header) -> None:
        key = header.frame_id, stamp_of(header)
        was_held = self._detector.erase(*key)
        if was_held:
            self._markers.erase(*key)
            self._tracking.changed()
        self._report_state()
        self._health.erased(*key, was_held)

    def reset(self) -> None:
        self._detector.reset()
        self.follow_graph()
        self._log.info(f"reset: the map has {len(self._detector)} keyframes")

    def close(self) -> None:
        self._detector.close()
        self._retract(self._detector.back_end.take_retracted())  # by the last solution
        self._outputs.flush()

    @property
    def _is_localizing(self) -> bool:
        return self._detector.config.localization or self._detector.fault is not None

    def _retract(self, loops: Sequence[Loop]) -> None:
        if loops:
            self._outputs.retract(loops, self._detector.session)
            self._markers.retract(loops)
            self._tracking.changed()
            self._health.retracted(loops)

    def _thumbnail(self, keyframe: KeyframeInfo) -> np.ndarray | None:
        with suppress(InputError):  # a keyframe of features has none
            return self._detector.thumbnail(keyframe)
        return None

    def _name_place(self, keyframe: KeyframeInfo) -> None:
        if self._labels and (thumbnail := self._thumbnail(keyframe)) is not None:
            with suppress(FrameError):  # a flat image is like no place
                self._outputs.name_place(keyframe, self._labels.predict(thumbnail, top=_TOP_LABELS))

    def _report_state(self) -> None:
        detector = self._detector
        for note in detector.notes:
            if note not in self._noted:
                self._noted.add(note)
                self._log.warning(note)
        if detector.session != self._session:
            self._session = detector.session
            self._markers.clear()
            self._outputs.start_session(detector.session)
        mode = "localization" if self._is_localizing else "mapping"
        self._health.map_is(mode, detector.session, len(detector), detector.fault)


class _CompileNotice(event.Listener):
    """Explains a slow start. numba raises the event only for a kernel that its cache lacks."""

    def __init__(self, log: RcutilsLogger) -> None:
        self._log = log

    def on_start(self, _: event.Event) -> None:
        self._log.warning("compiling kernels for this machine; later starts will be quick", once=True)

    def on_end(self, _: event.Event) -> None:
        pass
