"""One call's memory budget, work folder and cluster."""

import math
import re
import weakref
from collections.abc import Callable, Iterator, Sequence
from contextlib import AbstractContextManager, contextmanager, nullcontext
from contextvars import ContextVar
from numbers import Real
from pathlib import Path
from typing import Any, Protocol, Self, TypeVar

import numpy as np
import torch
from torch import Tensor

from bestow_pyg.utils.free_memory import free_host_bytes
from bestow_pyg.utils.workspace.folder import WorkFolder

T = TypeVar('T')
U = TypeVar('U')
Bar = Callable[[str], AbstractContextManager[Callable[[float], None]]]
Fetch = Callable[[tuple, Callable[[], list[Tensor]]], list[Tensor]]

_SIZE = re.compile(r'(\d+\.?\d*|\.\d+) *(?:([kmgt])(i?))?b?', re.IGNORECASE)
_ALIGNMENT = 64
_FIRST_SHARE = 0.25


class Workers(Protocol):
    """Other processes, which run ``size`` units of work at once."""

    size: int

    def map(
        self, work: Callable[[U], T], units: Sequence[U], /
    ) -> Iterator[T]: ...


class Workspace:
    """What :func:`allocate` and :func:`map_units` use, once it is entered.

    Until a plan sets its budgets, arrays may take a quarter of the memory.

    Attributes:
        limit: The bytes of memory that the call may add, if the user said.
        stored_bytes: What is left for arrays that could be in files.
        working_bytes: What one unit of work may take.
        disk_bytes: What the files are expected to take.
        fetch: Resumes a result from a checkpoint, if the call keeps any.
        workers: The cluster, if there is one that sees the folder.
        gpu: The device through which the work on the host's arrays streams.
        gpu_cells: Of the largest panel that fits there.
        bar: Shows progress under a title.
    """

    def __init__(self, memory_limit: Any = None, work_dir: Any = None) -> None:
        self.limit = _read_size(memory_limit)
        self.folder = WorkFolder(_read_folder(work_dir))
        self.stored_bytes = self.working_bytes = math.inf
        self.disk_bytes = 0
        self.fetch: Fetch | None = None
        self.workers: Workers | None = None
        self.gpu: torch.device | None = None
        self.gpu_cells = 0
        self.bar: Bar = _no_bar
        self._held: dict[int, int] = {}

    @contextmanager
    def entered(self, bar: Bar | None = None) -> Iterator[Self]:
        self.bar = bar or _no_bar
        room = min(free_host_bytes(), self.limit or math.inf)
        self.stored_bytes = room * _FIRST_SHARE
        token = _CURRENT.set(self)
        try:
            yield self
        finally:
            _CURRENT.reset(token)
            self.folder.close()

    def zero_bytes(self, size: int) -> np.ndarray:
        """In memory while the budget lasts, and then in a file."""
        if size + sum(self._held.copy().values()) > self.stored_bytes:
            return self.folder.new_array(size)
        # NumPy asks for huge pages, unlike torch.
        raw = np.zeros(size + _ALIGNMENT, np.uint8)
        self._held[id(raw)] = size
        weakref.finalize(raw, self._held.pop, id(raw))
        return raw[-raw.ctypes.data % _ALIGNMENT :][:size]


def map_units(
    work: Callable[[U], T],
    units: Sequence[U],
    title: str | None = None,
    is_large: bool = True,
) -> Iterator[T]:
    """``work(unit)`` for each unit in order, on the cluster if there is one.

    ``work`` may be a closure. It must change nothing that it captures, since
    a unit whose worker is lost runs again. Its large tensors and arrays reach
    the workers as files. If it returns an iterator, a worker runs that to its
    end.

    Args:
        title: Of a progress bar.
        is_large: If not, the work is done here, and with no bar.
    """
    space = current()
    results: Iterator[T] = map(work, units)
    if is_large and space.workers:
        results = space.workers.map(work, units)
    with space.bar(title) if title and is_large else _no_bar('') as report:
        for done in range(len(units)):
            yield next(results)
            report((done + 1) / len(units))


def checkpointed(
    inputs: tuple, compute: Callable[[], list[Tensor]], is_large: bool
) -> list[Tensor]:
    """``compute()``, unless a stopped fit kept it for the same ``inputs``."""
    fetch = current().fetch
    return fetch(inputs, compute) if fetch and is_large else compute()


def current() -> Workspace:
    return _CURRENT.get()


def _no_bar(title: str) -> AbstractContextManager[Callable[[float], None]]:
    return nullcontext(lambda done: None)


def _read_size(given: Any) -> int | None:
    if given is None:
        return None
    size = 0.0
    if isinstance(given, Real) and not isinstance(given, bool):
        size = float(given)
    elif found := _SIZE.fullmatch(str(given).strip()):
        power = ' kmgt'.index((found[2] or ' ').lower())
        size = float(found[1]) * (1024 if found[3] else 1000) ** power
    # A smaller number was meant as gigabytes, or as a share.
    if not 1000 <= size < math.inf:
        raise ValueError(
            f"Expected memory_limit to be a size such as '8GiB' or '500MB', "
            f'a number of bytes from 1000 up, or None, but got {given!r}.'
        )
    return int(size)


def _read_folder(given: Any) -> Path | None:
    if given is None:
        return None
    path = Path(given).expanduser().absolute()
    if path.is_file():
        raise ValueError(f'work_dir is the file {given}. Pass a folder.')
    return path


_CURRENT = ContextVar('workspace', default=Workspace())  # noqa: B039
