"""Visual loop closure for ROS 2."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from dbow_loop.user_folders import provide_user_folders

if TYPE_CHECKING:
    from dbow_loop.config import Config
    from dbow_loop.database.keyframe_database import KeyframeDatabase
    from dbow_loop.detector import LoopDetector
    from dbow_loop.errors import DbowLoopError
    from dbow_loop.frame import Frame
    from dbow_loop.vocabulary.vocabulary import Vocabulary

__version__ = "0.1.0"
__all__ = ["Config", "DbowLoopError", "Frame", "KeyframeDatabase", "LoopDetector", "Vocabulary"]

provide_user_folders()  # before any kernel is imported

# Imported on first use, so that `dbow-loop --help` does not wait for numba and OpenCV.
_MODULES = {
    "Config": "config",
    "DbowLoopError": "errors",
    "Frame": "frame",
    "KeyframeDatabase": "database.keyframe_database",
    "LoopDetector": "detector",
    "Vocabulary": "vocabulary.vocabulary",
}


def __getattr__(name: str) -> Any:
    if name not in _MODULES:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(import_module(f"{__name__}.{_MODULES[name]}"), name)
