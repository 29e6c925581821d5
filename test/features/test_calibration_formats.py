"""One made-up stereo rig, as each program's users would have it in a file."""

from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from dbow_loop import Config, Frame
from dbow_loop.errors import InputError
from dbow_loop.features.calibration import Calibration
from dbow_loop.features.calibration_file import read_rig
from dbow_loop.frontend.rigs import Rigs
from dbow_loop.support import rigid

K, D = (500, 501, 321, 239), (-0.25, 0.07, 1e-05, 0.002)
MOUNTING = rigid.from_values([0.3, 0, 0.5, -0.5, 0.5, -0.5, 0.5])
OFFSET = rigid.from_motion(np.array([0.12, 0.001, 0, 0.01, -0.02, 0]))  # the right camera in the left
OPENCV = "%YAML:1.0\n\n#-----\nViewer.PointSize:2\n"


def matrix(name, values):
    rows, columns = values.shape
    head = f"{name}: !!opencv-matrix\n   rows: {rows}\n   cols: {columns}\n   dt: d\n"
    return f"{head}   data:{values.ravel().tolist()}\n"


def named(prefix, names, values):
    return "".join(f"{prefix}{name}: {value}\n" for name, value in zip(names.split(), values, strict=True))


def kalibr(name, model="radtan", **transforms):
    text = f"{name}:\n  camera_model: pinhole  # ok\n  intrinsics: {list(K)}\n  resolution: [640, 480]\n"
    text += f"  distortion_model: {model}\n  distortion_coeffs: {list(D)}\n"
    for key, pose in transforms.items():
        text += f"  {key}: # a remark\n" + "".join(f"    - {row}\n" for row in pose.tolist())
    return text


PINHOLE = "model_type: PINHOLE\nimage_width: 640\nimage_height: 480\ndistortion_parameters:\n"
PINHOLE += named("   ", "k1 k2 p1 p2", D) + "projection_parameters:\n" + named("   ", "fx fy cx cy", K)
ORB_SIZE, LENS = "Camera.width: 640\nCamera.height: 480\n", "fx fy cx cy k1 k2 p1 p2"
STELLA = "Camera:\n  setup: stereo\n  model: perspective\n  cols: 640\n  rows: 480\n"
STEREO = {
    "kalibr": kalibr("cam0", T_cam_imu=rigid.inverse(MOUNTING))
    + kalibr("cam1", T_cn_cnm1=rigid.inverse(OFFSET)),
    "openvins": OPENCV + kalibr("cam0", T_imu_cam=MOUNTING) + kalibr("cam1", T_imu_cam=MOUNTING @ OFFSET),
    "vins-fusion": f'{OPENCV}cam0_calib: "cam.yaml"\ncam1_calib: "cam.yaml"\nestimate_extrinsic: 0  # known\n'
    + (matrix("body_T_cam0", MOUNTING) + matrix("body_T_cam1", MOUNTING @ OFFSET)),
    "orb-slam3": f'{OPENCV}Camera.type: "PinHole"\n{ORB_SIZE}'
    + (named("Camera1.", LENS, K + D) + named("Camera2.", LENS, K + D))
    + (matrix("Stereo.T_c1_c2", OFFSET) + matrix("IMU.T_b_c1", MOUNTING)),
}
MONO = {
    "vins-mono": (OPENCV + PINHOLE, "plumb_bob"),
    "orb-slam2": (OPENCV + ORB_SIZE + named("Camera.", LENS, K + D), "plumb_bob"),
    "stella": (STELLA + named("  ", LENS, K + D), "plumb_bob"),
    "kalibr fisheye": (kalibr("cam0", "equidistant"), "equidistant"),
    "vins fisheye": (
        f"{OPENCV}model_type: KANNALA_BRANDT\nimage_width: 640\nimage_height: 480\nprojection_parameters:\n"
        + named("   ", "mu mv u0 v0 k2 k3 k4 k5", K + D),
        "equidistant",
    ),
    "orb-slam3 fisheye": (
        f'{OPENCV}Camera.type: "KannalaBrandt8"\n{ORB_SIZE}'
        + named("Camera.", "fx fy cx cy k1 k2 k3 k4", K + D),
        "equidistant",
    ),
}


def saved(folder, text):
    (folder / "cam.yaml").write_text(OPENCV + PINHOLE)
    (folder / "rig.yaml").write_bytes(text.replace("\n", "\r\n").encode("utf-8-sig"))
    return folder / "rig.yaml"


def assert_is_the_lens(camera, model="plumb_bob"):
    assert (camera.size, camera.intrinsics, camera.distortion[:4], camera.model) == ((640, 480), K, D, model)


@pytest.mark.parametrize("name", MONO)
def test_one_camera(tmp_path, name):
    path = saved(tmp_path, MONO[name][0])
    assert_is_the_lens(read_rig(path).camera, MONO[name][1])
    assert read_rig(path)[1:] == (None, None) and read_rig(path, rectified=True).camera is None


@pytest.mark.parametrize("name", STEREO)
def test_the_pair_and_the_mounting_reach_the_front_end(tmp_path, name):
    rigs = Rigs(Config(calibration=str(saved(tmp_path, STEREO[name]))))
    image = np.zeros((480, 640), np.uint8)
    frame = Frame(
        image,
        0,
        right=image,
        odometry=np.eye(4),
        calibration=Calibration(None, K, placement=(1, 0, 0, 0, 0, 0, 1)),
    )
    sensors, right = rigs.sensors(frame, (640, 480)), rigs.with_right_calibration(frame).right_calibration
    assert_is_the_lens(sensors.calibration)
    assert_is_the_lens(right)
    left_pose, right_pose = (rigid.from_values(each.placement) for each in (sensors.calibration, right))
    np.testing.assert_allclose(rigid.inverse(left_pose) @ right_pose, OFFSET, atol=1e-6)
    np.testing.assert_allclose(sensors.mounting, MOUNTING, atol=1e-6)
    from_tf = rigs.sensors(replace(frame, stamp_ns=1, mounting=OFFSET), (640, 480))
    np.testing.assert_allclose(from_tf.mounting, OFFSET, atol=1e-6)


@pytest.mark.parametrize("stella", [False, True])
def test_settings_that_rectify_describe_both_kinds_of_image(tmp_path, stella):
    raw = {"K": Calibration(None, K).matrix, "D": np.array([D]), "R": OFFSET[:3, :3]}
    if stella:
        text = (
            STELLA
            + named("  ", "fx fy cx cy focal_x_baseline", (400, 400, 320, 240, 50))
            + "StereoRectifier:\n"
        )
        text += "".join(
            f"  {m}_{side}: {raw[m].ravel().tolist()}\n" for m in raw for side in ("left", "right")
        )
    else:
        text = OPENCV + ORB_SIZE + named("Camera.", "fx fy cx cy bf", (400, 400, 320, 240, 50))
        text += "".join(matrix(f"{side}.{m}", raw[m]) for m in raw for side in ("LEFT", "RIGHT"))
    rig, rectified = (read_rig(saved(tmp_path, text), each) for each in (False, True))
    assert_is_the_lens(rig.right)
    np.testing.assert_allclose(
        rigid.from_values(rig.right.placement)[:3], np.c_[raw["R"], [0.125, 0, 0]], atol=1e-9
    )
    assert rectified.right == Calibration(
        (640, 480), (400, 400, 320, 240), placement=(0.125, 0, 0, 0, 0, 0, 1)
    )


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (OPENCV + PINHOLE.replace("PINHOLE", "MEI"), "MEI is not supported"),
        (kalibr("cam0").replace("pinhole", "omni"), "omni"),
        (kalibr("cam0", "fov"), "fov"),
        (STELLA.replace("perspective", "equirectangular"), "equirectangular"),
        ("image: map.pgm", "Kalibr camchain"),
        (OPENCV + "a: [1 2\nb: 3", "OpenCV cannot read it: line 5"),
        (OPENCV + "...\n-a\nb: 1", "formats that work"),
        ("%YAML:1.0\n---\n  a: 1\nb: 1\n-c\nd: 1", "OpenCV cannot read"),
        (OPENCV + "a: " + "[" * 60_000, "entries"),
        (OPENCV + "a: !!binary |}", "binary"),
        (OPENCV + 'cam0_calib: "gone.yaml"', "gone.yaml"),
    ],
    ids=range(11),
)
def test_a_refusal_names_its_cause(tmp_path, text, message):
    with pytest.raises(InputError, match=message):
        read_rig(saved(tmp_path, text))


@settings(max_examples=200, deadline=None, derandomize=True)
@given(
    st.sampled_from(list(STEREO.values())),
    st.integers(0, 1200),
    st.integers(0, 9),
    st.text('[]{}:,"!-09e. \n\0a', max_size=4),
)
def test_a_damaged_file_is_read_or_refused(tmp_path_factory, text, at, length, junk):
    try:
        camera = read_rig(
            saved(tmp_path_factory.getbasetemp(), text[:at] + junk + text[at + length :])
        ).camera
    except InputError as error:
        assert "\n" not in str(error)
    else:
        assert min(camera.intrinsics[:2]) > 0
