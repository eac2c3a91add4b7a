"""Turns a command's flags into a call of one of the two reading functions."""

import contextlib
import io
import sys
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path
from typing import Any

from bestow_pyg.cli.inputs import Input
from bestow_pyg.tables import (
    EventLabels,
    SourceSchema,
    Table,
    read_database,
    read_tables,
)
from bestow_pyg.tables.cells.names import as_names, match_column
from bestow_pyg.tables.notes import WARNING
from bestow_pyg.tables.schema.overrides import read_overrides
from bestow_pyg.tables.sources.databases import holds_tables

# The flags that read_database takes as they are.
_SHARED_FLAGS = (
    *('target', 'task', 'split', 'sample_weight', 'unlabelled', 'as_of'),
    *('decimal', 'date_order', 'separator', 'encoding'),
)
# Flags that say of one table what a schema would, and their fields there.
_TABLE_FLAGS = {
    'id_column': 'key',
    'time': 'time',
    'known_at': 'known_at',
    'known_later': 'known_later',
    'known_upfront': 'known_upfront',
    'drop': 'drop',
    'column_types': 'column_types',
}


def read_for_fit(
    flags: dict[str, Any],
    table: str | None = None,
    schema: Path | None = None,
    labels: EventLabels | None = None,
    use_time: bool = True,
    ends: tuple[str, str, str] | None = None,
) -> Input:
    """``flags`` are named as the arguments of ``read_tables`` are."""
    flags = _given(flags)
    if table or schema or labels or ends or holds_tables(flags['nodes']):
        own = {x: flags.pop(x) for x in _TABLE_FLAGS if x in flags}
        about = labels.events if labels else ends[0] if ends else table
        overrides = _with_flags(read_overrides(schema), about, own)
        return _read_database(
            flags, table=table, schema=overrides, labels=labels, ends=ends
        )
    if not use_time:
        flags.setdefault('time', False)
    read = _read_tables(flags)
    # Dated rows read the earlier ones, with or without edges.
    if not (read.has_links or 'time' in read.data):
        read.data.notes.append(
            f'{WARNING}There are no edges, so this is a model of the table '
            f'alone. Give an edge table, --link-nearest or --link-by.'
        )
    return read


def read_like(
    flags: dict[str, Any], like: SourceSchema, outcomes: bool = False
) -> Input:
    """Reads a later source as a model's was read."""
    if like.node_table:
        return _read_tables(_given(flags) | {'like': like})
    return _read_database(_given(flags), like=like, outcomes=outcomes)


def _given(flags: dict[str, Any]) -> dict[str, Any]:
    return {name: x for name, x in flags.items() if x not in (None, [], {})}


def _read_tables(flags: dict[str, Any]) -> Input:
    if 'as_of' in flags:
        raise ValueError(
            '--as-of is for a source that is read as a database. To fit one '
            "file so, add --table with the file's name, without its ending."
        )
    return Input(read_tables(**flags))


def _read_database(flags: dict[str, Any], **arguments: Any) -> Input:
    source = flags.pop('nodes')
    if others := [name for name in flags if name not in _SHARED_FLAGS]:
        names = ['edge file' if x == 'edges' else _flag(x) for x in others]
        raise ValueError(
            f'The source is read as several tables, which take no '
            f'{" or ".join(names)}. Their keys, links and times are in the '
            f'schema: see bestow schema, and --schema.'
        )
    with _shown_on_failure():
        return Input(read_database(source, **flags, **arguments))


def _flag(name: str) -> str:
    return f'--{name.replace("_", "-")}'


def _with_flags(
    schema: dict[str, Table | None], table: str | None, flags: dict[str, Any]
) -> dict[str, Table | None]:
    """The schema, with what the flags add about ``table``."""
    if not flags:
        return schema
    if table is None:
        raise ValueError(
            f'The source holds several tables. Say which of them '
            f'{", ".join(map(_flag, flags))} is about, with --table NAME.'
        )
    name = match_column(schema, table) or table
    said = schema.get(name) or Table()
    fields = {_TABLE_FLAGS[flag]: value for flag, value in flags.items()}
    # A schema's own lists and types hold beside the flags'.
    for listed in 'drop', 'known_later', 'known_upfront':
        fields[listed] = [
            *as_names(getattr(said, listed)),
            *fields.get(listed, ()),
        ]
    types = fields.get('column_types', {})
    fields['column_types'] = {**(said.column_types or {}), **types}
    return schema | {name: replace(said, **fields)}


@contextlib.contextmanager
def _shown_on_failure() -> Iterator[None]:
    """Prints the reader's proposals only on an error: notes repeat them."""
    held = io.StringIO()
    try:
        with contextlib.redirect_stderr(held):
            yield
    except ValueError:
        sys.stderr.write(held.getvalue())
        raise
