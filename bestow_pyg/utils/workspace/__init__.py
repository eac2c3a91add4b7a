"""Where a call keeps its large arrays, and where it runs its units of work."""

from bestow_pyg.utils.workspace.arrays import (
    allocate,
    allocate_array,
    by_rows,
    converted,
    row_chunks,
    take_rows,
)
from bestow_pyg.utils.workspace.folder import WorkFolderError
from bestow_pyg.utils.workspace.workspace import (
    Workspace,
    checkpointed,
    current,
    map_units,
)

__all__ = [
    'WorkFolderError',
    'Workspace',
    'allocate',
    'allocate_array',
    'by_rows',
    'checkpointed',
    'converted',
    'current',
    'map_units',
    'row_chunks',
    'take_rows',
]
