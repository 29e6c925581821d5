"""Errors that the user can mend. Each message is one line that names the cause."""


class DbowLoopError(ValueError):
    """The base of every error that this package raises on purpose."""


class ConfigError(DbowLoopError):
    """A parameter's name or value, or a parameter file, is wrong."""


class InputError(DbowLoopError):
    """A file, a folder or an argument cannot be used."""


class FrameError(DbowLoopError):
    """One frame cannot be used. It costs that frame only."""


class MapError(InputError):
    """A map file is foreign, newer, damaged, read-only or in use."""


class StorageError(MapError):
    """A map could not be written, as on a full disk. It is whole, and as it was before the attempt."""


class MissingLibraryError(DbowLoopError):
    """A part of the work needs a library that is not installed."""
