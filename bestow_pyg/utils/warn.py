"""Warnings that point at the user's call."""

import inspect
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar

_collected: ContextVar[list[str] | None] = ContextVar('found', default=None)


def warn(message: str | Warning) -> None:
    """Warns from the nearest caller outside this package, however deep."""
    if (found := _collected.get()) is not None:
        if str(message) not in found:
            found.append(str(message))
        return
    frame, level = inspect.currentframe(), 1
    while frame and frame.f_globals.get('__name__', '').startswith(
        'bestow_pyg.'
    ):
        frame, level = frame.f_back, level + 1
    warnings.warn(message, stacklevel=level)


@contextmanager
def collected_warnings() -> Iterator[list[str]]:
    """Lists this thread's calls of :func:`warn`, in place of warning."""
    found: list[str] = []
    token = _collected.set(found)
    try:
        yield found
    finally:
        _collected.reset(token)
