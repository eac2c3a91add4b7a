"""Units of work on Dask, whose workers map the arrays from a shared folder."""

import ctypes
import io
import os
import pickle
import platform
import socket
import uuid
from collections import deque
from collections.abc import Callable, Iterator, Sequence
from dataclasses import asdict
from itertools import islice
from pathlib import Path
from typing import Any, NamedTuple
from weakref import WeakKeyDictionary

import joblib
import numpy as np
import torch
from torch import Tensor

from bestow_pyg.data.sizes import SIZES
from bestow_pyg.utils.extras import import_extra
from bestow_pyg.utils.files import flush
from bestow_pyg.utils.warn import warn
from bestow_pyg.utils.workspace.folder import (
    WorkFolder,
    WorkFolderError,
    explained,
    map_file,
)

# A buffer of this size travels as a file.
_FILE_BYTES = 2**20
# Units that are sent for each thread. Their results wait on the disk.
UNITS_AHEAD = 2
# glibc's M_TRIM_THRESHOLD, M_TOP_PAD and M_MMAP_THRESHOLD.
_MALLOC_OPTIONS = {-1: 2**27, -2: 2**26, -3: 2**25}
_HAS_GLIBC = platform.libc_ver()[0] == 'glibc'

# A file, and the range of bytes in it.
_Place = tuple[Path, int, int]


class _Message(NamedTuple):
    """A pickle, and where its large buffers are."""

    content: bytes
    places: list[_Place]


def dask_client() -> Any:
    """The client of joblib's ``'dask'`` back end, if the caller set that."""
    backend = joblib.parallel.get_active_backend(prefer='threads')[0]
    return getattr(backend, 'client', None)


def blind_workers(client: Any, folder: WorkFolder) -> list[str]:
    """The addresses of the workers that cannot use ``folder``."""
    mode = os.R_OK | os.W_OK | os.X_OK
    sees = client.run(os.access, str(folder.path), mode, on_error='ignore')
    return sorted(address for address, yes in sees.items() if not yes)


class Cluster:
    """Runs units on workers that all see ``folder``.

    Each file has one writer, as a network file system needs. A task depends
    on files alone, so Dask repeats a lost worker's tasks and no others.
    """

    def __init__(self, client: Any, folder: WorkFolder) -> None:
        self._client, self._folder = client, folder
        self.size = max(sum(client.nthreads().values()), 1)
        hosts = client.run(socket.gethostname, on_error='ignore')
        self._is_local = set(hosts.values()) == {socket.gethostname()}
        self._copies: WeakKeyDictionary = WeakKeyDictionary()

    def map(self, work: Callable, units: Sequence) -> Iterator:
        """``work(unit)`` for each unit, in order."""
        written: list[Path] = []
        running: deque = deque()
        try:
            try:
                task, waiting = self._publish(work, written), iter(units)
            except (TypeError, pickle.PicklingError) as error:
                warn(f'Some work cannot be sent, and stays here: {error}')
                yield from map(work, units)
                return
            for _ in units:
                room = UNITS_AHEAD * self.size - len(running)
                running += (
                    self._client.submit(_run_unit, task, unit, pure=False)
                    for unit in islice(waiting, room)
                )
                yield self._receive(running.popleft().result())
        finally:
            if running:
                self._client.cancel([*running])
            for path in written:
                path.unlink(missing_ok=True)

    def _publish(self, work: Callable, written: list[Path]) -> Path:
        """Writes ``work`` to a file, once for all its units."""
        folder = self._folder

        def place(raw: np.ndarray) -> _Place:
            if not (found := folder.locate(raw.ctypes.data)):
                written.append(_write(folder.path, raw))
                found = written[-1], 0
            elif not self._is_local:
                flush(found[0])
            return found[0], found[1], found[1] + len(raw)

        message = _dumps((work, asdict(SIZES)), place, self._in_a_file)
        written.append(_write(folder.path, pickle.dumps(message)))
        return written[-1]

    def _in_a_file(self, tensor: Tensor) -> np.ndarray:
        """A tensor's storage, which is copied once unless it changes."""
        raw, storage = _bytes_of(tensor), tensor.untyped_storage()
        if tensor.is_inference() or self._folder.locate(raw.ctypes.data):
            return raw
        version, copy = self._copies.get(storage, (None, None))
        if version != tensor._version:
            copy = self._folder.adopt(_write(self._folder.path, raw))
            self._copies[storage] = tensor._version, copy
        return copy

    def _receive(self, result: _Message | list[_Message]) -> Any:
        if isinstance(result, list):
            return map(self._receive, result)
        return _loads(result, self._folder.adopt)


def _run_unit(task: Path, unit: Any) -> _Message | list[_Message]:
    if not task.exists():
        worker = import_extra('distributed', 'dask').get_worker()
        raise WorkFolderError(
            f'The worker {worker.address} cannot see {task.parent}. Pass a '
            f'work_dir that every worker has mounted at the same path.'
        )
    work, sizes = _loads(pickle.loads(task.read_bytes()), map_file)
    vars(SIZES).update(sizes)
    _reuse_freed_memory()

    def send(result: Any) -> _Message:
        return _dumps(result, lambda x: (_write(task.parent, x), 0, len(x)))

    result = work(unit)
    return (
        [*map(send, result)] if isinstance(result, Iterator) else send(result)
    )


def _reuse_freed_memory() -> None:
    """Dask has glibc unmap each freed tensor, whose pages then fault again."""
    if _HAS_GLIBC:
        for option in _MALLOC_OPTIONS.items():
            ctypes.CDLL(None).mallopt(*option)


def _write(folder: Path, content: Any) -> Path:
    path = folder / uuid.uuid4().hex
    with explained(folder.parent):
        path.write_bytes(content)
    return path


def _bytes_of(tensor: Tensor) -> np.ndarray:
    empty = tensor.new_empty(0, dtype=torch.uint8)
    return empty.set_(tensor.untyped_storage()).numpy()


def _dumps(
    value: Any,
    place: Callable[[np.ndarray], _Place],
    bytes_of: Callable[[Tensor], np.ndarray] = _bytes_of,
) -> _Message:
    places: list[_Place] = []

    class Pickler(import_extra('cloudpickle', 'dask').Pickler):  # type: ignore[misc]
        def reducer_override(self, item: Any) -> Any:
            if not _is_large_tensor(item):
                return super().reducer_override(item)
            layout = item.storage_offset(), item.shape, item.stride()
            return _tensor, (bytes_of(item), item.dtype, layout)

    def stays_inside(buffer: pickle.PickleBuffer) -> bool:
        raw = np.frombuffer(buffer.raw(), np.uint8)
        if len(raw) >= _FILE_BYTES:
            places.append(place(raw))
        return len(raw) < _FILE_BYTES

    file = io.BytesIO()
    Pickler(file, protocol=5, buffer_callback=stays_inside).dump(value)
    return _Message(file.getvalue(), places)


def _loads(message: _Message, open_file: Callable[[Path], np.ndarray]) -> Any:
    files = {path: open_file(path) for path in {x[0] for x in message.places}}
    buffers = [files[path][start:stop] for path, start, stop in message.places]
    return pickle.loads(message.content, buffers=buffers)


def _is_large_tensor(item: Any) -> bool:
    return (
        type(item) is Tensor
        and item.is_cpu
        and item.layout == torch.strided
        and not item.requires_grad
        and item.untyped_storage().nbytes() >= _FILE_BYTES
    )


def _tensor(raw: np.ndarray, dtype: torch.dtype, layout: tuple) -> Tensor:
    storage = torch.from_numpy(raw).untyped_storage()
    return torch.empty(0, dtype=dtype, device='cpu').set_(storage, *layout)
