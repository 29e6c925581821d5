"""From a camera's image to what is kept of it: ORB features and a thumbnail."""

from dataclasses import dataclass
from pathlib import Path

import cv2
import numpy as np

from dbow_loop.config import Config
from dbow_loop.errors import ConfigError, DbowLoopError, FrameError
from dbow_loop.features.dense import make_thumbnail, scaled
from dbow_loop.features.keypoints import Features
from dbow_loop.features.orb import extract_orb
from dbow_loop.features.shading import without_shading
from dbow_loop.images import ImageSource, read_image, to_grey

MIN_SIDE = 48
_MIN_WORKING_PIXELS = 320 * 240  # below this, ORB's patch covers too much of the view
_MASK_MARGIN = 9  # working pixels, so that no corner of the masked thing's outline is left


@dataclass(frozen=True, eq=False)
class View:
    """An image that is ready for extraction. This much is done for every frame, so it is cheap."""

    grey: np.ndarray  # at the working size
    thumbnail: np.ndarray
    size: tuple[int, int]  # width and height of the original


@dataclass(frozen=True, eq=False)
class Description:
    """All that is kept of a keyframe's image. The rest is computed from it."""

    features: Features  # pixels are the original's
    thumbnail: np.ndarray
    size: tuple[int, int]

    @property
    def descriptors(self) -> np.ndarray:
        return self.features.descriptors


class Extractor:
    """Holds no state between images, so threads may share it."""

    def __init__(self, config: Config) -> None:
        self._count = config.features
        self._working_pixels = config.working_pixels
        self._mask = _read_mask(config.mask) if config.mask else None

    def describe(self, image: ImageSource) -> Description:
        return self.extract(self.view(image))

    def view(self, image: ImageSource) -> View:
        """Decode and scale an image, or raise FrameError."""
        grey = to_grey(image() if callable(image) else image)
        height, width = grey.shape
        if min(width, height) < MIN_SIDE:
            raise FrameError(f"the image is {width}×{height}; each side needs at least {MIN_SIDE} pixels")
        zoom = np.sqrt(np.clip(grey.size, _MIN_WORKING_PIXELS, self._working_pixels) / grey.size)
        grey = scaled(grey, *(max(MIN_SIDE, round(side * zoom)) for side in (width, height)))
        thumbnail = make_thumbnail(grey)
        if self._mask is not None:
            thumbnail = _painted_over(thumbnail, _sized_like(self._mask, thumbnail))
        if thumbnail.max() - thumbnail.min() < 4:
            raise FrameError("the image is blank")
        return View(grey, thumbnail, (width, height))

    def extract(self, view: View, static_mask: np.ndarray | None = None) -> Description:
        """Extract where neither the user's mask nor `static_mask`, a mask of any size, is 0."""
        mask = None if static_mask is None else _sized_like(static_mask, view.grey)
        if self._mask is not None:
            own = cv2.erode(
                _sized_like(self._mask, view.grey), np.ones((_MASK_MARGIN, _MASK_MARGIN), np.uint8)
            )
            mask = own if mask is None else mask & own
        grey = without_shading(view.grey, view.thumbnail)
        return Description(extract_orb(grey, self._count, mask, view.size), view.thumbnail, view.size)

    def unmasked(self, features: Features, size: tuple[int, int]) -> Features:
        """Drop those of a front end's features that the user's mask hides."""
        if self._mask is None:
            return features
        own = np.array(self._mask.shape[::-1])
        columns, rows = np.clip(((features.pixels + 0.5) * own / size).astype(np.intp), 0, own - 1).T
        return features[self._mask[rows, columns] != 0]


def _sized_like(mask: np.ndarray, image: np.ndarray) -> np.ndarray:
    return cv2.resize(mask, image.shape[::-1], interpolation=cv2.INTER_NEAREST)


def _read_mask(path: str) -> np.ndarray:
    try:
        grey = read_image(Path(path).expanduser())
    except (DbowLoopError, OSError) as error:
        raise ConfigError(f"parameter mask: {error}") from error
    if not grey.any():
        raise ConfigError(f"parameter mask: {path} is all black, which hides the whole image")
    # Relative to the brightest pixel, so that masks of 0 and 1 and masks saved as JPEG both work.
    return np.where(grey > grey.max() // 2, 255, 0).astype(np.uint8)


def _painted_over(thumbnail: np.ndarray, mask: np.ndarray) -> np.ndarray:
    return np.where(mask, thumbnail, np.uint8(cv2.mean(thumbnail, mask)[0]))
