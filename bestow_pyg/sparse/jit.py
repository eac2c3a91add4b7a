"""Compiles CPU kernels, which are serial and release the GIL."""

import os
from collections.abc import Callable
from contextlib import suppress
from functools import cache, partial
from typing import Any

import numba
from filelock import FileLock

# Undocumented options that only save time: no reference counts on arrays, and
# no wrapper for calls from C, which is slow to compile.
_HINTS = {'_nrt': False, 'no_cfunc_wrapper': True}


def kernel(function: Callable, checks_bounds: bool = False) -> Any:
    """Compiles ``function`` on first use. It may not allocate arrays."""
    jit = partial(numba.njit, nogil=True, error_model='numpy', **_hints())
    jit = partial(jit, boundscheck=checks_bounds or None)
    try:
        compiled = jit(function, cache=True)
        _lock_saves(compiled)
    except (RuntimeError, AttributeError):
        # No folder is writable, or this numba's cache cannot be locked.
        return jit(function)
    return compiled


@cache
def _hints() -> dict[str, bool]:
    """Those of :data:`_HINTS` that this release of numba knows."""
    try:
        known = dir(numba.njit(lambda: None).targetdescr.options)
    except AttributeError:
        return {}
    return {name: value for name, value in _HINTS.items() if name in known}


def _lock_saves(compiled: Any) -> None:
    """Makes processes write to numba's disk cache one at a time.

    Numba numbers a kernel's files without a lock, so two processes that
    compile different widths at once could each load the other's later.
    It has no public hook for this.
    """
    disk_cache = compiled._cache
    save = disk_cache.save_overload
    path = os.path.join(compiled.stats.cache_path, 'bestow.lock')

    def locked_save(*args: Any) -> None:
        # A kernel that cannot be saved is only compiled again.
        with suppress(OSError), FileLock(path, timeout=10):
            save(*args)

    disk_cache.save_overload = locked_save
