"""The judge's kernels against plain twins."""

from types import SimpleNamespace

import numpy as np
import pytest

from dbow_loop.encoders.products import dots
from dbow_loop.features.dense import GRID
from dbow_loop.features.keypoints import Features
from dbow_loop.geometry.coverage import beyond_one_object
from dbow_loop.geometry.matching import match_all, match_features
from dbow_loop.geometry.patch_matching import _mutual_matches, agreement, probes
from dbow_loop.geometry.two_view import locally_consistent
from dbow_loop.retrieval.global_index import GlobalIndex
from dbow_loop.vocabulary.bow_vector import DirectIndex


def features(descriptors, angles=0.0):
    count = len(descriptors)
    return Features(
        np.zeros((count, 2), np.float32),
        np.full(count, angles, np.float32),
        np.zeros(count, np.uint8),
        descriptors,
    )


def flipped(descriptors, share, random):
    return descriptors ^ np.packbits(random.random((len(descriptors), 256)) < share, axis=1)


def direct_index(nodes):
    used, counts = np.unique(nodes, return_counts=True)
    columns = used, np.append(0, counts.cumsum()), np.argsort(nodes, kind="stable")
    return DirectIndex(*(column.astype(np.int32) for column in columns))


@pytest.mark.parametrize("seed", range(60))
def test_matching_equals_a_plain_search(seed):
    random = np.random.default_rng(seed)
    pool = random.integers(0, 256, (60, 32), np.uint8)
    pool[::7] = ~pool[1]  # a distance of 256 does not fit a byte
    noise, sizes = random.choice([0, 0.03, 0.1]), random.choice([1, 2, 31, 32, 33, 64, 65, 128, 200], 2)
    query, other = (flipped(pool[random.integers(60, size=size)], noise, random) for size in sizes)
    own, theirs = (random.integers(1 + seed % 3, size=size) for size in sizes)
    limit, ratio = int(random.integers(1, 129)), random.choice([random.uniform(0.1, 1), 0.9, 1.0])
    distances = np.unpackbits(query[:, None] ^ other, axis=2).sum(axis=2)
    claims = {}
    for i, row in enumerate(np.where(own[:, None] == theirs, distances, np.inf)):
        best, second = np.sort(np.append(row, np.inf))[:2]
        if best <= limit and best < ratio * second:
            claims.setdefault(row.argmin(), []).append((best, i))
    expected = sorted([min(rivals)[1], j] for j, rivals in claims.items())
    sides = features(query), direct_index(own), features(other), direct_index(theirs)
    assert sorted(match_features(*sides, limit, ratio).tolist()) == expected


@pytest.mark.parametrize("turn", [0, 100, 355])
def test_matches_that_turn_otherwise_are_dropped(turn):
    descriptors = np.random.default_rng(0).integers(0, 256, (50, 32), np.uint8)
    turned = features(descriptors, (turn + np.repeat([-8, 8, 90], [20, 20, 10])) % 360)
    assert match_all(features(descriptors), turned, 64, 0.9)[:, 0].tolist() == list(range(40))


@pytest.mark.parametrize("count", [0, 1, 5, 32, 33, 150])
def test_a_match_needs_two_neighbours_that_move_with_it(count):
    random = np.random.default_rng(count)
    points = random.random((count, 2), np.float32) * np.float32(count / 100)
    moved = points + random.normal(0, 0.04, points.shape).astype(np.float32)
    apart, slip = (np.linalg.norm(each[:, None] - each, axis=2) for each in (points, moved - points))
    expected = ((apart >= 0.025) & (apart <= 0.25) & (slip <= 0.005 + 0.3 * apart)).sum(axis=1) >= 2
    upright = features(np.zeros((count, 32), np.uint8))
    sides = (SimpleNamespace(features=upright, points=each) for each in (points, moved))
    pairs = np.arange(count).repeat(2).reshape(-1, 2)
    assert locally_consistent(*sides, pairs).tolist() == pairs[expected].tolist()


@pytest.mark.parametrize("seed", range(10))
def test_the_global_index_equals_a_plain_scan(seed):
    random = np.random.default_rng(seed)
    index, held = GlobalIndex(16), {}
    for key in random.integers(0, 60, 200).tolist():
        if held.pop(key, None) is None:
            held[key] = random.integers(-127, 128, 16).astype(np.int8)
            index.add(key, held[key])
        else:
            index.erase(key)
    query, excluded = random.integers(-127, 128, 16).astype(np.int8), set(range(0, 60, 7))
    cosines = {
        key: row
        @ query.astype(float)
        / np.linalg.norm(row.astype(float))
        / np.linalg.norm(query.astype(float))
        for key, row in held.items()
        if key not in excluded
    }
    best = sorted((key for key in cosines if cosines[key] > 0), key=lambda key: -cosines[key])[:8]
    assert index.query(query, 8, excluded) == [(key, pytest.approx(cosines[key], abs=1e-6)) for key in best]


@pytest.mark.parametrize(("height", "width"), [(16, 16), (8, 32), (32, 8)])
def test_a_quarter_of_the_view_is_no_evidence(height, width):
    grid = np.zeros((32, 32), np.float32)
    grid[32 - height :, :width] = 1
    assert beyond_one_object(grid) == 0
    grid[0, 31] = 1
    assert beyond_one_object(grid) == 1


@pytest.mark.parametrize("seed", range(5))
def test_patches_match_when_they_choose_each_other(seed):
    view, other = np.random.default_rng(seed).integers(-127, 128, (2, 32, GRID * GRID)).astype(np.int8)
    y, x = np.divmod(np.arange(GRID * GRID), GRID)
    asking = np.flatnonzero((x % 2 == 0) & (y % 2 == 0))
    products = (view.T.astype(int) @ other * (np.abs(y[:, None] - y) <= 6))[asking]
    choices = GRID * GRID - 1 - products[:, ::-1].argmax(axis=1)  # of equals, the last
    chosen_by = len(asking) - 1 - products[::-1].argmax(axis=0)
    mutual = np.flatnonzero(chosen_by[choices] == np.arange(len(asking)))
    own, theirs = asking[mutual], choices[mutual]
    expected = [x[own], y[own], x[theirs] - x[own], y[theirs] - y[own], products[mutual, theirs] / 127**2]
    np.testing.assert_allclose(_mutual_matches(probes(view), other), expected, rtol=1e-5)


def test_patches_agree_when_they_move_together():
    random = np.random.default_rng(0)
    view = random.integers(-38, 39, (32, GRID, GRID)).astype(np.int8)
    shuffled = view.reshape(32, -1)[:, random.permutation(GRID * GRID)]
    moved, shuffled = (
        agreement(probes(view.reshape(32, -1)), each.reshape(32, -1))
        for each in (np.roll(view, (1, 3), (1, 2)), shuffled)
    )
    assert moved > shuffled + np.log(20)


@pytest.mark.parametrize("seed", range(10))
def test_dots_equal_a_matrix_product(seed):
    random = np.random.default_rng(seed)
    rows, others, width = random.integers(0, 40, 3)
    a, b = random.normal(size=(width, rows)).T, random.normal(size=(others, width)).astype(np.float32)
    assert np.allclose(dots(a, b), a @ b.T)
