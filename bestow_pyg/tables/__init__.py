"""From files, frames and databases to a graph."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from bestow_pyg.tables.notes import TableWarning
from bestow_pyg.tables.schema.event_labels import EventLabels
from bestow_pyg.tables.schema.stored import SourceSchema
from bestow_pyg.tables.schema.table import Table
from bestow_pyg.tables.survey.schema_file import describe_schema

if TYPE_CHECKING:
    from bestow_pyg.tables.functions import read_database, read_tables
    from bestow_pyg.tables.labels.horizons import make_labels
    from bestow_pyg.tables.links.derived import apply_links

__all__ = [
    'EventLabels',
    'SourceSchema',
    'Table',
    'TableWarning',
    'apply_links',
    'describe_schema',
    'make_labels',
    'read_database',
    'read_tables',
]

# These load on first use, so that `bestow schema` does not wait for torch.
_HOMES = {
    'apply_links': 'links.derived',
    'make_labels': 'labels.horizons',
    'read_database': 'functions',
    'read_tables': 'functions',
}


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f'module {__name__!r} has no attribute {name!r}')
    return getattr(import_module(f'{__name__}.{_HOMES[name]}'), name)


def __dir__() -> list[str]:
    return __all__
