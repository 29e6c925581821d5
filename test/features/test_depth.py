"""Sampling a depth image, against a plain twin."""

import numpy as np
import pytest

from dbow_loop.features.depth import sample_depth


@pytest.mark.parametrize("seed", range(6))
def test_depth_is_unknown_outside_in_holes_and_on_outlines(seed):
    random, zoom = np.random.default_rng(seed), 1 + seed % 2
    depth = random.choice([0, 2000, 2100, 3000, 2**16 - 1], (12, 16), p=[0.1, 0.4, 0.3, 0.1, 0.1])
    metres = np.pad(np.where(depth % (2**16 - 1), depth / 1000, np.nan), 3, "edge")
    pixels, expected = random.uniform(-2, 17 * zoom, (200, 2)).astype(np.float32), []
    for x, y in pixels:
        inside = -1 < x < 16 * zoom and -1 < y < 12 * zoom
        column, row = (3 + int((each + 0.5) / zoom) * inside for each in (x, y))
        centre, corners = metres[row, column], metres[row - 2 : row + 3 : 4, column - 2 : column + 3 : 4]
        expected.append(centre if inside and not (abs(corners - centre) > 0.1 * centre).any() else np.nan)
    for image in depth.astype(np.uint16), metres[3:-3, 3:-3]:
        np.testing.assert_array_equal(sample_depth(image, pixels, (16 * zoom, 12 * zoom)), expected)
