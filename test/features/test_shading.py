"""A lamp that turns with the camera does not turn the features of a plain scene."""

import cv2
import numpy as np

from dbow_loop.config import Config
from dbow_loop.features.dense import make_thumbnail
from dbow_loop.features.extractor import Extractor
from dbow_loop.features.shading import without_shading
from dbow_loop.geometry.matching import match_all


def test_a_plain_floor_matches_under_opposite_light():
    floor = cv2.GaussianBlur(np.random.default_rng(0).normal(0, 15, (240, 320)), (0, 0), 1.5)
    light = np.linspace(40, 210, 320)
    one, other = (
        Extractor(Config()).describe(np.uint8(floor + each)).features for each in (light, light[::-1])
    )
    pairs = match_all(one, other, 64, 0.9)
    assert (np.abs(one.pixels[pairs[:, 0]] - other.pixels[pairs[:, 1]]).max(axis=1) < 2).sum() > 150


def test_a_scene_with_strong_shapes_is_left_alone():
    scene = cv2.resize(np.random.default_rng(0).integers(0, 256, (24, 32), np.uint8), (320, 240))
    assert without_shading(scene, make_thumbnail(scene)) is scene
