"""From several linked tables to a typed graph."""

from bestow_pyg.tables.database.horizons import make_labels
from bestow_pyg.tables.database.reader import describe_schema, read_database
from bestow_pyg.tables.database.table import Table

__all__ = ['Table', 'describe_schema', 'make_labels', 'read_database']
