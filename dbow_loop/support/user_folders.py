"""Somewhere to write for a user without a home folder, as in a container or a system service.

Compiled kernels need a cache, and ROS refuses to start without a folder for its logs.
"""

import atexit
import os
import shutil
import stat
import tempfile
import warnings
from pathlib import Path

from dbow_loop.errors import DbowLoopError


def cache_folder() -> Path:
    """The package's folder in the user's cache, or else in a private, temporary one."""
    usual = Path(os.environ.get("XDG_CACHE_HOME") or os.path.expanduser("~/.cache"), "dbow_loop")  # noqa: PTH111
    return usual if _can_create(usual) else _private_folder("XDG_CACHE_HOME") / "cache"


def provide_ros_log_folder() -> None:
    """Set ROS_LOG_DIR if ROS's usual folder cannot be written."""
    ros_home = os.environ.get("ROS_HOME") or Path(os.environ.get("HOME", ""), ".ros")
    if not os.environ.get("ROS_LOG_DIR") and not _can_create(Path(ros_home, "log")):
        os.environ["ROS_LOG_DIR"] = str(_private_folder("ROS_LOG_DIR") / "log")


def _can_create(folder: Path) -> bool:
    if not folder.is_absolute():  # what is left when there is no home
        return False
    nearest = next(path for path in (folder, *folder.parents) if os.access(path, os.F_OK))
    return nearest.is_dir() and os.access(nearest, os.W_OK | os.X_OK)


def _private_folder(variable: str) -> Path:
    """The same at every start, so that kernels compile once."""
    folder = Path(tempfile.gettempdir(), f"dbow_loop-{os.getuid()}")
    try:
        folder.mkdir(0o700)
    except FileExistsError:
        found = folder.lstat()
        # numba runs what it finds in its cache, so nobody else may have been able to write there.
        if not stat.S_ISDIR(found.st_mode) or found.st_uid != os.getuid() or found.st_mode & 0o022:
            warnings.warn(f"{folder} is not this user's alone, so every start compiles anew", stacklevel=3)
            folder = Path(tempfile.mkdtemp(prefix=f"{folder.name}-"))
            atexit.register(shutil.rmtree, folder, ignore_errors=True)
    except OSError as error:
        raise DbowLoopError(f"set {variable} to a writable folder: {error}") from None
    return folder
