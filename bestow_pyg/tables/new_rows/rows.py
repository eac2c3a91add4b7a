"""Reads a few rows of a table, which need not have every column."""

from dataclasses import replace
from typing import Any

from bestow_pyg.tables.assembly.contents import (
    Contents,
    read_contents,
    settle_time_kind,
)
from bestow_pyg.tables.cells.names import normalize_name
from bestow_pyg.tables.cells.parser import Parser
from bestow_pyg.tables.cells.sheets import FileFormat
from bestow_pyg.tables.labels.masks import read_labels
from bestow_pyg.tables.notes import Notes, listing
from bestow_pyg.tables.schema.later import (
    check_columns,
    later_target,
    new_columns,
    with_all_targets,
    with_known_names,
)
from bestow_pyg.tables.schema.stored import SourceSchema, TargetSpec
from bestow_pyg.tables.schema.table import Table
from bestow_pyg.tables.sources.files import as_sheet, open_source
from bestow_pyg.tables.sources.headers import with_header
from bestow_pyg.tables.survey.node_tables.row_ids import INDEX
from bestow_pyg.tables.survey.opened import OpenTable, header_names, open_named


def open_rows(
    name: str, source: Any, schema: SourceSchema, notes: Notes
) -> OpenTable:
    """The rows under the schema's names, with the roles that it saved."""
    saved = schema.tables[name]
    given = source if isinstance(source, Table) else Table(source)
    header = header_names(saved.roles, schema, name, TargetSpec())
    formats = FileFormat(), saved.file_format
    if schema.node_table is None:
        sheet = open_named(name, given.source, header, notes, *formats)
    else:
        sheet = as_sheet(open_source(given.source, 'node', notes, *formats))
        sheet = with_header(sheet, header, notes)
    sheet = with_known_names(sheet, schema, name)
    if name == schema.predicted:
        sheet = with_all_targets(sheet, schema.target.names, notes)
    parser = Parser(sheet, notes, *formats)
    return OpenTable(name, parser, saved.roles, saved, features=given.features)


def read_rows(
    table: OpenTable, schema: SourceSchema, any_new: bool, only_names: bool
) -> tuple[Contents, dict[str, Any]]:
    """The rows' contents, and the attributes of their labels and times.

    New rows may lack what is known later. Rows that the graph holds already
    may lack everything but their ids.

    Args:
        only_names: Whether the rows, which have no ids, are to be removed.
    """
    roles, sheet, name = table.roles, table.sheet, table.name
    target = TargetSpec()
    if name == schema.predicted and not only_names:
        target = later_target(sheet, target, schema.target)
    if any_new:
        required = schema.required_columns(name)
        later = {
            *roles.known_at_columns,
            *filter(roles.is_known_later, required),
        }
        required = [x for x in required if x not in later]
        if only_names and (lacking := {*required} - {*table.columns}):
            raise ValueError(
                f'{sheet.name} has no ids, so a row is named by all its '
                f'cells, but the rows to remove lack '
                f'{listing(sorted(lacking))}. Send the whole rows.'
            )
        check_columns(sheet, required)
    elif name == schema.predicted and not target.names:
        _warn_of_unread(table, schema)
    table = _as_present(table, schema, any_new)
    contents = read_contents(table)
    keep_types = schema.node_table is None or schema.node_table.keep_types
    # A few rows cannot show which labels are marks. The graph's labels can.
    marks = target.unlabelled or []
    target = replace(target, sample_weight=None, unlabelled=marks)
    store = read_labels(table, target, None, None, keep_types).store
    return contents, store | time_store(contents, schema, table.notes)


def time_store(
    contents: Contents, schema: SourceSchema, notes: Notes
) -> dict[str, Any]:
    """Says whether times are dates. Raises unless they are as at the fit."""
    kind = settle_time_kind([contents], schema, notes)
    if contents.time is None:
        return {}
    return {'time_is_date': kind not in (None, 'number')}


def _as_present(
    table: OpenTable, schema: SourceSchema, any_new: bool
) -> OpenTable:
    """The table, without the inputs and roles whose columns it lacks."""
    roles, present = table.roles, {*table.columns}
    saved = schema.tables[table.name]
    time = roles.time if roles.time in present else ''
    has_known_at = (
        roles.known_at in present if roles.known_at_is_column else time
    )
    if not any_new and table.features is None:
        saved = replace(saved, num_features=0)
    link_types = schema.node_table.link_types if schema.node_table else {}
    return replace(
        table,
        roles=replace(
            roles, time=time, known_at=roles.known_at if has_known_at else None
        ),
        saved=saved,
        inputs={x: kind for x, kind in saved.columns.items() if x in present},
        link_types={x: kind for x, kind in link_types.items() if x in present},
    )


def _warn_of_unread(table: OpenTable, schema: SourceSchema) -> None:
    """Held rows with no label may have theirs under another name."""
    unread = new_columns(table.sheet, schema, table.name)
    unread = [name for name in unread if normalize_name(name) != INDEX]
    if unread and schema.target.names:
        table.notes.warn(
            f'{table.sheet.name}: {listing(unread)} is not used. Labels are '
            f'read from {listing(schema.target.names)}.'
        )
