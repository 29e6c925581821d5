"""Calibration files in YAML: ROS's camera.yaml and EuRoC's sensor.yaml."""

import re
from pathlib import Path
from typing import Any

import numpy as np
import yaml

from dbow_loop.errors import InputError
from dbow_loop.features.calibration import Calibration
from dbow_loop.support import rigid

MAX_FILE_BYTES = 2**16
_MAX_ALIASES = 12  # nested ones multiply, so a few lines could stand for gigabytes


def read_calibration(path: Path, rectified: bool = False) -> Calibration | None:
    """Read either format; None if it has nothing for such images. EuRoC's placement is its T_BS."""
    # OpenCV writes a version line that is no YAML.
    text = re.sub(r"(?m)^%YAML:.*", "", read_calibration_text(path))
    try:
        # As text, because PyYAML takes 1e-05 for a word.
        fields = yaml.load(text, _Loader)
        if not isinstance(fields, dict):
            raise InputError("it has no camera_matrix")
        if "intrinsics" in fields:
            return None if rectified else _euroc(fields)
        return _ros(fields, rectified)
    except (yaml.YAMLError, RecursionError) as error:
        mark = getattr(error, "problem_mark", None)
        where = f", line {mark.line + 1}" if mark else ""
        raise InputError(f"{path}{where} is not YAML: {getattr(error, 'problem', 'unreadable')}") from None
    except InputError as error:
        raise InputError(f"{path}: {error}") from None


def read_calibration_text(path: Path) -> str:
    try:
        if path.stat().st_size > MAX_FILE_BYTES:
            raise InputError(f"{path} is over the limit of {MAX_FILE_BYTES >> 10} KiB for a calibration")
        return path.read_text(encoding="utf-8-sig")
    except UnicodeDecodeError:
        raise InputError(f"{path} is not UTF-8 text; save it as UTF-8") from None
    except OSError as error:
        raise InputError(f"{path} cannot be read: {error.strerror}") from None


class _Loader(yaml.BaseLoader):
    _aliases = 0

    def compose_node(self, parent: Any, index: Any) -> Any:
        self._aliases += self.check_event(yaml.AliasEvent)
        if self._aliases > _MAX_ALIASES:
            raise InputError(f"it has over {_MAX_ALIASES} YAML aliases; write the values out")
        return super().compose_node(parent, index)

    def construct_mapping(self, node: Any, deep: bool = False) -> Any:
        mapping = super().construct_mapping(node, deep)
        if len(mapping) < len(node.value):
            raise InputError(f"a name is given twice in the section from line {node.start_mark.line + 1}")
        return mapping


def _ros(fields: dict[str, Any], rectified: bool) -> Calibration | None:
    k = _numbers(fields, "camera_matrix", 9)
    r, p = (
        _numbers(fields, name, count) if name in fields else np.zeros(count)
        for name, count in (("rectification_matrix", 9), ("projection_matrix", 12))
    )
    width, height = (round(_numbers(fields, name, 1)[0]) for name in ("image_width", "image_height"))
    model = str(fields.get("distortion_model", "plumb_bob"))  # as old files imply
    return Calibration.from_ros(
        (width, height), k, _numbers(fields, "distortion_coefficients"), model, r, p, rectified
    )


def _euroc(fields: dict[str, Any]) -> Calibration:
    if fields.get("camera_model", "pinhole") != "pinhole":
        raise InputError("its camera_model must be pinhole")
    placement = rigid.checked(_numbers(fields, "T_BS", 16).reshape(4, 4))
    if placement is None:
        raise InputError("T_BS is no rigid transform")
    width, height = map(round, _numbers(fields, "resolution", 2))
    return Calibration(
        (width, height),
        tuple(_numbers(fields, "intrinsics", 4)),
        tuple(_numbers(fields, "distortion_coefficients")),
        str(fields.get("distortion_model", "")),
        tuple(rigid.to_values(placement)),
    )


def _numbers(fields: dict[str, Any], name: str, count: int | None = None) -> np.ndarray:
    """Read a number, a list, or a matrix's `data`."""
    if name not in fields:
        raise InputError(f"it has no {name}")
    value = fields[name].get("data") if isinstance(fields[name], dict) else fields[name]
    try:
        numbers = np.array([float(word) for word in (value if isinstance(value, list) else [value])])
    except (TypeError, ValueError):
        raise InputError(f"{name} must be plain numbers") from None
    if count not in (None, len(numbers)) or not np.isfinite(numbers).all():
        raise InputError(f"{name} needs {count or 'only'} finite numbers")
    return numbers
