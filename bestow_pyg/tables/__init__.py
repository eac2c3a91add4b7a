"""From a node table and an edge table to a graph."""

from bestow_pyg.tables.links import apply_links
from bestow_pyg.tables.notes import TableWarning
from bestow_pyg.tables.reader import read_tables

__all__ = ['TableWarning', 'apply_links', 'read_tables']
