"""The schema file: a TOML section for each table."""

import json
import os
import re
import tomllib
from collections.abc import Iterable, Mapping
from dataclasses import fields
from pathlib import Path
from typing import Any, TypeAlias

from bestow_pyg.tables.database.opened import OpenTable
from bestow_pyg.tables.database.table import Table
from bestow_pyg.tables.notes import listing, quote

Schema: TypeAlias = Mapping[str, Any] | str | os.PathLike[str]

_FIELDS = [item.name for item in fields(Table) if item.name != 'source']
_GUIDE = """\
# A section for each table. Edit it, and pass it as --schema (schema=).
# What a section does not say is taken from the database, or proposed.
#
#   key = "id"                  or ["a", "b"], or [] for none
#   time = "created"            when a row came to exist, or false for none
#   links = { a = "table", "b,c" = "other_table" }     or {} for none
#   known_later = ["refund"]    columns that are filled in after the time
#   known_at = "30D"            when they and the label are: a column or delay
#   drop = ["email"]            columns not to learn from
#   column_types = { zip = "category" }     or "number", "date", "text"
#   use = false                 leaves the table out
"""


def read_schema(schema: Schema | None) -> dict[str, Table | None]:
    """What the schema says of each table; ``None`` to leave it out."""
    if isinstance(schema, str | os.PathLike):
        path = Path(schema).expanduser()
        try:
            schema = tomllib.loads(path.read_text('utf-8-sig'))
        except (tomllib.TOMLDecodeError, UnicodeDecodeError) as error:
            raise ValueError(
                f'{path.name} is not TOML in UTF-8: {error}. Mend it, or '
                f'start again from what `bestow schema` prints.'
            ) from error
    if not isinstance(schema, Mapping | None):
        raise TypeError(
            f'schema must be a dict of Tables by name, or the path of a TOML '
            f'file, but it is a {type(schema).__name__}.'
        )
    return {
        str(name): _read_section(name, section)
        for name, section in (schema or {}).items()
    }


def _read_section(name: str, section: Any) -> Table | None:
    if section is None or section is False:
        return None
    if isinstance(section, Table) and section.source is None:
        return section
    if not isinstance(section, Mapping):
        raise ValueError(
            f'The schema of {quote(name)} must be a Table with no source, or '
            f'a section such as [{name}] with key, time and links under it.'
        )
    said = dict(section)
    if not said.pop('use', True):
        return None
    if unknown := [item for item in said if item not in _FIELDS]:
        raise ValueError(
            f'The schema of {quote(name)} has {listing(unknown)}. Expected '
            f'some of {listing([*_FIELDS, "use"])}.'
        )
    return Table(**said)


def write_schema(tables: Iterable[OpenTable]) -> str:
    return '\n'.join([_GUIDE, *map(_write_section, tables)])


def _write_section(table: OpenTable) -> str:
    layout = table.layout
    key = layout.key or []
    links = {
        link.name: [link.parent, *link.parent_columns]
        if link.parent_columns
        else link.parent
        for link in layout.links or ()
    }
    values = {
        'key': key[0] if len(key) == 1 else key,
        'time': layout.time or False,
        'links': links,
    }
    for name in ('known_at', 'known_later', 'drop', 'column_types'):
        if getattr(layout, name) not in (None, [], {}):
            values[name] = getattr(layout, name)
    remarks = dict(table.origins)
    if not layout.time and table.time_choices:
        remarks['time'] = f'could be {_write(table.time_choices)[1:-1]}'
    lines = [
        f'[{_write_key(table.name)}]',
        f'# {len(table):,} rows: {_write(table.columns[:40])[1:-1]}',
    ]
    for name, value in values.items():
        remark = f'  # {remarks[name]}' if name in remarks else ''
        lines.append(f'{name} = {_write(value)}{remark}')
    return '\n'.join([*lines, ''])


def _write_key(name: str) -> str:
    return name if re.fullmatch(r'[\w-]+', name, re.A) else _write(name)


def _write(value: object) -> str:
    if isinstance(value, dict):
        pairs = [f'{_write_key(k)} = {_write(v)}' for k, v in value.items()]
        return f'{{ {", ".join(pairs)} }}' if pairs else '{}'
    # JSON's strings and lists are TOML's, except that DEL needs an escape.
    return json.dumps(value, ensure_ascii=False).replace('\x7f', r'\u007f')
