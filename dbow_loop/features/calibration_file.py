"""Reading calibration files, in YAML or in OpenCV's dialect of it."""

import re
from pathlib import Path
from typing import Any

import cv2
import yaml

from dbow_loop.errors import InputError
from dbow_loop.features.calibration import Calibration
from dbow_loop.features.calibration_formats import FORMATS, Fields, RigCalibration, interpret

MAX_FILE_BYTES = 2**16
_MAX_ALIASES = 12  # nested ones multiply, so a few lines could stand for gigabytes
_MAX_OPENCV_ENTRIES = 2000  # bounds the nesting, for which OpenCV's reader has no limit


def read_calibration(path: Path, rectified: bool = False) -> Calibration | None:
    """The file's first camera; None if it has nothing for such images. EuRoC's placement is its T_BS."""
    return read_rig(path, rectified).camera


def read_rig(path: Path, rectified: bool = False) -> RigCalibration:
    """Read any of the formats, told by content."""
    fields = _fields(path)
    try:
        return interpret(fields, rectified, lambda name: _fields(path.parent / name))
    except InputError as error:
        raise InputError(f"{path}: {error}") from None


def _fields(path: Path) -> Fields:
    text = read_calibration_text(path)
    try:
        # Files of ROS and EuRoC may have OpenCV's first line too, but are YAML otherwise.
        if text.startswith("%YAML:") and not re.search(r"(?m)^(camera_matrix|intrinsics) *:", text):
            tree = _opencv_tree(text)
        else:  # as text, because PyYAML takes 1e-05 for a word
            tree = yaml.load(re.sub(r"(?m)^%YAML:.*", "", text), _Loader)
    except (yaml.YAMLError, RecursionError) as error:
        mark = getattr(error, "problem_mark", None)
        where = f", line {mark.line + 1}" if mark else ""
        problem = getattr(error, "problem", "unreadable")
        raise InputError(f"{path}{where} is not YAML: {problem}; a calibration is {FORMATS}") from None
    except InputError as error:
        raise InputError(f"{path}: {error}") from None
    top = tree if isinstance(tree, dict) else {}
    sections = {section: inner for section, inner in top.items() if isinstance(inner, dict)}
    return top | {
        f"{section}.{name}": each for section, inner in sections.items() for name, each in inner.items()
    }


def _opencv_tree(text: str) -> Any:
    def plain(node: cv2.FileNode) -> Any:
        if node.isMap():
            if len(set(names := node.keys())) < len(names):
                raise InputError("a name is given twice")
            return {name: plain(node.getNode(name)) for name in names}
        if node.isSeq():
            return [plain(node.at(index)) for index in range(node.size())]
        if node.isString():  # OpenCV takes a comment after an unquoted word for more of it
            return node.string().partition(" #")[0].strip()
        return "" if node.isNone() else node.real()

    if len(re.findall(r"[\[{:-]", re.sub(r"(?m)^[ \t]*#.*", "", text))) > _MAX_OPENCV_ENTRIES:
        raise InputError(f"it has over {_MAX_OPENCV_ENTRIES} entries")
    if re.search(r"!\S{0,40}binary", text):  # OpenCV never returns from a damaged one
        raise InputError("it has a binary block; save its numbers as text")
    # Nor from some text after a document's end, which a first key in column 0 leaves to "..." alone.
    body = re.sub(r"(?ms)^\.\.\..*|^(%YAML:|---)[^\n]*", "", text)
    try:
        storage = cv2.FileStorage()
        storage.open(f"%YAML:1.0\n_: 0{body}\n", cv2.FILE_STORAGE_READ | cv2.FILE_STORAGE_MEMORY)
        return plain(storage.root())
    except cv2.error as error:
        found = re.search(r"\((\d+)\): ([^'\n]*)", str(error))
        raise InputError(
            "OpenCV cannot read it" + (f": line {int(found[1]) - 1}: {found[2]}" if found else "")
        ) from None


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
