"""Sequences with their truth, and changed copies of them on which the defaults must still hold."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import cache
from pathlib import Path

import cv2
import numpy as np
from scipy.linalg import block_diag

from benchmarks.workload import LOOP, OVERLAP
from dbow_loop.frontend.timeline import SECOND
from dbow_loop.images import read_image, to_grey
from dbow_loop.replay import open_input
from dbow_loop.replay.rendered import Scene, pose_at


@dataclass(frozen=True)
class Footage:
    images: Sequence[np.ndarray]
    stamps_ns: np.ndarray
    truth: np.ndarray  # a row for each query, a column for each earlier frame

    @classmethod
    def read(cls, folder: Path) -> "Footage":
        records = list(open_input(folder).records())
        images = [to_grey(record.load().decode()) for record in records]
        stamps = np.array([record.stamp_ns for record in records])
        return cls(images, stamps, np.tril(read_image(folder / "truth" / "pairs.png"), -1))

    @property
    def wanted(self) -> np.ndarray:
        return (self.truth == LOOP).any(axis=1)

    def in_order(self, order: np.ndarray) -> "Footage":
        """These frames, at the usual rate."""
        both_ways = np.maximum(self.truth, self.truth.T)
        np.fill_diagonal(both_ways, OVERLAP)
        stamps = np.arange(len(order)) * int(np.median(np.diff(self.stamps_ns)))
        return Footage([self.images[i] for i in order], stamps, np.tril(both_ways[np.ix_(order, order)], -1))


def joined(parts: Sequence[Footage]) -> Footage:
    """One run through sequences of different places."""
    gaps = np.concatenate([np.diff(part.stamps_ns, prepend=part.stamps_ns[0] - SECOND) for part in parts])
    images = [image for part in parts for image in part.images]
    return Footage(images, gaps.cumsum(), block_diag(*(part.truth for part in parts)))


def _each(change: Callable[[np.ndarray, int], np.ndarray]) -> Callable[[Footage], Footage]:
    return lambda footage: replace(footage, images=[change(x, i) for i, x in enumerate(footage.images)])


def _dimmed(image: np.ndarray, index: int) -> np.ndarray:
    noise = np.random.default_rng(index).standard_normal(image.shape, np.float32)
    return cv2.convertScaleAbs(image * np.float32(0.3) + noise)


def _jpeg(image: np.ndarray, index: int) -> np.ndarray:
    return cv2.imdecode(cv2.imencode(".jpg", image, [cv2.IMWRITE_JPEG_QUALITY, 20])[1], cv2.IMREAD_GRAYSCALE)


@cache
def _rendering() -> np.ndarray:
    return Scene(seed=99).render(pose_at(1.0))


@cache
def _picture(width: int, height: int) -> np.ndarray:
    return cv2.resize(_rendering(), (width, height), interpolation=cv2.INTER_AREA)


def _pasted(image: np.ndarray, patch: np.ndarray, left: int, top: int) -> np.ndarray:
    image = image.copy()
    image[top : top + patch.shape[0], left : left + patch.shape[1]] = patch
    return image


def _rim(image: np.ndarray, index: int) -> np.ndarray:
    height, width = image.shape
    y, x = np.ogrid[-1 : 1 : height * 1j, -1 : 1 : width * 1j]
    return np.where(x * x + y * y < 3 / np.pi, image, _picture(width, height) // 4)


def _bonnet(image: np.ndarray, index: int) -> np.ndarray:
    height, width = image.shape
    return _pasted(image, _picture(width, height // 4), 0, height - height // 4)


def _clock(image: np.ndarray, index: int) -> np.ndarray:
    height, width = image.shape
    caption = np.zeros((60, 640), np.uint8)
    text = f"CAM 1  2020-06-15  14:{index // 60 % 60:02}:{index % 60:02}"
    cv2.putText(caption, text, (20, 42), cv2.FONT_HERSHEY_SIMPLEX, 1.1, (255,), 2, cv2.LINE_AA)
    return _pasted(image, cv2.resize(caption, (width, height // 8), interpolation=cv2.INTER_AREA), 0, 0)


def _poster(image: np.ndarray, index: int) -> np.ndarray:
    """Passes through the view, growing to a quarter of it, in 8 frames out of every 29."""
    if (progress := index % 29 / 7) > 1:
        return image
    height, width = image.shape
    poster = _picture(*(int(side * (0.4 + 0.1 * progress)) for side in (width, height)))
    return _pasted(image, poster, int(width * (0.05 + 0.4 * progress)), height // 5)


def _posters(image: np.ndarray, index: int) -> np.ndarray:
    """A quarter of every frame, each time somewhere else."""
    height, width = np.array(image.shape) // 2
    return _pasted(image, _picture(width, height), *np.random.default_rng(index).integers([width, height]))


def _changing_speed(footage: Footage) -> Footage:
    """From the first revisit on: twice the speed, a stop, half the speed, and so on."""
    start, strides = int(footage.wanted.argmax()), np.repeat([2, 0, 0.5, 1], [6, 6, 10, 6])
    later = start + np.resize(strides, 3 * len(footage.images)).cumsum().astype(int) - 2
    return footage.in_order(np.r_[:start, later[later < len(footage.images)]])


def _reordered(footage: Footage) -> Footage:
    """The second half in three stretches, the last one first."""
    frames = np.arange(len(footage.images))
    first, second = np.array_split(frames, 2)
    return footage.in_order(np.concatenate([first, *np.array_split(second, 3)[::-1]]))


def _detour(start: float, end: float) -> Callable[[Footage], Footage]:
    """Without a stretch of the first half, so that the second pass leaves the mapped route and rejoins it."""

    def without_stretch(footage: Footage) -> Footage:
        count = len(footage.images)
        return footage.in_order(np.r_[: round(start * count), round(end * count) : count])

    return without_stretch


def _with_mirror_image(footage: Footage) -> Footage:
    """Then a second building, which is the mirror image of the first."""
    return joined([footage, _each(lambda image, _: cv2.flip(image, 1))(footage)])


def _half(side: int) -> Callable[[Footage], Footage]:
    return _each(lambda image, _: np.ascontiguousarray(np.array_split(image, 2, axis=1)[side]))


def _vehicle(image: np.ndarray, index: int) -> np.ndarray:
    """Keeps ahead of the camera, and fills about a third of the view."""
    height, width = image.shape
    back = _picture(*(int(side * (0.58 + 0.04 * np.sin(index / 4))) for side in (width, height)))
    return _pasted(image, back, int(width * (0.2 + 0.06 * np.sin(index / 2.5))), height // 4)


def _billboard(image: np.ndarray, index: int) -> np.ndarray:
    """Two fifths of the view, in 5 frames out of every 37."""
    if index % 37 >= 5:
        return image
    height, width = image.shape
    size = (int(side * 0.63) for side in (width, height))
    return _pasted(image, _picture(*size), int(width * (0.3 - 0.05 * (index % 37))), height // 6)


def _gateway(image: np.ndarray, index: int) -> np.ndarray:
    """The same narrow frame passes through the view, in 9 frames out of every 41."""
    if (progress := index % 41 / 8) > 1:
        return image
    height, width = image.shape
    frame = _picture(width * 3 // 5, height * 9 // 10).copy()
    left, top, beam = int(width * 0.38 * (1 - progress)), height // 20, width // 14
    opening = np.s_[beam : frame.shape[0], beam : frame.shape[1] - beam]
    frame[opening] = image[top:, left:][opening]
    return _pasted(image, frame, left, top)


def _shaking(image: np.ndarray, index: int) -> np.ndarray:
    """Parts of the robot at both sides, which shake by half a percent of the view."""
    height, width = image.shape
    sides = np.tile(abs(np.linspace(-1, 1, width)) > 0.78, (height, 1))
    parts = np.dstack([_picture(width, height), sides.astype(np.uint8)])
    shift = np.random.default_rng(index).normal(0, 0.005 * width, 2)
    move = np.column_stack([np.eye(2), shift])
    picture, opaque = cv2.split(cv2.warpAffine(parts, move, (width, height), borderMode=cv2.BORDER_REFLECT))
    return np.where(opaque, picture, image)


def _blinking(image: np.ndarray, index: int) -> np.ndarray:
    """A pattern of dots is projected in every second frame."""
    if index % 2:
        return image
    dots = cv2.GaussianBlur((np.random.default_rng(0).random((400, 540)) < 0.012) * 600.0, (0, 0), 1)
    dots = np.roll(dots, np.random.default_rng(index).integers(4), axis=1)
    return cv2.addWeighted(image, 0.8, cv2.resize(dots, image.shape[::-1]), 1, 0, dtype=cv2.CV_8U)


def _dark(image: np.ndarray, index: int) -> np.ndarray:
    """Every 23rd frame shows nothing but the sensor's defects."""
    if index % 23 != 11:
        return image
    defects = np.random.default_rng(0).exponential(60, image.shape) - 300
    return cv2.convertScaleAbs(
        np.maximum(defects, 0) + np.random.default_rng(index).normal(10, 2, image.shape)
    )


def _dirt(image: np.ndarray, index: int) -> np.ndarray:
    """Dirt on the lens, and every 23rd frame faces a bare wall."""
    spots = cv2.GaussianBlur(np.random.default_rng(0).standard_normal((240, 320), np.float32), (0, 0), 2.5)
    clear = cv2.resize(np.clip(5 - 2.2 * spots / spots.std(), 0.2, 1), image.shape[::-1])
    noise = np.random.default_rng(index).standard_normal(image.shape, np.float32)
    return cv2.convertScaleAbs((image if index % 23 != 11 else 170) * clear + noise)


def _tiles(footage: Footage) -> Footage:
    """Instead, a straight run over a floor on which one of its images is printed again and again."""
    random = np.random.default_rng(len(footage.images))
    period, stride = random.integers(250, 520), random.integers(50, 130)
    floor = np.tile(cv2.resize(footage.images[len(footage.images) // 3], (period, period)), (3, 40))
    tops = (60 + random.normal(0, 6, 45).cumsum()).clip(0, 200).astype(int)
    views = [
        floor[top:, i * stride :][:480, :640] + random.normal(0, 2, (480, 640)) for i, top in enumerate(tops)
    ]
    truth = np.triu(np.tril(np.full((len(views),) * 2, OVERLAP, np.uint8), -1), -640 // stride)
    return Footage(
        [cv2.convertScaleAbs(view) for view in views], np.arange(len(views)) * SECOND * 2 // 5, truth
    )


def _zoomed(footage: Footage) -> Footage:
    """From the first revisit on, at twice the focal length."""
    start = footage.wanted.argmax() if footage.wanted.any() else len(footage.images) // 2

    def zoomed(image: np.ndarray, index: int) -> np.ndarray:
        height, width = image.shape
        centre = image[height // 4 : height * 3 // 4, width // 4 : width * 3 // 4]
        return image if index < start else cv2.resize(centre, (width, height))

    return _each(zoomed)(footage)


VARIATIONS: dict[str, Callable[[Footage], Footage]] = {
    "halved": _each(lambda image, _: cv2.resize(image, None, fx=0.5, fy=0.5, interpolation=cv2.INTER_AREA)),
    "doubled": _each(lambda image, _: cv2.resize(image, None, fx=2, fy=2)),
    "dimmed": _each(_dimmed),
    "blurred": _each(lambda image, _: cv2.GaussianBlur(image, (0, 0), image.size**0.5 / 280)),
    "jpeg": _each(_jpeg),
    "rim": _each(_rim),
    "bonnet": _each(_bonnet),
    "clock": _each(_clock),
    "poster": _each(_poster),
    "posters": _each(_posters),
    "speed": _changing_speed,
    "reordered": _reordered,
    "detour": _detour(0.345, 0.475),
    "early_detour": _detour(0.1, 0.3),
    "late_start": _detour(0, 0.25),
    "mirrored": _with_mirror_image,
    "left_half": _half(0),
    "right_half": _half(1),
    "vehicle": _each(_vehicle),
    "billboard": _each(_billboard),
    "gateway": _each(_gateway),
    "faint_gateway": _each(lambda image, index: _gateway(image // 6 + 120, index)),
    "dark": _each(_dark),
    "dirt": _each(_dirt),
    "tiles": _tiles,
    "shaking": _each(_shaking),
    "blinking": _each(_blinking),
    "zoomed": _zoomed,
}
