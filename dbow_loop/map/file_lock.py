"""One writer of a file or many readers. The kernel lets go when a process ends, however it ends."""

import fcntl
import os
from contextlib import ExitStack
from pathlib import Path
from weakref import WeakValueDictionary


class _Descriptors(ExitStack):
    """All that this process has opened of one file.

    Closing any descriptor of a file drops every POSIX lock that the process has on it, SQLite's included.
    So they are closed together, when the last FileLock has let go of them.
    """

    __del__ = ExitStack.close


_BY_FILE: WeakValueDictionary[tuple[int, int], _Descriptors] = WeakValueDictionary()


class FileLock:
    def __init__(self, path: Path, create: bool) -> None:
        self.descriptor = os.open(path, os.O_RDONLY | (os.O_CREAT if create else 0), 0o666)
        status = os.fstat(self.descriptor)
        descriptors = _BY_FILE.setdefault((status.st_dev, status.st_ino), _Descriptors())
        descriptors.callback(os.close, self.descriptor)
        self._descriptors: _Descriptors | None = descriptors

    def take(self, exclusive: bool) -> bool:
        """Whether the lock is now held. A failure also loses the one that was held before."""
        try:
            fcntl.flock(self.descriptor, (fcntl.LOCK_EX if exclusive else fcntl.LOCK_SH) | fcntl.LOCK_NB)
        except BlockingIOError:
            return False
        return True

    def close(self) -> None:
        if self._descriptors is not None:
            fcntl.flock(self.descriptor, fcntl.LOCK_UN)
            self._descriptors = None
