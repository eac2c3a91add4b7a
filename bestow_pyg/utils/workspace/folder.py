"""The folder of one call's memory-mapped files."""

import mmap
import os
import re
import shutil
import tempfile
import threading
import uuid
import weakref
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

import numpy as np
import psutil
from filelock import BaseFileLock, FileLock

_PREFIX = 'bestow-work-'
_NAME = re.compile(_PREFIX + '[0-9a-f]{32}')
_IN_MEMORY = 'tmpfs', 'ramfs'
_ZEROS_AT_ONCE = 2**22


class WorkFolderError(OSError):
    """The work folder is full, or cannot be written to or seen."""


class WorkFolder:
    """A folder under ``parent``, which is made when it is first needed.

    It is locked while it is in use. So one that is not locked was left by a
    killed process, whatever machine that ran on.
    """

    def __init__(self, parent: Path | None) -> None:
        self._given, self._name = parent, _PREFIX + uuid.uuid4().hex
        self._lock: BaseFileLock | None = None
        self._guard, self._is_closed = threading.Lock(), False
        self._mapped: dict[Path, range] = {}

    @property
    def is_given(self) -> bool:
        return self._given is not None

    @property
    def parent(self) -> Path:
        return self._given or default_parent()

    @property
    def path(self) -> Path:
        with self._guard:
            if self._is_closed:
                raise WorkFolderError('The call that owned the folder ended.')
            if self._lock is None:
                self._lock = self._make(self.parent / self._name)
            return Path(self._lock.lock_file).with_suffix('')

    def _make(self, path: Path) -> BaseFileLock:
        clear_abandoned(path.parent)
        with explained(path.parent):
            path.parent.mkdir(parents=True, exist_ok=True)
            lock = _lock_of(path)
            lock.acquire()
            # In a folder of the user's choice, workers may be other users.
            path.mkdir(0o777 if self._given else 0o700)
        return lock

    def check_free(self, size: int) -> None:
        """Raises unless the disk has ``size`` bytes free."""
        if size > (free := shutil.disk_usage(self.path).free):
            raise WorkFolderError(
                f'What does not fit in memory needs about {spell(size)} of '
                f'disk, but {self.parent} has {spell(free)} free. Pass a '
                f'work_dir on a larger disk, or raise memory_limit.'
            )

    def new_array(self, size: int) -> np.ndarray:
        """``size`` zero bytes in a new file."""
        path = self.path / uuid.uuid4().hex
        with explained(self.parent), path.open('xb') as file:
            # A mapped page that finds no room on the disk kills the process.
            _reserve(file.fileno(), size)
        return self.adopt(path)

    def adopt(self, path: Path) -> np.ndarray:
        """Maps a file of this folder, which goes when the array does."""
        with explained(self.parent):
            array = map_file(path)
        start = array.ctypes.data
        self._mapped[path] = range(start, start + len(array))
        weakref.finalize(array, _remove, path, self._mapped, os.getpid())
        return array

    def locate(self, address: int) -> tuple[Path, int] | None:
        """The file and the offset that are mapped at ``address``, if any."""
        for path, span in self._mapped.copy().items():
            if address in span:
                return path, address - span.start
        return None

    def close(self) -> None:
        """Removes the files. An array that maps one keeps its contents."""
        with self._guard:
            self._is_closed = True
            if self._lock is not None:
                _remove_folder(self._lock)


def map_file(path: Path) -> np.ndarray:
    with path.open('r+b') as file:
        return np.frombuffer(mmap.mmap(file.fileno(), 0), np.uint8)


def clear_abandoned(parent: Path) -> None:
    """Removes the folders of killed processes."""
    with suppress(OSError):
        for path in parent.glob(_PREFIX + '*'):
            if _NAME.fullmatch(path.name) and not path.is_symlink():
                with suppress(OSError):
                    lock = _lock_of(path)
                    lock.acquire(blocking=False)
                    _remove_folder(lock)


def default_parent() -> Path:
    """The temporary folder, unless its files would be kept in memory."""
    names = ['/var/tmp']
    with suppress(OSError):  # A read-only system has none, and may need none.
        names.insert(0, tempfile.gettempdir())
    for name in names:
        if os.access(name, os.W_OK) and not is_in_memory(Path(name)):
            return Path(name)
    return Path(os.path.expanduser('~/.cache'))


def is_in_memory(path: Path) -> bool:
    """Whether ``path`` is on a file system that has no disk behind it."""
    kinds = {x.mountpoint: x.fstype for x in psutil.disk_partitions(all=True)}
    path = path.resolve()
    mounts = [x for x in map(str, (path, *path.parents)) if x in kinds]
    return bool(mounts) and kinds[mounts[0]] in _IN_MEMORY


def spell(size: float) -> str:
    if size < 2**30 / 10:
        return f'{size / 2**20:.1f} MiB'
    return f'{size / 2**30:.1f} GiB'


@contextmanager
def explained(parent: Path) -> Iterator[None]:
    """Says of an ``OSError`` where it came from, and what to do."""
    try:
        yield
    except OSError as error:
        raise WorkFolderError(
            f'Could not write a work file under {parent} '
            f'({error.strerror or error}). Make room there, pass another '
            f'work_dir, or raise memory_limit.'
        ) from error


def _reserve(descriptor: int, size: int) -> None:
    if hasattr(os, 'posix_fallocate'):
        os.posix_fallocate(descriptor, 0, size)
        return
    while size:
        size -= os.write(descriptor, bytes(min(size, _ZEROS_AT_ONCE)))


def _lock_of(folder: Path) -> BaseFileLock:
    return FileLock(folder.with_suffix('.lock'), thread_local=False)


def _remove_folder(lock: BaseFileLock) -> None:
    path = Path(lock.lock_file)
    shutil.rmtree(path.with_suffix(''), ignore_errors=True)
    lock.release()
    with suppress(OSError):
        path.unlink()


def _remove(path: Path, mapped: dict[Path, range], owner: int) -> None:
    del mapped[path]
    if os.getpid() == owner:
        with suppress(OSError):
            path.unlink()
