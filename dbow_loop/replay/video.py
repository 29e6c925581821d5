"""A video file as frames."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import cv2
import numpy as np

from dbow_loop.errors import InputError
from dbow_loop.images import MAX_PIXELS
from dbow_loop.inputs.messages import RawImage
from dbow_loop.replay.recording import DEFAULT_CAMERA, SECOND_NS, Record, Recording

VIDEO_SUFFIXES = {
    ".avi",
    ".flv",
    ".m4v",
    ".mkv",
    ".mov",
    ".mp4",
    ".mpeg",
    ".mpg",
    ".mts",
    ".ts",
    ".webm",
    ".wmv",
}

_COUNT_TOLERANCE = 0.98  # some containers give only a duration, from which the count is estimated


class Video(Recording):
    """Frames are stamped with their time in the video. A codec needs them in order, so reading decodes."""

    description = "video"

    def __init__(self, path: Path) -> None:
        super().__init__()
        self._path = path
        with self._open() as capture:
            width, height = (
                int(capture.get(key)) for key in (cv2.CAP_PROP_FRAME_WIDTH, cv2.CAP_PROP_FRAME_HEIGHT)
            )
            if width * height > MAX_PIXELS:
                raise InputError(f"{path}: {width}x{height} is over the limit of {MAX_PIXELS:,} pixels")
            if not capture.grab():
                raise InputError(f"{path} has no frame that OpenCV can decode")
            self._count = max(1, int(capture.get(cv2.CAP_PROP_FRAME_COUNT)))
            self._period_ns = round(SECOND_NS / (capture.get(cv2.CAP_PROP_FPS) or 1))

    def __len__(self) -> int:
        return self._count

    def _read(self) -> Iterator[Record]:
        count, stamp_ns = 0, -self._period_ns
        with self._open() as capture:
            while (pixels := capture.read()[1]) is not None:
                shown_ns = round(capture.get(cv2.CAP_PROP_POS_MSEC) * 1000) * 1000
                # Older OpenCV reports 0 for the frames that the decoder held back until the end.
                stamp_ns = shown_ns if shown_ns > max(stamp_ns, -1) else stamp_ns + self._period_ns
                yield _record(count, stamp_ns, pixels)
                count += 1
        if stamp_ns + 2 * self._period_ns < _COUNT_TOLERANCE * self._count * self._period_ns:
            self.warn(f"{self._path} is cut short or damaged: read {count} of its {self._count} frames")

    @contextmanager
    def _open(self) -> Iterator[cv2.VideoCapture]:
        # Absolute, so that FFmpeg takes no name with a colon for a URL.
        capture = cv2.VideoCapture(str(self._path.absolute()), cv2.CAP_FFMPEG)
        try:
            yield capture
        finally:
            capture.release()


def _record(index: int, stamp_ns: int, pixels: np.ndarray) -> Record:
    height, width, channels = pixels.shape
    image = RawImage(pixels.reshape(-1), width, height, width * channels, "bgr8")
    return Record(f"frame {index}", stamp_ns, DEFAULT_CAMERA, lambda: image)
