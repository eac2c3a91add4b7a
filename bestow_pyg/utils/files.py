"""Writing files so that a crash leaves no half of one."""

import glob
import os
import sys
import tempfile
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path

import psutil

_PROBE_BYTES = 4096


def write_file(path: Path, content: bytes) -> None:
    with replacing(path) as draft:
        draft.write_bytes(content)


@contextmanager
def replacing(path: Path) -> Iterator[Path]:
    """A draft that then replaces ``path`` in one step. Older drafts go."""
    if is_stream(path):
        yield path
        return
    path = path.resolve()
    path.parent.mkdir(parents=True, exist_ok=True)
    for left in path.parent.glob(f'.{glob.escape(path.name)}.*.draft'):
        process = left.suffixes[-2][1:]
        if process.isdecimal() and not psutil.pid_exists(int(process)):
            left.unlink(missing_ok=True)
    draft = path.with_name(f'.{path.name}.{os.getpid()}.draft')
    try:
        yield draft
        flush(draft)
        draft.replace(path)
    finally:
        draft.unlink(missing_ok=True)


def is_stream(path: Path) -> bool:
    return path.is_char_device() or path.is_fifo()


def flush(path: Path) -> None:
    """Waits until a file is on the disk, so that it outlasts a power cut."""
    with path.open('r+b') as file:
        os.fsync(file.fileno())


def flush_folder(path: Path) -> None:
    """The same for a folder's names, where the system can do it."""
    with suppress(OSError), _opened(path) as descriptor:
        os.fsync(descriptor)


@contextmanager
def locked(folder: Path, shared: bool = False) -> Iterator[None]:
    """Locks the folder itself, where the system can, so no file is left."""
    with ExitStack() as stack:
        if sys.platform != 'win32':
            import fcntl

            with suppress(OSError):
                descriptor = stack.enter_context(_opened(folder))
                kind = fcntl.LOCK_SH if shared else fcntl.LOCK_EX
                fcntl.flock(descriptor, kind)
                # A child that was forked meanwhile would keep the lock.
                stack.callback(fcntl.flock, descriptor, fcntl.LOCK_UN)
        yield


def check_writable(folder: Path) -> None:
    """Tries to write where ``folder`` is or will be, and leaves nothing."""
    folder = folder.resolve()
    try:
        nearest = next(x for x in (folder, *folder.parents) if x.exists())
        with tempfile.TemporaryDirectory(prefix='.', dir=nearest) as trial:
            inner = trial / folder.relative_to(nearest)
            inner.mkdir(parents=True, exist_ok=True)
            (inner / 'trial').write_bytes(bytes(_PROBE_BYTES))
    except OSError as error:
        raise PermissionError(
            f'{folder} is not a folder that can be written to '
            f'({error.strerror}). Choose another.'
        ) from error


@contextmanager
def _opened(folder: Path) -> Iterator[int]:
    descriptor = os.open(folder, os.O_RDONLY)
    try:
        yield descriptor
    finally:
        os.close(descriptor)
