"""ORB, dense gradients, the extractor, and what is fixed to a camera."""

import cv2
import numpy as np
import pytest

from dbow_loop.config import Config
from dbow_loop.errors import ConfigError, FrameError
from dbow_loop.features.brief import describe
from dbow_loop.features.corners import RING, fast_corners
from dbow_loop.features.dense import GRID, LENGTH, SIDE, dense_gradients
from dbow_loop.features.extractor import Extractor
from dbow_loop.features.place_model import PlaceModel
from dbow_loop.frontend.background import PATCH_LENGTH, Background
from dbow_loop.frontend.static_mask import StaticMask
from dbow_loop.geometry.matching import match_all
from dbow_loop.replay.rendered import Scene, pose_at


@pytest.fixture(scope="module")
def scene():
    return Scene()


@pytest.fixture(scope="module")
def image(scene):
    return scene.render(pose_at(2.0))


def features_of(image, **parameters):
    return Extractor(Config(**parameters)).describe(image).features


@pytest.mark.parametrize("seed", range(40))
def test_corners_are_opencvs(seed):
    random = np.random.default_rng(seed)
    (height, width), border = random.integers(7, 150, 2), int(random.integers(RING, 17))
    # Few grey levels make ties, and the widest range tries the limits of a byte.
    greys = np.linspace(0, 255, random.choice([2, 5, 256])).astype(np.uint8)
    image, threshold = random.choice(greys, (height, width)), int(random.integers(3, 65))
    margin = border - RING
    inner = image[margin : height - margin, margin : width - margin]
    expected = [
        ((int(point.pt[1]) + margin) * width + int(point.pt[0]) + margin, point.response + 1)
        for point in (cv2.FastFeatureDetector.create(threshold).detect(inner) if inner.size else ())
    ]
    assert list(zip(*fast_corners(image, threshold, border), strict=True)) == expected


@pytest.mark.parametrize("seed", range(10))
def test_descriptors_are_opencvs_up_to_the_edges(seed):
    random = np.random.default_rng(seed)
    size = random.integers(33, 90, 2)
    image = random.integers(0, 256, size[::-1], np.uint8)
    corners = np.float32([*random.integers(16, size - 16, (200, 2)).T, random.uniform(0, 360, 200)])
    keypoints = [cv2.KeyPoint(x, y, 31, angle) for x, y, angle in corners.T.tolist()]
    expected = cv2.ORB.create(nlevels=1, edgeThreshold=0).compute(image, keypoints)[1]
    # Where OpenCV is built with fused multiplication, a rare point rounds to the next pixel.
    assert np.unpackbits(describe(image, corners) ^ expected).sum() <= 2


def test_angles_and_descriptors_are_opencvs(image):
    ours = features_of(image)
    ours = ours[ours.octaves == 0]
    keypoints, descriptors = cv2.ORB.create(5000, nlevels=1, fastThreshold=7).detectAndCompute(image, None)
    theirs = {point.pt: (point.angle, row) for point, row in zip(keypoints, descriptors, strict=True)}
    shared = [(i, *theirs[at]) for i, at in enumerate(map(tuple, ours.pixels.tolist())) if at in theirs]
    rows, angles, descriptors = map(np.array, zip(*shared, strict=True))
    assert len(rows) > 100
    assert np.median(np.abs(ours.angles[rows] - angles)) < 1
    assert np.unpackbits(ours.descriptors[rows] ^ descriptors, axis=1).sum(axis=1).mean() < 8


def test_the_background_is_taken_from_all_but_masked_patches():
    earlier, patches = np.random.default_rng(0).normal(size=(2, GRID * GRID, 32)).astype(np.float32)
    patches[::5] = 0
    background = Background()
    background.learn(earlier)
    rest = (patches - earlier / 4) * patches.any(axis=1, keepdims=True)
    expected = PATCH_LENGTH * rest.T / np.sqrt((rest**2).sum(axis=1) + 1)
    np.testing.assert_allclose(background.remove(patches), expected, atol=0.501)


def test_one_busy_patch_does_not_take_all_features(image):
    busy = image.copy()
    busy[100:260, 100:300] = cv2.resize(
        np.random.default_rng(0).integers(0, 256, (40, 50), np.uint8), (200, 160)
    )
    pixels = features_of(busy).pixels
    assert ((pixels > 100) & (pixels < (300, 260))).all(axis=1).mean() < 0.3


@pytest.mark.parametrize("size", [(160, 120), (320, 240), (1280, 960), (3840, 2880)])
def test_pixels_are_the_originals_at_any_size(image, size):
    zoom = size[0] / 640
    resized = cv2.resize(image, size, interpolation=cv2.INTER_AREA if zoom < 1 else cv2.INTER_LINEAR)
    usual, other = features_of(image), features_of(resized)
    pairs = match_all(usual, other, 64, 0.8)
    assert len(pairs) > 50
    errors = (other.pixels[pairs[:, 1]] + 0.5) / zoom - 0.5 - usual.pixels[pairs[:, 0]]
    assert np.abs(np.median(errors, axis=0)).max() < 0.6


def test_features_survive_a_roll_and_a_dim_light(image):
    turned = cv2.warpAffine(image // 4, cv2.getRotationMatrix2D((320, 240), 70, 1), (640, 480))
    assert len(match_all(features_of(image), features_of(turned), 64, 0.8)) > 150


def test_a_mask_of_any_size_hides_its_black_part(image, tmp_path):
    cv2.imwrite(
        str(tmp_path / "mask.png"), np.repeat([[0, 1]], 10, axis=0).repeat(10, axis=1).astype(np.uint8)
    )
    extractor = Extractor(Config(mask=str(tmp_path / "mask.png")))
    other = np.hstack([255 - image[:, :300], image[:, 300:]])
    one, two = extractor.describe(image), extractor.describe(other)
    assert one.features.pixels[:, 0].min() > 320
    assert np.array_equal(one.thumbnail, two.thumbnail)


def test_a_missing_or_black_mask_is_refused(tmp_path):
    with pytest.raises(ConfigError, match="mask"):
        Extractor(Config(mask=str(tmp_path / "mask.png")))
    cv2.imwrite(str(tmp_path / "mask.png"), np.zeros((9, 9), np.uint8))
    with pytest.raises(ConfigError, match="all black"):
        Extractor(Config(mask=str(tmp_path / "mask.png")))


@pytest.mark.parametrize(("shape", "words"), [((480, 640), "blank"), ((20, 640), "at least 48")])
def test_unusable_images_say_why(shape, words):
    with pytest.raises(FrameError, match=words):
        features_of(np.zeros(shape, np.uint8))


@pytest.mark.parametrize("seed", range(12))
def test_features_lie_inside_images_of_any_shape(seed):
    random = np.random.default_rng(seed)
    height, width = (48 * 2 ** random.uniform(0, 5, 2)).astype(int)
    features = features_of(random.integers(0, 256, (height, width), np.uint8), features=300)
    assert 0 < len(features) <= 300
    assert ((features.pixels >= 0) & (features.pixels < (width, height))).all()


@pytest.mark.parametrize("orientation", range(4))
def test_stripes_fill_the_bin_of_their_orientation(orientation):
    y, x = np.mgrid[:SIDE, :SIDE]
    angle = orientation * np.pi / 4
    stripes = 128 + 100 * np.sin((x * np.cos(angle) + y * np.sin(angle)) / 3)
    patches = dense_gradients(stripes.astype(np.uint8))
    assert patches.shape == (GRID * GRID, LENGTH) == (784, 64)
    assert np.allclose(np.linalg.norm(patches, axis=1), 1, atol=1e-4)
    assert (patches.reshape(-1, 4).argmax(axis=1) == orientation).all()


def test_dense_gradients_ignore_exposure_and_flat_parts(image):
    thumbnail = image[200:456, 100:356] // 2 * 2
    assert (dense_gradients(thumbnail) * dense_gradients(thumbnail // 2 + 60)).sum(axis=1).mean() > 0.98
    assert not dense_gradients(np.full((SIDE, SIDE), 90, np.uint8)).any()


def test_a_place_in_another_light_is_nearest_to_itself(scene):
    model, extractor = PlaceModel.load(), Extractor(Config())
    days = [scene.render(pose_at(seconds), (320, 240)) for seconds in range(0, 24, 3)]
    nights = [(80 * (day / 255) ** 2).astype(np.uint8) for day in days]
    day, night = (
        np.array([model.vector(model.patches(extractor.view(image).thumbnail)) for image in images], float)
        for images in (days, nights)
    )
    assert (night @ (day.T / np.linalg.norm(day, axis=1))).argmax(axis=1).tolist() == list(range(8))


def test_only_what_stays_in_view_is_a_fixture(scene):
    plain, covered = StaticMask(), StaticMask()
    bonnet = Scene(1).render(pose_at(0), (SIDE, SIDE))[100:164]
    for seconds in range(8):
        thumbnail = scene.render(pose_at(seconds), (SIDE, SIDE))
        plain.learn(thumbnail)
        covered.learn(np.vstack([thumbnail[:192], bonnet]))
    assert plain.mask is None or plain.mask.mean() > 250
    assert (covered.mask[100:] == 0).mean() > 0.8
    assert covered.mask[:88].mean() > 250
