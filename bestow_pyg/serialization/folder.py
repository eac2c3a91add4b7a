"""A folder that holds a JSON manifest and safetensors, and runs no code.

A save writes both files to a subfolder and then moves them up, the manifest
first. That one rename decides which model the folder holds: the manifest names
its weights by their checksum, so they are found in either place.
"""

import hashlib
import json
import os
import shutil
from contextlib import suppress
from pathlib import Path
from typing import Any

import safetensors.torch
import torch
from torch import Tensor

from bestow_pyg.serialization.migrations import FORMAT_VERSION, migrate
from bestow_pyg.serialization.tree import (
    TreeReader,
    TreeWriter,
    UntrustedError,
)
from bestow_pyg.utils.files import check_writable, flush, flush_folder, locked

MANIFEST = 'manifest.json'
_WEIGHTS = 'weights.safetensors'
_DRAFTS = 'unfinished-save'
_FORMAT = 'bestow_pyg'
_FIRST_VERSION_WITH_CHECKSUM = 7
_KINDS = {
    'fitted': 'StackedEnsemble',
    'links': 'LinkEnsemble',
    'predictor': 'Predictor',
}
# What systems put in any folder, besides hidden files.
_SYSTEM_FILES = {'Thumbs.db', 'desktop.ini', 'Icon\r', 'lost+found', '@eaDir'}


def check_destination(path: str | os.PathLike) -> None:
    """Raises if a model could not be saved at ``path``. It changes nothing."""
    _refuse_other_files(Path(path))
    check_writable(Path(path))


def save_folder(content: Any, path: str | os.PathLike) -> None:
    """Replaces the model at ``path`` whole, or leaves it as it was."""
    path = Path(path).resolve()
    _refuse_other_files(path)
    writer = TreeWriter()
    tree = writer.write(content)
    is_new = not path.exists()
    try:
        path.mkdir(0o700, parents=True, exist_ok=True)
        with locked(path):
            _tidy(path)
            try:
                _write(tree, writer.tensors, path)
            finally:
                # The folder opens as it is, and the next save tries again.
                with suppress(OSError):
                    _tidy(path)
    except (OSError, safetensors.SafetensorError) as error:
        if is_new:
            with suppress(OSError):
                path.rmdir()
        raise OSError(
            f'Could not write the model to {path} ({error}). Free some space '
            f'there, or choose another folder.'
        ) from error


def load_folder(path: str | os.PathLike, trust: bool) -> Any:
    path = Path(path)
    if not (path / MANIFEST).is_file():
        raise FileNotFoundError(
            f'{path} holds no {MANIFEST}, so it is not a saved model. Pass a '
            f'folder that save() or "bestow fit" wrote.'
        )
    try:
        with locked(path, shared=True):
            manifest = json.loads((path / MANIFEST).read_bytes())
            if (version := manifest['version']) <= FORMAT_VERSION:
                _check_manifest(manifest)
                tensors = _load_weights(path, manifest['weights_sha256'])
        if version <= FORMAT_VERSION:
            tree = migrate(manifest['content'], version)
            return TreeReader(tensors, trust).read(tree)
    except UntrustedError as error:
        raise ValueError(
            f'The model in {path} holds a {error} as a pickle, and loading a '
            f'pickle runs code. If you trust the folder, pass trust=True.'
        ) from None
    except (ValueError, LookupError, TypeError) as error:
        raise ValueError(
            f'The model in {path} is cut off or damaged ({error!r}). Copy the '
            f'whole folder again, or save it again.'
        ) from error
    raise ValueError(
        f'The model in {path} has format version {version}, newer than the '
        f'{FORMAT_VERSION} that this release reads. Upgrade bestow_pyg.'
    )


def load_model(
    path: str | os.PathLike, trust: bool, part: str
) -> dict[str, Any]:
    """A model's folder, or a run's, with arguments for this machine.

    Args:
        part: The key under which the expected kind of model is saved.
    """
    inner = Path(path, 'model')
    content = load_folder(
        inner if (inner / MANIFEST).exists() else path, trust
    )
    if part not in content:
        kind = next(name for key, name in _KINDS.items() if key in content)
        raise ValueError(f'{path} holds a {kind}. Open it with {kind}.load.')
    local = dict.fromkeys(('checkpoint_dir', 'memory_limit', 'work_dir'))
    return content | {'params': content['params'] | local | {'device': 'auto'}}


def saved_parts(path: Path) -> list[str]:
    """The names of what a folder holds, unchecked; none if unreadable."""
    with suppress(OSError, ValueError, LookupError, TypeError):
        content = json.loads((path / MANIFEST).read_bytes())['content']
        return [name for name, _ in content['dict']]
    return []


def _write(tree: Any, tensors: dict[str, Tensor], path: Path) -> None:
    """Everything up to the step that makes the new model the folder's."""
    drafts = path / _DRAFTS
    drafts.mkdir(0o700)
    safetensors.torch.save_file(tensors, drafts / _WEIGHTS)
    manifest = {
        'format': _FORMAT,
        'version': FORMAT_VERSION,
        'weights_sha256': _file_sha256(drafts / _WEIGHTS),
        'content': tree,
    }
    manifest['sha256'] = _manifest_sha256(manifest)
    (drafts / MANIFEST).write_text(json.dumps(manifest), encoding='utf-8')
    for name in _WEIGHTS, MANIFEST:
        _restrict(drafts / name, 0o600)
        flush(drafts / name)
    _restrict(path, 0o700)
    flush_folder(drafts)
    (drafts / MANIFEST).replace(path / MANIFEST)
    flush_folder(path)


def _tidy(path: Path) -> None:
    """Finishes a save whose manifest was moved up, and discards any other."""
    drafts = path / _DRAFTS
    if not drafts.exists():
        return
    if (drafts / _WEIGHTS).exists() and (path / MANIFEST).exists():
        checksum = _file_sha256(drafts / _WEIGHTS)
        if checksum.encode() in (path / MANIFEST).read_bytes():
            (drafts / _WEIGHTS).replace(path / _WEIGHTS)
            flush_folder(path)
    shutil.rmtree(drafts)


def _restrict(path: Path, mode: int) -> None:
    """A model holds the training labels, so only its owner may read it."""
    # Some shares have no modes, and a mounted folder may be someone else's.
    with suppress(OSError):
        path.chmod(mode)


def _check_manifest(manifest: dict[str, Any]) -> None:
    is_old = manifest['version'] < _FIRST_VERSION_WITH_CHECKSUM
    if is_old and 'sha256' not in manifest:
        return
    if manifest.get('sha256') != _manifest_sha256(manifest):
        raise ValueError(f'{MANIFEST} does not match its checksum')


def _load_weights(path: Path, checksum: str) -> dict[str, Tensor]:
    for file in path / _WEIGHTS, path / _DRAFTS / _WEIGHTS:
        if file.exists() and _file_sha256(file) == checksum:
            with torch.device('cpu'):
                return safetensors.torch.load_file(file)
    raise ValueError(f'{_WEIGHTS} is missing or does not match its checksum')


def _refuse_other_files(path: Path) -> None:
    if path.exists() and not _is_replaceable(path):
        raise FileExistsError(
            f'{path} holds something other than a saved model. Choose a new '
            f'or empty folder.'
        )


def _is_replaceable(path: Path) -> bool:
    """Whether the folder is as good as empty, or a model, even a cut-off one.

    A save leaves any other file in it alone.
    """
    if not path.is_dir() or (path / _WEIGHTS).is_dir():
        return False
    names = {x.name for x in path.iterdir() if not x.name.startswith('.')}
    if not (path / MANIFEST).is_file():
        return names <= {_DRAFTS, *_SYSTEM_FILES}
    # Other programs write files of this name too.
    opening = json.dumps({'format': _FORMAT}).encode()[:-1]
    with (path / MANIFEST).open('rb') as file:
        return opening.startswith(file.read(len(opening)))


def _manifest_sha256(manifest: dict[str, Any]) -> str:
    """Of all its other values, however the file's text is laid out."""
    rest = {key: value for key, value in manifest.items() if key != 'sha256'}
    return hashlib.sha256(json.dumps(rest).encode()).hexdigest()


def _file_sha256(path: Path) -> str:
    with path.open('rb') as file:
        return hashlib.file_digest(file, 'sha256').hexdigest()
