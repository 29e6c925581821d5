"""Rigid transforms, camera models, calibration files and the parameter `mounting`."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from dbow_loop import Config, Frame, LoopDetector
from dbow_loop.errors import ConfigError, InputError
from dbow_loop.features.calibration import Calibration
from dbow_loop.features.calibration_file import read_calibration
from dbow_loop.features.disparity import disparities
from dbow_loop.frontend.rigs import Rigs, parse_mountings
from dbow_loop.replay.data_set_sensors import kitti_calibration
from dbow_loop.result import Pose, PoseKind
from dbow_loop.sensors import Mileage, Sensors
from dbow_loop.support import rigid

CAMERA_YAML = """\
image_width: 640
image_height: 480
camera_name: right
camera_matrix: {rows: 3, cols: 3, data: [500, 0, 321, 0, 501, 239, 0, 0, 1]}
distortion_model: plumb_bob
distortion_coefficients: {rows: 1, cols: 5, data: [-0.25, 0.07, 1e-05, 0., 0]}
rectification_matrix: {rows: 3, cols: 3, data: [1, 0, 0, 0, 1, 0, 0, 0, 1]}
projection_matrix: {rows: 3, cols: 4, data: [400, 0, 320, -50, 0, 400, 240, 0, 0, 0, 1, 0]}
"""
RAW = Calibration(
    (640, 480), (500, 501, 321, 239), (-0.25, 0.07, 1e-5, 0, 0), placement=(0.125, 0, 0, 0, 0, 0, 1)
)
RECTIFIED = Calibration((640, 480), (400, 400, 320, 240), placement=RAW.placement)
motions = st.lists(st.floats(-1.8, 1.8), min_size=6, max_size=6).map(np.array)
quick = settings(derandomize=True, max_examples=100, deadline=None)


@quick
@given(motions)
def test_transforms_convert_both_ways(motion):
    transform = rigid.from_motion(motion)
    assert np.allclose(rigid.to_motion(transform), motion)
    assert np.allclose(rigid.from_values(rigid.to_values(transform)), transform)
    assert np.allclose(rigid.checked(transform[:3]) @ rigid.inverse(transform), np.eye(4))
    assert rigid.checked(transform * [1, 1, -1, 1]) is None


@quick
@given(motions, motions, motions, motions)
def test_a_covariance_follows_its_pose(pose, query, match, error):
    pose, query, match = map(rigid.from_motion, (pose, query, match))
    truth = pose @ rigid.from_motion(1e-6 * error)
    given = Pose(PoseKind.METRIC, pose, np.outer(error, error))
    body = match @ truth @ rigid.inverse(query)
    for moved, true in ((given.inverse(), rigid.inverse(truth)), (given.in_body(query, match), body)):
        off = 1e6 * rigid.between(moved.transform, true)
        assert np.allclose(moved.covariance, np.outer(off, off), atol=0.01)


@pytest.mark.parametrize(
    "lens",
    [
        RAW,
        Calibration(
            (640, 480), (500, 501, 321, 239), (0.3, -0.05, 0, 0, 0.01, 0.6, 0.02, 0), "rational_polynomial"
        ),
        Calibration((640, 480), (300, 300, 321, 239), (0.01, 0.002, 0, 0), "equidistant"),
    ],
)
def test_rays_and_pixels_are_inverses_into_the_corners(lens):
    pixels = np.array([[0, 0], [639, 479], [320, 240], [10, 300.5]])
    assert np.allclose(lens.pixels(lens.rays(pixels)), pixels, atol=0.01)
    rays = np.vstack([lens.rays(pixels), [0, 0]])
    slopes = [(lens.pixels(rays + step) - lens.pixels(rays - step)) / 2e-5 for step in 1e-5 * np.eye(2)]
    assert np.allclose(lens.pixels_per_ray(rays), np.stack(slopes, axis=2), atol=0.01)


def test_a_fisheye_without_coefficients_is_no_pinhole():
    rays = Calibration(None, (100, 100, 0, 0), (0, 0, 0, 0), "equidistant").rays(
        np.array([[100, 0], [200, 0]])
    )
    assert rays[0] == pytest.approx([np.tan(1), 0])
    assert np.isnan(rays[1]).all()  # behind the camera


@quick
@given(st.integers(0, 25), st.integers(0, 99))
def test_disparities_are_right_or_unknown_up_to_the_borders(shift, seed):
    random = np.random.default_rng(seed)
    wide = random.integers(0, 256, (20, 90), np.uint8)
    pixels = random.integers(-5, (70, 25), (100, 2))
    found = disparities(wide[:, :64].copy(), wide[:, shift : shift + 64] // 2 + 9, pixels, 20)
    inside = ((pixels >= (shift + 5, 4)) & (pixels < (59, 16))).all(axis=1) & (shift <= 20)
    assert np.array_equal(np.isfinite(found), inside)
    assert np.allclose(found[inside], shift, atol=0.3)


@pytest.mark.parametrize(
    "saved", [CAMERA_YAML, "\ufeff%YAML:1.0\n---\n" + CAMERA_YAML.replace("x: {", "x: !!opencv-matrix {")]
)
def test_camera_yaml(tmp_path, saved):
    path = tmp_path / "camera.yaml"
    path.write_bytes(saved.replace("\n", "\r\n").encode())
    assert (read_calibration(path), read_calibration(path, rectified=True)) == (RAW, RECTIFIED)


@pytest.mark.parametrize(
    ("old", "new", "text"),
    [
        ("501", "501,5", "camera_matrix needs 9"),
        ("0.07", "0,07", "6 distortion coefficients"),
        ("501", "nan", "finite"),
        ("501", "[501]", "plain numbers"),
        ("501", "-501", "above 0"),
        ("plumb_bob", "omni", "'omni'"),
        ("image_width", "width", "no image_width"),
        ("camera_name", "image_width", "twice"),
        ("camera_name: right", "a: b: c", "line 3"),
        ("right", "x" * 70_000, "limit"),
    ],
    ids=lambda value: value[:20],
)
def test_a_bad_file_is_named(tmp_path, old, new, text):
    path = tmp_path / "camera.yaml"
    path.write_text(CAMERA_YAML.replace(old, new))
    with pytest.raises(ConfigError, match=f"parameter calibration: .*camera.yaml.*{text}"):
        LoopDetector(Config(calibration=str(path)))


@quick
@given(st.integers(0, len(CAMERA_YAML)), st.integers(0, 9), st.text("[]{}:,&*!-09e. \n\0a", max_size=4))
def test_a_damaged_file_is_read_or_refused(tmp_path_factory, at, length, junk):
    path = tmp_path_factory.getbasetemp() / "damaged.yaml"
    path.write_text(CAMERA_YAML[:at] + junk + CAMERA_YAML[at + length :])
    try:
        calibration = read_calibration(path)
    except InputError as error:
        assert "\n" not in str(error)
    else:
        assert calibration is None or min(calibration.intrinsics[:2]) > 0


def test_kitti_calibration(tmp_path):
    path = tmp_path / "calib.txt"
    path.write_text(
        "P0: 7e2 0 600 0 0 700 180 0 0 0 1 0\r\nP1: 700 0 600 -350 0 700 180 0 0 0 1 0\r\nP2: 1 2\n"
    )
    assert kitti_calibration(path, 1) == Calibration(
        None, (700, 700, 600, 180), placement=(0.5, 0, 0, 0, 0, 0, 1)
    )
    for camera in (2, 3):
        with pytest.raises(InputError, match=f"P{camera}"):
            kitti_calibration(path, camera)


def test_parameters_that_name_no_camera_are_for_the_first(tmp_path):
    (tmp_path / "camera.yaml").write_text(CAMERA_YAML)
    rigs = Rigs(Config(calibration=str(tmp_path / "camera.yaml"), mounting="1 2 3 0 0 0 1"))
    first, second = (rigs.sensors(Frame(None, 0, name, rectified=True), (640, 480)) for name in "ab")
    assert (first.calibration, first.mounting[:3, 3].tolist()) == (RECTIFIED, [1, 2, 3])
    assert (second.calibration, second.mounting) == (None, None)


@pytest.mark.parametrize("size", [(0, 0), (640, 0), (-640, 480), (480, 640, 3), ()])
def test_an_impossible_size_is_refused(size):
    with pytest.raises(InputError, match="size"):
        Calibration(size, (500, 500, 320, 240))


def test_mountings():
    named = parse_mountings("front = 1, 0, 0, 0, 0, 0, 1; robot/rear=-1 0 0 0 0.707 0 0.707;")
    assert {name: pose[0, 3] for name, pose in named.items()} == {"front": 1, "robot/rear": -1}
    for text in ("1 2 3", "0 0 0 0 0 0 0", "0,5 0 0 0 0 0 1", "a=0 0 0 0 0 0 1; 0 0 0 0 0 0 1", "x"):
        with pytest.raises(ConfigError, match="mounting"):
            parse_mountings(text)


def test_sensors_survive_json():
    pose = rigid.from_motion(np.arange(6) / 7)
    for sensors in (Sensors(), Sensors(RAW, pose, pose, "/odom", Mileage(1.5, 2.5, 3, 1), 0.1, "né")):
        for name, value in vars(Sensors.from_json(sensors.to_json())).items():
            assert type(value) is type(getattr(sensors, name))
            assert np.all(value == getattr(sensors, name))
    for junk in ("", "[]", '{"x":1}', '{"odometry":[1]}'):
        with pytest.raises(ValueError):
            Sensors.from_json(junk)


def test_nested_aliases_are_refused_and_a_plain_one_is_read(tmp_path):
    path = tmp_path / "camera.yaml"
    levels = "".join(f"a{n}: &a{n} [{', '.join([f'*a{n - 1}'] * 9)}]\n" for n in range(1, 12))
    path.write_text("a0: &a0 plumb_bob\n" + CAMERA_YAML.replace("plumb_bob", "*a0"))
    assert read_calibration(path) == RAW
    path.write_text("a0: &a0 x\n" + levels + CAMERA_YAML.replace("plumb_bob", "*a11"))
    with pytest.raises(InputError, match="aliases"):
        read_calibration(path)
