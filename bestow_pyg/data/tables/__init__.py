"""From a node table and an edge table to a graph."""

from bestow_pyg.data.tables.links import apply_links
from bestow_pyg.data.tables.notes import TableWarning
from bestow_pyg.data.tables.reader import read_tables

__all__ = ['TableWarning', 'apply_links', 'read_tables']
