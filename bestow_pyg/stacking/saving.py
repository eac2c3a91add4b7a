"""A folder that holds a JSON manifest and safetensors, and runs no code."""

import hashlib
import json
import math
import os
import pickle
import shutil
import tempfile
from dataclasses import fields, is_dataclass
from pathlib import Path, PurePath
from typing import Any

import numpy as np
import safetensors.torch
import torch
from torch import Tensor

from bestow_pyg.data.masks import as_tensor
from bestow_pyg.storable import STORABLE

FORMAT_VERSION = 2
MANIFEST = 'manifest.json'
_WEIGHTS = 'weights.safetensors'
_FORMAT = 'bestow_pyg'
_COLLECTIONS = {'list': list, 'tuple': tuple, 'frozenset': frozenset}
# What a save that lacks a field meant, where that is not the field's default.
_BEFORE_THE_FIELD = {'Preset': {'calibration': False}}


def save_folder(content: Any, path: str | os.PathLike) -> None:
    """Replaces the model at ``path`` whole, or leaves it as it was."""
    path = Path(path).resolve()
    if path.exists() and not _is_replaceable(path):
        raise FileExistsError(
            f'{path} holds something other than a saved model, and saving '
            f'would delete it. Choose a new or empty folder.'
        )
    writer = _Writer()
    tree = writer.write(content)
    path.parent.mkdir(parents=True, exist_ok=True)
    stage = Path(tempfile.mkdtemp(prefix=f'.{path.name}.', dir=path.parent))
    new, old = stage / 'new', stage / 'old'
    try:
        new.mkdir()
        safetensors.torch.save_file(writer.tensors, new / _WEIGHTS)
        manifest = {
            'format': _FORMAT,
            'version': FORMAT_VERSION,
            'weights_sha256': _sha256(new / _WEIGHTS),
            'content': tree,
        }
        (new / MANIFEST).write_text(json.dumps(manifest), encoding='utf-8')
        shutil.copymode(new / MANIFEST, new / _WEIGHTS)
        if path.exists():
            path.rename(old)
        new.rename(path)
    finally:
        if old.exists() and not path.exists():
            old.rename(path)
        shutil.rmtree(stage)


def load_folder(path: str | os.PathLike, trust: bool) -> Any:
    path = Path(path)
    if not (path / MANIFEST).is_file():
        raise FileNotFoundError(
            f'{path} holds no {MANIFEST}, so it is not a saved model. Pass a '
            f'folder that save() or "bestow fit" wrote.'
        )
    damaged = (
        f'The model in {path} is cut off or damaged ({{}}). Copy the whole '
        f'folder again, or save it again.'
    )
    try:
        manifest = json.loads((path / MANIFEST).read_text(encoding='utf-8'))
        if (version := manifest['version']) <= FORMAT_VERSION:
            if _sha256(path / _WEIGHTS) != manifest['weights_sha256']:
                raise ValueError(f'{_WEIGHTS} does not match its checksum')
            with torch.device('cpu'):
                tensors = safetensors.torch.load_file(path / _WEIGHTS)
            return _Reader(tensors, trust).read(manifest['content'])
    except _UntrustedError as error:
        raise ValueError(
            f'The model in {path} holds a {error} as a pickle, and loading a '
            f'pickle runs code. If you trust the folder, pass trust=True.'
        ) from None
    except (ValueError, LookupError, TypeError, FileNotFoundError) as error:
        raise ValueError(damaged.format(repr(error))) from error
    raise ValueError(
        f'The model in {path} has format version {version}, newer than the '
        f'{FORMAT_VERSION} that this release reads. Upgrade bestow_pyg.'
    )


def needs_pickle(content: Any) -> bool:
    writer = _Writer()
    writer.write(content)
    return writer.pickled


def _is_replaceable(path: Path) -> bool:
    """Whether the folder is empty or a model, be it a cut-off one."""
    if not path.is_dir():
        return False
    names = {entry.name for entry in path.iterdir()}
    if not names or names - {MANIFEST, _WEIGHTS} or MANIFEST not in names:
        return not names
    # Other programs write files of these names too.
    opening = json.dumps({'format': _FORMAT}).encode()[:-1]
    return opening.startswith((path / MANIFEST).read_bytes()[: len(opening)])


class _UntrustedError(Exception):
    pass


class _Writer:
    """Makes a JSON tree in which each compound value is ``{kind: ...}``."""

    def __init__(self) -> None:
        self.tensors: dict[str, Tensor] = {}
        self.pickled = False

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
            return {kind: self._store_bytes(value)}
        if STORABLE.get(kind) is type(value) and is_dataclass(value):
            names = [field.name for field in fields(value)]
            return {kind: {n: self.write(getattr(value, n)) for n in names}}
        import cloudpickle

        self.pickled = True
        return {'pickle': [kind, self._store_bytes(cloudpickle.dumps(value))]}

    def _store_bytes(self, value: bytes) -> str:
        return self._store(as_tensor(np.frombuffer(value, np.uint8)))

    def _store(self, tensor: Tensor) -> str:
        key = str(len(self.tensors))
        self.tensors[key] = tensor.detach().to(
            'cpu', copy=True, memory_format=torch.contiguous_format
        )
        return key


class _Reader:
    def __init__(self, tensors: dict[str, Tensor], trust: bool) -> None:
        self.tensors, self.trust = tensors, trust

    def read(self, tree: Any) -> Any:
        if not isinstance(tree, dict):
            return tree
        ((kind, body),) = tree.items()
        if kind in _COLLECTIONS:
            return _COLLECTIONS[kind](self.read(item) for item in body)
        match kind:
            case 'float':
                return float(body)
            case 'dict':
                return {self.read(key): self.read(item) for key, item in body}
            case 'tensor':
                return self.tensors[body].clone()
            case 'array':
                return self.tensors[body].numpy().copy()
            case 'strings':
                return np.array(body, dtype=str)
            case 'bytes':
                return self.tensors[body].numpy().tobytes()
            case 'pickle' if self.trust:
                return pickle.loads(self.tensors[body[1]].numpy().tobytes())
            case 'pickle':
                raise _UntrustedError(body[0])
        body = _BEFORE_THE_FIELD.get(kind, {}) | body
        return STORABLE[kind](**{n: self.read(x) for n, x in body.items()})


def _sha256(path: Path) -> str:
    with path.open('rb') as file:
        return hashlib.file_digest(file, 'sha256').hexdigest()
