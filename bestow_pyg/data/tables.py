"""An earlier path of :mod:`bestow_pyg.tables`, which programs may use."""

from bestow_pyg.tables import TableWarning, apply_links, read_tables

__all__ = ['TableWarning', 'apply_links', 'read_tables']
