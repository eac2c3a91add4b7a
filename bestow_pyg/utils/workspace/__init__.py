"""Where a call keeps its large arrays, and where it runs its units of work."""

from bestow_pyg.utils.workspace.arrays import (
    allocate,
    by_rows,
    converted,
    row_chunks,
    take_rows,
)
from bestow_pyg.utils.workspace.folder import WorkFolderError
from bestow_pyg.utils.workspace.workspace import Workspace, current, map_units

__all__ = [
    'WorkFolderError',
    'Workspace',
    'allocate',
    'by_rows',
    'converted',
    'current',
    'map_units',
    'row_chunks',
    'take_rows',
]
