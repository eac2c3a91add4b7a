"""The saved format: a folder with a JSON tree of tags, and tensors."""

from bestow_pyg.serialization.folder import (
    MANIFEST,
    check_destination,
    load_folder,
    load_model,
    save_folder,
    saved_parts,
)
from bestow_pyg.serialization.migrations import FORMAT_VERSION
from bestow_pyg.serialization.tree import needs_pickle

__all__ = [
    'FORMAT_VERSION',
    'MANIFEST',
    'check_destination',
    'load_folder',
    'load_model',
    'needs_pickle',
    'save_folder',
    'saved_parts',
]
