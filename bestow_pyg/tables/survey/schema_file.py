"""Surveyed tables as a TOML file, which the user may edit and pass back."""

import json
import re
from typing import Any

from bestow_pyg.tables.cells.sheets import FileFormat
from bestow_pyg.tables.notes import Notes
from bestow_pyg.tables.schema.options import Options
from bestow_pyg.tables.survey.database import survey_database
from bestow_pyg.tables.survey.opened import OpenTable

_GUIDE = """\
# A section for each table. Edit it, and pass it as --schema (schema=).
# What a section does not say is taken from the database, or proposed.
#
#   key = "id"                  or ["a", "b"], or [] for none
#   time = "created"            when a row came to exist, or false if timeless
#   links = { a = "table", "b,c" = "other_table" }     or {} for none
#   known_later = ["refund"]    columns that are filled in after the time
#   known_at = "30D"            when they and the label are: a column or delay
#   known_upfront = ["due"]     columns known in time, though they look later
#   drop = ["email"]            columns not to learn from
#   column_types = { zip = "category" }     or "number", "date", "text"
#   use = false                 leaves the table out
"""


def describe_schema(
    source: Any,
    *,
    decimal: str | None = None,
    date_order: str | None = None,
    separator: str | None = None,
    encoding: str | None = None,
) -> str:
    """The keys, links and times of ``source``, as a schema file to edit.

    The arguments are those of :func:`read_database`.
    """
    options = Options(FileFormat(separator, decimal, date_order, encoding))
    found = survey_database(source, options, None, Notes())
    return '\n'.join([_GUIDE, *map(_write_section, found.tables.values())])


def _write_section(table: OpenTable) -> str:
    roles = table.roles
    key = roles.key or []
    links = {
        link.name: [link.parent, *link.parent_columns]
        if link.parent_columns
        else link.parent
        for link in roles.links or ()
    }
    values = {
        'key': key[0] if len(key) == 1 else key,
        'time': roles.time or False,
        'links': links,
    }
    for name in (
        'known_at',
        'known_later',
        'known_upfront',
        'drop',
        'column_types',
    ):
        if getattr(roles, name) not in (None, [], {}):
            values[name] = getattr(roles, name)
    remarks = dict(table.origins)
    if not roles.time and table.time_choices:
        remarks['time'] = f'could be {_write(table.time_choices)[1:-1]}'
    lines = [
        f'[{_write_key(table.name)}]',
        f'# {len(table):,} rows: {_write(table.columns[:40])[1:-1]}',
    ]
    for name, value in values.items():
        remark = f'  # {remarks[name]}' if name in remarks else ''
        # In a file that is passed back, false would declare it timeless.
        is_open = name == 'time' and not (value or roles.is_timeless)
        lines.append(f'{"# " * is_open}{name} = {_write(value)}{remark}')
    return '\n'.join([*lines, ''])


def _write_key(name: str) -> str:
    return name if re.fullmatch(r'[\w-]+', name, re.A) else _write(name)


def _write(value: object) -> str:
    if isinstance(value, dict):
        pairs = [f'{_write_key(k)} = {_write(v)}' for k, v in value.items()]
        return f'{{ {", ".join(pairs)} }}' if pairs else '{}'
    # JSON's strings and lists are TOML's, except that DEL needs an escape.
    return json.dumps(value, ensure_ascii=False).replace('\x7f', r'\u007f')
