"""Somewhere to write for a user without a home folder, as in a container or a system service.

numba refuses to import a kernel that it cannot cache, and ROS to start without a folder for its logs.
"""

import atexit
import os
import shutil
import stat
import tempfile
import warnings
from pathlib import Path


def provide_user_folders() -> None:
    """Point the variables whose usual folder cannot be written at a private, temporary one."""
    environment = os.environ
    cache = environment.get("XDG_CACHE_HOME", os.path.expanduser("~/.cache"))  # noqa: PTH111, as numba does
    ros_home = environment.get("ROS_HOME") or Path(environment.get("HOME", ""), ".ros")
    lacking = {}
    if not _can_create(Path(cache, "numba")):
        lacking["XDG_CACHE_HOME"] = "cache"
    if not environment.get("ROS_LOG_DIR") and not _can_create(Path(ros_home, "log")):
        lacking["ROS_LOG_DIR"] = "log"
    if not lacking:
        return
    try:
        folder = _private_folder()
    except OSError as error:
        warnings.warn(f"set {' and '.join(lacking)} to a writable folder: {error}", stacklevel=2)
    else:
        environment.update({variable: str(folder / name) for variable, name in lacking.items()})


def _can_create(folder: Path) -> bool:
    if not folder.is_absolute():  # what is left when there is no home
        return False
    nearest = next(path for path in (folder, *folder.parents) if os.access(path, os.F_OK))
    return nearest.is_dir() and os.access(nearest, os.W_OK | os.X_OK)


def _private_folder() -> Path:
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
    return folder
