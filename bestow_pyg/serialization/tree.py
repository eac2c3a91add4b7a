"""Between objects and a JSON tree whose compound nodes are ``{tag: body}``.

A tag is one of the containers below, or that of a ``storable`` dataclass,
whose body maps each field to a node. Arrays stand in the tree as keys.
"""

import datetime
import io
import math
import pickle
from collections.abc import Callable
from dataclasses import fields, is_dataclass
from decimal import Decimal
from pathlib import PurePath
from typing import Any
from uuid import UUID

import numpy as np
import pandas as pd
import torch
from torch import Tensor

from bestow_pyg.data.masks import as_tensor
from bestow_pyg.serialization.pickled_names import find_moved
from bestow_pyg.utils.storable import CLASSES, TAGS
from bestow_pyg.utils.workspace import converted

_COLLECTIONS = {'list': list, 'tuple': tuple, 'frozenset': frozenset}
# What a database's keys and classes may be, with how to read each from text.
_KEY_TYPES: dict[str, tuple[type, Callable[[str], Any]]] = {
    'timestamp': (datetime.datetime, pd.Timestamp),
    'date': (datetime.date, datetime.date.fromisoformat),
    'time': (datetime.time, datetime.time.fromisoformat),
    'duration': (datetime.timedelta, pd.Timedelta),
    'decimal': (Decimal, Decimal),
    'uuid': (UUID, UUID),
}


class UntrustedError(Exception):
    """The tree holds a pickle, and the caller did not allow those."""


class TreeWriter:
    """Makes the tree, and collects the ``tensors`` that it refers to."""

    def __init__(self) -> None:
        self.tensors: dict[str, Tensor] = {}
        self.pickled = False
        self._in_place: set[int] = set()

    def write(self, value: Any) -> Any:
        kind = type(value).__name__
        if isinstance(value, np.generic):
            return self.write(value.item())
        if isinstance(value, float) and not math.isfinite(value):
            return {'float': str(value)}
        if value is None or isinstance(value, bool | int | float | str):
            return value
        if isinstance(value, PurePath | torch.device):
            return str(value)
        if isinstance(value, range):
            return self.write(tuple(value))
        if type(value) in _COLLECTIONS.values():
            return {kind: [self.write(item) for item in value]}
        if type(value) is dict:
            return {kind: [list(map(self.write, x)) for x in value.items()]}
        if isinstance(value, Tensor):
            return {'tensor': self._store(value)}
        if isinstance(value, np.ndarray) and value.dtype.kind in 'biuf':
            return {'array': self._store(as_tensor(value))}
        if isinstance(value, np.ndarray) and value.dtype.kind == 'U':
            return {'strings': value.tolist()}
        if isinstance(value, bytes):
            return {'bytes': self._store_bytes(value)}
        for tag, (cls, _) in _KEY_TYPES.items():
            if isinstance(value, cls):
                return {tag: str(value)}
        if isinstance(value, np.random.RandomState):
            state: Any = value.get_state(legacy=False)
            if state['bit_generator'] == 'MT19937':
                state['state']['key'] = state['state']['key'].astype(np.int64)
                return {'random_state': [self.write(state)]}
        if _is_storable(value):
            names = [field.name for field in fields(value)]
            body = {name: self.write(getattr(value, name)) for name in names}
            return {TAGS[type(value)]: body}
        return {'pickle': [kind, *self._pickle(value)]}

    def _pickle(self, value: Any) -> list[Any]:
        """The pickle's key, and then a node for each of our objects in it.

        Those stay in the tree, where migrations reach them.
        """
        import cloudpickle

        self.pickled, parts, write = True, [], self.write

        class Pickler(cloudpickle.Pickler):
            def persistent_id(self, inner: Any) -> int | None:
                if not _is_storable(inner):
                    return None
                parts.append(write(inner))
                return len(parts) - 1

        Pickler(stream := io.BytesIO()).dump(value)
        return [self._store_bytes(stream.getvalue()), *parts]

    def _store_bytes(self, value: bytes) -> str:
        return self._store(as_tensor(np.frombuffer(value, np.uint8)))

    def _store(self, tensor: Tensor) -> str:
        key = str(len(self.tensors))
        tensor = tensor.detach().cpu()
        # safetensors refuses a tensor with gaps, and two that share memory.
        start = tensor.untyped_storage().data_ptr()
        if start in self._in_place or not tensor.is_contiguous():
            tensor = converted(tensor, tensor.dtype, copy=True)
        self._in_place.add(start)
        self.tensors[key] = tensor
        return key


class TreeReader:
    """Rebuilds the objects of a tree that has the current format."""

    def __init__(self, tensors: dict[str, Tensor], trust: bool) -> None:
        self.tensors, self.trust = tensors, trust

    def read(self, tree: Any) -> Any:
        if not isinstance(tree, dict):
            return tree
        ((tag, body),) = tree.items()
        if tag in _COLLECTIONS:
            return _COLLECTIONS[tag](self.read(item) for item in body)
        if tag in _KEY_TYPES:
            return _KEY_TYPES[tag][1](body)
        match tag:
            case 'float':
                return float(body)
            case 'dict':
                return {self.read(key): self.read(item) for key, item in body}
            case 'tensor':
                return self._copy(body)
            case 'array':
                return self._copy(body).numpy()
            case 'strings':
                return np.array(body, dtype=str)
            case 'bytes':
                return self.tensors[body].numpy().tobytes()
            case 'random_state':
                generator = np.random.RandomState()
                generator.set_state(self.read(body[0]))
                return generator
            case 'pickle' if self.trust:
                _, key, *parts = body
                content = self.tensors[key].numpy().tobytes()
                return _Unpickler(content, list(map(self.read, parts))).load()
            case 'pickle':
                raise UntrustedError(body[0])
        _check_complete(tag, body)
        return CLASSES[tag](**{name: self.read(x) for name, x in body.items()})

    def _copy(self, key: str) -> Tensor:
        """The saved file is mapped, and may be replaced later."""
        tensor = self.tensors[key]
        return converted(tensor, tensor.dtype, copy=True)


def _check_complete(tag: str, body: dict[str, Any]) -> None:
    """Raises if a default would stand in for a field that was not saved.

    A user's own class has no migrations, so it may rely on its defaults.
    """
    cls = CLASSES[tag]
    missing = [field.name for field in fields(cls) if field.name not in body]
    if missing and cls.__module__.startswith('bestow_pyg.'):
        raise ValueError(f'{tag} lacks {", ".join(missing)}')


def needs_pickle(content: Any) -> bool:
    writer = TreeWriter()
    writer.write(content)
    return writer.pickled


class _Unpickler(pickle.Unpickler):
    def __init__(self, content: bytes, parts: list[Any]) -> None:
        super().__init__(io.BytesIO(content))
        self.parts = parts

    def persistent_load(self, place: int) -> Any:
        return self.parts[place]

    def find_class(self, module: str, name: str) -> Any:
        try:
            return super().find_class(module, name)
        except (ImportError, AttributeError):
            if module.startswith('bestow_pyg.'):
                return find_moved(module, name)
            raise


def _is_storable(value: Any) -> bool:
    return type(value) in TAGS and is_dataclass(value)
