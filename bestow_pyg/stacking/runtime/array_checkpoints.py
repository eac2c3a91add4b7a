"""A large graph's propagations and predictions, kept until its fit ends."""

import hashlib
import pickle
import shutil
from collections.abc import Callable, Iterator
from dataclasses import astuple
from pathlib import Path
from typing import Any

import joblib
import scipy.sparse
from torch import Tensor

from bestow_pyg.data.columns.blocks import Block
from bestow_pyg.data.problem import Problem, Rows
from bestow_pyg.data.sizes import SIZES
from bestow_pyg.serialization import FORMAT_VERSION, load_folder, save_folder
from bestow_pyg.serialization.tree import TreeWriter
from bestow_pyg.sparse import Adjacency, Operator
from bestow_pyg.stacking.bagging import Bag
from bestow_pyg.utils.warn import warn
from bestow_pyg.utils.workspace import current, row_chunks
from bestow_pyg.utils.workspace.folder import spell


class ArrayCheckpoints:
    """Results in ``folder``, each named by a hash of all its inputs."""

    def __init__(self, folder: Path) -> None:
        self._folder = folder
        self._used: list[Path] = []
        self._has_room = True

    def fetch(
        self, inputs: tuple, compute: Callable[[], list[Tensor]]
    ) -> list[Tensor]:
        """The result of an earlier run on ``inputs``, else ``compute()``."""
        digest = hashlib.sha1(usedforsecurity=False)
        try:
            for part in _parts((FORMAT_VERSION, astuple(SIZES), inputs)):
                digest.update(part)
        except (TypeError, pickle.PicklingError):
            return compute()
        self._used.append(path := self._folder / digest.hexdigest())
        try:
            return load_folder(path, trust=False)
        except (OSError, ValueError):
            pass
        results = compute()
        if self._has_room:
            self._keep(results, path)
        return results

    def clear(self) -> None:
        for path in self._used:
            shutil.rmtree(path, ignore_errors=True)

    def _keep(self, results: list[Tensor], path: Path) -> None:
        try:
            self._folder.mkdir(parents=True, exist_ok=True)
            # The fit's own files may be on the same disk.
            needed = sum(x.nbytes for x in results) + current().disk_bytes
            if needed > (free := shutil.disk_usage(self._folder).free):
                raise OSError(f'{self._folder} has only {spell(free)} free')
            save_folder(results, path)
        except OSError as error:
            self._has_room = False
            warn(f'No more arrays are kept as checkpoints: {error}')


def _parts(value: Any) -> Iterator[Any]:
    """The bytes that tell ``value`` from any other.

    Raises:
        TypeError: If it is of a type that may hold more than is read here.
    """
    match value:
        case None | str() | int() | float():
            yield f'{value!r},'.encode()
        case tuple() | list():
            yield f'[{len(value)},'.encode()
            for item in value:
                yield from _parts(item)
        case Tensor():
            yield f'{value.dtype}{value.shape}'.encode()
            value = value.reshape(1) if value.ndim == 0 else value
            for rows in row_chunks(len(value), value[:1].numel()):
                yield value[rows].cpu().contiguous().numpy()
        case Adjacency():
            yield from _parts((value.rowptr, value.col, value.weight))
        case Operator():
            yield from _parts((value.adjacency, value.scales))
        case Problem():
            labels = value.labels, value.known, value.folds.held_out
            yield from _parts((repr(value.link), *labels))
        case Rows():
            own = value.blocks, value.index, value.guess
            yield from _parts((*own, value.whole, value.whole.graph.adjacency))
        case Block():
            cells = value.values
            if value.is_sparse:
                cells = scipy.sparse.csr_array(cells)
                cells = cells.indptr, cells.indices, cells.data
            cells = cells if value.is_dense else joblib.hash(cells, 'sha1')
            yield from _parts((value.name, value.kind, cells, value.positions))
        case Bag():
            tree = (writer := TreeWriter()).write(value)
            yield from _parts((repr(tree), [*writer.tensors.values()]))
        case _:
            raise TypeError(type(value))
