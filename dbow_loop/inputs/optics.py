"""What comes with a camera's images: calibrations, depth and the right image."""

from collections.abc import Callable
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from dbow_loop.config import Config
from dbow_loop.errors import InputError
from dbow_loop.features.calibration import Calibration
from dbow_loop.features.calibration_file import read_calibration
from dbow_loop.frame import Frame
from dbow_loop.images import ImageSource
from dbow_loop.inputs.messages import calibration_from, depth_from, frame_name, stamp_of, stored_image
from dbow_loop.inputs.stamped import Stream, remember
from dbow_loop.inputs.topics import INFOS, Auxiliary, CameraTopics, Timing, depth_is_rectified
from dbow_loop.inputs.transforms import TransformBuffer
from dbow_loop.support import rigid

MAX_IMAGES = 128  # of each topic
STEREO_SHARE = 4  # of the tolerance: the rig's motion between the two images would pass for disparity
_COINCIDENT = np.array([0.001, 0.001])  # metres and radians: under a pixel


class _Info(NamedTuple):
    """One CameraInfo, as it describes the frames' pixels and the depth's."""

    image: Calibration | None = None
    depth: Calibration | None = None


class Optics:
    """`is_sole` says that a frame's topic has no other camera, whose messages could be taken for its own."""

    def __init__(
        self,
        config: Config,
        topics: CameraTopics,
        transforms: TransformBuffer,
        warn: Callable[[str], None],
        is_primary: bool = True,
    ) -> None:
        self._topics, self._transforms, self._warn = topics, transforms, warn
        self._timing = Timing.of(config)
        self._rectified = config.rectified(topics.frames)
        said = depth_is_rectified(topics.auxiliaries.get(Auxiliary.DEPTH, ""))
        self._depth_rectified = self._rectified if said is None else said
        self._from_file: Calibration | None = None  # the parameter's model of the depth, if not the image's
        if is_primary and config.calibration and self._depth_rectified != self._rectified:
            with suppress(InputError):  # the detector reports that
                self._from_file = read_calibration(
                    Path(config.calibration).expanduser(), self._depth_rectified
                )
        self._infos: dict[Auxiliary, dict[str, _Info]] = {kind: {} for kind in INFOS}  # by frame_id
        self._info_stamp = 0
        self._depths: dict[str, Stream[ImageSource]] = {}  # by frame_id
        self._rights = Stream[ImageSource](MAX_IMAGES, self._timing.span)
        self._last_stamp = 0

    @property
    def streams(self) -> list[Stream[ImageSource]]:
        return [self._rights, *self._depths.values()]

    def add(self, auxiliary: Auxiliary, message: Any) -> None:
        stamp, source = stamp_of(message), frame_name(message.header.frame_id)
        if auxiliary is Auxiliary.RIGHT:
            self._rights.add(stamp, stored_image(message).decode)
        elif auxiliary is Auxiliary.DEPTH:
            stream = self._depths.get(source) or Stream(MAX_IMAGES, self._timing.span)
            stream.add(stamp, depth_from(message))
            remember(self._depths, source, stream)
        else:
            remember(self._infos[auxiliary], source, self._read(auxiliary, message))
            if auxiliary is Auxiliary.CAMERA_INFO:
                self._info_stamp = stamp

    def places_depth(self, camera: str) -> bool:
        """Whether it is known from where some depth is seen, relative to the camera."""
        return any(not source or self._transforms.chain(camera, source) for source in self._depths)

    def lacks(self, auxiliary: Auxiliary, frame: Frame, is_sole: bool, is_starting: bool) -> bool:
        """Whether the topic's message for the frame may still come."""
        if auxiliary in INFOS:
            if not self._infos[auxiliary]:
                return is_starting
            is_own = auxiliary is Auxiliary.CAMERA_INFO
            return is_own and self._info(frame, is_sole) is None and self._info_stamp <= frame.stamp_ns
        streams = [self._rights]
        if auxiliary is Auxiliary.DEPTH:
            source = self._depth_frame(frame, is_sole)
            streams = list(self._depths.values()) if source is None else [self._depths[source]]
        if not any(stream.stamps for stream in streams):
            return is_starting
        return not any(stream.has_reached(frame.stamp_ns - self._timing.tolerance // 4) for stream in streams)

    def fields(self, frame: Frame, is_sole: bool, by_stamp: bool) -> dict[str, Any]:
        """What it adds to the frame. Without `by_stamp`, only what holds at any time."""
        stamp, tolerance = frame.stamp_ns, self._timing.tolerance
        info = self._info(frame, is_sole) or _Info()
        found: dict[str, Any] = {"rectified": self._rectified, "calibration": info.image}
        if not by_stamp:
            return found
        used = []
        if (source := self._depth_frame(frame, is_sole)) is not None:
            if depth := self._depths[source].nearest(stamp, tolerance):
                used.append(self._depths[source])
                found |= {"depth": depth[1], "depth_calibration": self._depth_calibration(source, info)}
        elif self._depths and is_sole:
            self._warn(self._explain_depth(frame))
        if is_sole and (right := self._rights.nearest(stamp, tolerance // STEREO_SHARE)):
            used.append(self._rights)
            latest = [_Info(), *self._infos[Auxiliary.RIGHT_INFO].values()][-1]
            found |= {"right": right[1], "right_calibration": latest.image}
        for stream in used:  # images are large. It takes two frames, because one stamp may be wrong
            stream.drop_before(min(stamp - tolerance, self._last_stamp - tolerance, *stream.stamps[-2:]))
        self._last_stamp = stamp
        return found

    def _read(self, auxiliary: Auxiliary, info: Any) -> _Info:
        try:
            return _Info(*(calibration_from(info, each) for each in (self._rectified, self._depth_rectified)))
        except InputError as error:
            self._warn(f"{auxiliary.value} of {self._topics.frames} is not used: {error}")
            return _Info()

    def _info(self, frame: Frame, is_sole: bool) -> _Info | None:
        infos = self._infos[Auxiliary.CAMERA_INFO]
        # Drivers often leave CameraInfo's frame_id empty, which is harmless while there is one camera.
        only = next(iter(infos.values())) if is_sole and len(infos) == 1 else None
        return infos.get(frame_name(frame.camera), only)

    def _depth_frame(self, frame: Frame, is_sole: bool) -> str | None:
        """The frame_id of the depth that is seen from where the image is."""
        if (camera := frame_name(frame.camera)) in self._depths:
            return camera
        for source in self._depths:
            offset = self._offset(camera, source)
            if (is_sole and not source) or (offset is not None and (offset <= _COINCIDENT).all()):
                return source
        return None

    def _offset(self, camera: str, source: str) -> np.ndarray | None:
        pose = self._transforms.lookup(camera, source)
        return None if pose is None else rigid.lengths(rigid.to_motion(pose))

    def _depth_calibration(self, source: str, info: _Info) -> Calibration | None:
        """The model of the depth's pixels, unless it is the image's."""
        own = self._infos[Auxiliary.DEPTH_INFO].get(source, _Info()).depth
        for model in (own, self._from_file, info.depth):
            if model is not None:
                same = info.image is not None and replace(model, placement=info.image.placement) == info.image
                return None if same else model
        return None

    def _explain_depth(self, frame: Frame) -> str:
        source = next(reversed(self._depths))
        where = "TF does not join the two"
        if (offset := self._offset(frame.camera, source)) is not None:
            where = f"TF puts it {1000 * offset[0]:.0f} mm and {np.degrees(offset[1]):.1f}° away"
        return f"depth is not used: {source!r} is not registered to the image's {frame.camera!r}; {where}"
