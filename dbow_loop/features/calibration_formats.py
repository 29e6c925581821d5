"""What the calibration files of ROS, EuRoC, Kalibr and the common SLAM systems mean."""

from collections.abc import Callable
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np

from dbow_loop.errors import InputError
from dbow_loop.features.calibration import Calibration
from dbow_loop.support import rigid

Fields = dict[str, Any]  # by name; those of a section are named section.name
FORMATS = (
    "ROS's camera.yaml, EuRoC's sensor.yaml, a Kalibr camchain, "
    "or the settings of VINS, ORB-SLAM2, ORB-SLAM3 or stella_vslam"
)

_RADIAL_TANGENTIAL, _FISHEYE = ("k1", "k2", "p1", "p2", "k3"), ("k1", "k2", "k3", "k4")
_MODELS = {
    **dict.fromkeys(("pinhole", "perspective", "rectified"), "plumb_bob"),
    **dict.fromkeys(("fisheye", "kannalabrandt8", "kannala_brandt"), "equidistant"),
}


class RigCalibration(NamedTuple):
    camera: Calibration | None = None
    right: Calibration | None = None  # placed in the same frame as `camera`
    mounting: np.ndarray | None = None  # the camera's optical frame in the IMU's


def interpret(fields: Fields, rectified: bool, sibling: Callable[[str], Fields]) -> RigCalibration:
    """For raw or for rectified images. `sibling` reads a file that this one names."""
    if "intrinsics" in fields:
        return RigCalibration() if rectified else _euroc(fields)
    if "camera_matrix" in fields:
        return RigCalibration(_ros(fields, rectified))
    if "LEFT.K" in fields or "StereoRectifier.K_left" in fields:
        return _rectifying(fields, rectified)
    if "cam0.intrinsics" in fields:
        rig, topic = _kalibr(fields), fields.get("cam0.rostopic")
    elif "model_type" in fields or "cam0_calib" in fields:
        rig, topic = _vins(fields, sibling), fields.get("image0_topic", fields.get("image_topic"))
    elif any(name in fields for name in ("Camera.fx", "Camera1.fx", "Camera.model")):
        rig, topic = _orb_slam(fields), None
    else:
        raise InputError(f"it has no camera_matrix, and is none of the formats that work: {FORMATS}")
    # These describe one kind of image, which is the raw one unless it has no distortion or its topic says so.
    if rectified and rig.camera and rig.camera.distortion and "rect" not in str(topic):
        return RigCalibration()
    return rig


def _ros(fields: Fields, rectified: bool) -> Calibration | None:
    k = _numbers(fields, "camera_matrix", 9)
    r, p = (
        _numbers(fields, name, count) if name in fields else np.zeros(count)
        for name, count in (("rectification_matrix", 9), ("projection_matrix", 12))
    )
    size = _size(fields, "image_width", "image_height")
    model = str(fields.get("distortion_model", "plumb_bob"))  # as old files imply
    return Calibration.from_ros(size, k, _numbers(fields, "distortion_coefficients"), model, r, p, rectified)


def _euroc(fields: Fields) -> RigCalibration:
    mounting = _transform(fields, "T_BS")
    return RigCalibration(_placed(_pinhole(fields, "", "distortion_coefficients"), mounting), None, mounting)


def _kalibr(fields: Fields) -> RigCalibration:
    def mounting(camera: str) -> np.ndarray | None:
        if f"{camera}.T_cam_imu" in fields:
            return rigid.inverse(_transform(fields, f"{camera}.T_cam_imu"))
        return _optional_transform(fields, f"{camera}.T_imu_cam")  # as OpenVINS writes it

    left, first, second = _pinhole(fields, "cam0.", "distortion_coeffs"), mounting("cam0"), mounting("cam1")
    if "cam1.T_cn_cnm1" in fields:
        offset = rigid.inverse(_transform(fields, "cam1.T_cn_cnm1"))
    elif first is not None and second is not None:
        offset = rigid.inverse(first) @ second
    else:
        return RigCalibration(left, None, first)
    return RigCalibration(left, _placed(_pinhole(fields, "cam1.", "distortion_coeffs"), offset), first)


def _pinhole(fields: Fields, prefix: str, distortion: str) -> Calibration:
    if (model := fields.get(f"{prefix}camera_model", "pinhole")) != "pinhole":
        raise InputError(f"its camera_model must be pinhole, not {str(model)[:40]}")
    width, height = map(round, _numbers(fields, f"{prefix}resolution", 2))
    return Calibration(
        (width, height),
        tuple(_numbers(fields, f"{prefix}intrinsics", 4)),
        tuple(_numbers(fields, prefix + distortion)),
        str(fields.get(f"{prefix}distortion_model", "")),
    )


def _vins(fields: Fields, sibling: Callable[[str], Fields]) -> RigCalibration:
    """VINS-Mono holds its camera; VINS-Fusion names a file for each."""
    left = _camodocal(sibling(str(fields["cam0_calib"])) if "cam0_calib" in fields else fields)
    first, second = (_optional_transform(fields, f"body_T_cam{number}") for number in (0, 1))
    right = None
    if first is not None and second is not None and "cam1_calib" in fields:
        right = _placed(_camodocal(sibling(str(fields["cam1_calib"]))), rigid.inverse(first) @ second)
    if _number(fields, "estimate_extrinsic"):  # the file has a first guess at most
        return RigCalibration(left, right)
    if "extrinsicRotation" in fields:
        turn, shift = _numbers(fields, "extrinsicRotation", 9), _numbers(fields, "extrinsicTranslation", 3)
        first = _checked(rigid.compose(turn.reshape(3, 3), shift), "extrinsicRotation")
    return RigCalibration(left, right, first)


def _camodocal(fields: Fields) -> Calibration:
    model, size = _model(fields, "model_type"), _size(fields, "image_width", "image_height")
    if model == "equidistant":
        intrinsics = _named(fields, "projection_parameters.", ("mu", "mv", "u0", "v0"))
        distortion = _named(fields, "projection_parameters.", ("k2", "k3", "k4", "k5"))
    else:
        intrinsics = _named(fields, "projection_parameters.", ("fx", "fy", "cx", "cy"))
        distortion = _named(fields, "distortion_parameters.", _RADIAL_TANGENTIAL[:4])
    return Calibration(size, intrinsics, distortion, model)


def _orb_slam(fields: Fields) -> RigCalibration:
    """stella_vslam's settings descend from ORB-SLAM2's."""
    left, right = _orb_slam_camera(fields, "Camera1." if "Camera1.fx" in fields else "Camera."), None
    offset = _optional_transform(fields, "Stereo.T_c1_c2", "Tlr")
    if offset is not None and "Camera2.fx" in fields:
        right = _placed(_orb_slam_camera(fields, "Camera2."), offset)
    elif not left.distortion and (baseline := _baseline(fields, left)):
        right = replace(left, placement=(baseline, 0, 0, 0, 0, 0, 1))
    return RigCalibration(left, right, _optional_transform(fields, "IMU.T_b_c1", "Tbc"))


def _orb_slam_camera(fields: Fields, prefix: str) -> Calibration:
    model = _model(fields, "Camera.type" if "Camera.type" in fields else "Camera.model")
    sides = ("Camera.cols", "Camera.rows") if "Camera.cols" in fields else ("Camera.width", "Camera.height")
    return Calibration(
        _size(fields, *sides) if sides[0] in fields else None,
        _named(fields, prefix, ("fx", "fy", "cx", "cy")),
        tuple(
            _number(fields, prefix + k) for k in (_FISHEYE if model == "equidistant" else _RADIAL_TANGENTIAL)
        ),
        model,
    )


def _baseline(fields: Fields, left: Calibration) -> float:
    """Of a rectified pair. The settings for a depth camera have one too, which is made up."""
    if any("depthmap" in name.lower() for name in fields) or fields.get("Camera.setup", "stereo") != "stereo":
        return 0.0
    times_fx = _number(fields, "Camera.bf") or _number(fields, "Camera.focal_x_baseline")
    return _number(fields, "Stereo.b") or times_fx / left.intrinsics[0]


def _rectifying(fields: Fields, rectified: bool) -> RigCalibration:
    """Settings whose camera is the rectified one, with the raw pair beside it."""
    rig = _orb_slam(fields)._replace(mounting=None)  # nothing says which of the two that is of
    if rectified or not (rig.camera and rig.right):
        return rig if rectified else RigCalibration()
    name = "{upper}.{matrix}" if "LEFT.K" in fields else "StereoRectifier.{matrix}_{side}"
    model, pair = _model(fields, "StereoRectifier.model"), []
    for side, camera in (("left", rig.camera), ("right", rig.right)):
        k, d, r = (
            _numbers(fields, name.format(side=side, upper=side.upper(), matrix=matrix), count)
            for matrix, count in (("K", 9), ("D", None), ("R", 9))
        )
        pair.append(Calibration.from_ros(camera.size or (0, 0), k, d, model, r, camera.to_ros()[3], False))
    return RigCalibration(pair[0], pair[1])


def _model(fields: Fields, name: str) -> str:
    given = str(fields.get(name, "pinhole"))
    if given.lower() not in _MODELS:
        raise InputError(f"its {name} {given[:40]} is not supported; pinhole and Kannala-Brandt fisheye are")
    return _MODELS[given.lower()]


def _placed(camera: Calibration, pose: np.ndarray) -> Calibration:
    return replace(camera, placement=tuple(rigid.to_values(pose)))


def _optional_transform(fields: Fields, *names: str) -> np.ndarray | None:
    return next((_transform(fields, name) for name in names if name in fields), None)


def _transform(fields: Fields, name: str) -> np.ndarray:
    numbers = _numbers(fields, name)
    numbers = np.r_[numbers, 0, 0, 0, 1] if len(numbers) == 12 else _numbers(fields, name, 16)
    return _checked(numbers.reshape(4, 4), name)


def _checked(matrix: np.ndarray, name: str) -> np.ndarray:
    if (pose := rigid.checked(matrix)) is None:
        raise InputError(f"{name} is no rigid transform")
    return pose


def _size(fields: Fields, *names: str) -> tuple[int, int]:
    width, height = _named(fields, "", names)
    return round(width), round(height)


def _named(fields: Fields, prefix: str, names: tuple[str, ...]) -> tuple[float, ...]:
    return tuple(float(_numbers(fields, prefix + name, 1)[0]) for name in names)


def _number(fields: Fields, name: str) -> float:
    """0 if it is left out."""
    return float(_numbers(fields, name, 1)[0]) if name in fields else 0.0


def _numbers(fields: Fields, name: str, count: int | None = None) -> np.ndarray:
    """Read a number, a list, a list of rows, or a matrix's `data`."""
    if name not in fields:
        raise InputError(f"it has no {name}")
    try:
        numbers = np.array(fields.get(f"{name}.data", fields[name]), float).ravel()
    except (TypeError, ValueError):
        raise InputError(f"{name} must be plain numbers") from None
    if count not in (None, len(numbers)) or not np.isfinite(numbers).all():
        raise InputError(f"{name} needs {count or 'only'} finite numbers")
    return numbers
