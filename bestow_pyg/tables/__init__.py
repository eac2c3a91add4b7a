"""From files, frames and databases to a graph."""

from bestow_pyg.tables.database import (
    Table,
    describe_schema,
    make_labels,
    read_database,
)
from bestow_pyg.tables.links import apply_links
from bestow_pyg.tables.notes import TableWarning
from bestow_pyg.tables.reader import read_tables

__all__ = [
    'Table',
    'TableWarning',
    'apply_links',
    'describe_schema',
    'make_labels',
    'read_database',
    'read_tables',
]
