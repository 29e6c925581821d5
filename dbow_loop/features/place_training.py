"""Fitting a place model to the images of one site, which the detector will then see again."""

from collections.abc import Sequence

import cv2
import numpy as np

from dbow_loop.errors import InputError
from dbow_loop.features.dense import SIDE, make_thumbnail
from dbow_loop.features.place_model import PlaceModel

MIN_IMAGES = 20
MAX_IMAGES = 2000  # thumbnails worth keeping: 130 MB
_MIN_VIEWS = 600  # for PCA's 256 dimensions
# A site has few places, and whitening all their differences would put each view equally far from all others.
_WHITENED = 10


def fit_to_site(thumbnails: Sequence[np.ndarray], seed: int = 0) -> PlaceModel:
    """Few images are made up to enough by crops and mirrors of them."""
    if len(thumbnails) < MIN_IMAGES:
        raise InputError(f"a place model needs {MIN_IMAGES} images or more, not {len(thumbnails)}")
    random = np.random.default_rng(seed)
    more = [_varied(thumbnails[i % len(thumbnails)], random) for i in range(len(thumbnails), _MIN_VIEWS)]
    return PlaceModel.fit([*thumbnails, *more], seed, _WHITENED)


def _varied(thumbnail: np.ndarray, random: np.random.Generator) -> np.ndarray:
    height, width = (SIDE * random.uniform(0.6, 1, 2)).astype(int)
    top, left = random.integers(0, [SIDE - height + 1, SIDE - width + 1])
    crop = make_thumbnail(thumbnail[top : top + height, left : left + width])
    return cv2.flip(crop, 1) if random.random() < 0.5 else crop
