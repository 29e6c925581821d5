"""Visual loop closure for ROS 2."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from dbow_loop.config import Config
    from dbow_loop.detector import LoopDetector
    from dbow_loop.errors import DbowLoopError
    from dbow_loop.frame import Frame
    from dbow_loop.retrieval.keyframe_database import KeyframeDatabase
    from dbow_loop.vocabulary.vocabulary import Vocabulary

__version__ = "0.1.0"
__all__ = ["Config", "DbowLoopError", "Frame", "KeyframeDatabase", "LoopDetector", "Vocabulary"]

# Imported on first use, so that `dbow-loop --help` does not wait for numba and OpenCV.
_MODULES = {
    "Config": "config",
    "DbowLoopError": "errors",
    "Frame": "frame",
    "KeyframeDatabase": "retrieval.keyframe_database",
    "LoopDetector": "detector",
    "Vocabulary": "vocabulary.vocabulary",
}


def __getattr__(name: str) -> Any:
    if name not in _MODULES:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(import_module(f"{__name__}.{_MODULES[name]}"), name)
