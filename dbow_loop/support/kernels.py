"""Compiling kernels with numba, into a cache that no update can leave stale.

numba compiles a kernel's constants and callees into it, but checks only the kernel's own file before it loads
one from its cache. Here, a change to any source file of the package outdates every kernel.
"""

import hashlib
from collections.abc import Callable
from functools import cache
from pathlib import Path
from typing import Any

from numba import config, njit
from numba.core import caching

from dbow_loop.support.user_folders import cache_folder

_PACKAGE = Path(__file__).parents[1]
_CacheImpl: Any = caching.CompileResultCacheImpl
_NUMBA_LOCATORS: Any = _CacheImpl._locator_classes[:3]  # by position, as their names vary with the version
_Chosen, _InTree, _UserWide = _NUMBA_LOCATORS


def kernel(**options: Any) -> Callable[[Callable[..., Any]], Any]:
    """`numba.njit` with these options, and cached."""

    def compile_lazily(function: Callable[..., Any]) -> Any:
        dispatcher: Any = njit(**options)(function)
        if not config.DISABLE_JIT:  # type: ignore[attr-defined]
            dispatcher._cache = _KernelCache(function)
        return dispatcher

    return compile_lazily


@cache
def sources_digest() -> str:
    digest = hashlib.sha256()
    for path in sorted(_PACKAGE.rglob("*.py")):
        digest.update(path.read_bytes())
    return digest.hexdigest()


@cache
def _user_folder() -> Path:
    return cache_folder() / "kernels"


class _UserLocator(_UserWide):  # type: ignore[misc, valid-type]
    """numba's own has no answer for a user without a home."""

    def get_cache_path(self) -> str:
        return str(_user_folder() / self.get_suitable_cache_subpath(self._py_file))


class _KernelCacheImpl(_CacheImpl):
    _locator_classes = (_Chosen, _InTree, _UserLocator)


class _KernelCache(caching.FunctionCache):
    _impl_class: Any = _KernelCacheImpl

    def __init__(self, function: Callable[..., Any]) -> None:
        super().__init__(function)
        self._cache_file._source_stamp = sources_digest()
