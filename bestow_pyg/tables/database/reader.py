"""``read_database``: from several linked tables to a typed graph."""

from collections.abc import Iterable, Mapping
from typing import Any

from torch_geometric.data import HeteroData

from bestow_pyg.tables.database.graph import build_graph
from bestow_pyg.tables.database.saved import Saved
from bestow_pyg.tables.database.schema import (
    Schema,
    read_schema,
    write_schema,
)
from bestow_pyg.tables.database.survey import Request, announce, survey
from bestow_pyg.tables.notes import Notes
from bestow_pyg.tables.options import Options, as_name, as_names


def read_database(
    tables: Any,
    *,
    table: str | None = None,
    target: str | Iterable[str] | None = None,
    task: str | None = None,
    split: str | None = None,
    sample_weight: str | None = None,
    schema: Schema | None = None,
    like: Mapping[str, Any] | None = None,
    unlabelled: Iterable[object] | None = None,
    decimal: str | None = None,
    date_order: str | None = None,
    separator: str | None = None,
    encoding: str | None = None,
) -> HeteroData:
    """Reads linked tables as a graph with a node type for each.

    A foreign key is a relation, and so is a table with no key and two foreign
    keys. Keys and links that are not given are taken from a database's
    catalogue. The rest are proposed, and printed to standard error.

    Args:
        tables: A dict of :class:`Table` objects, frames or paths by name; a
            folder of files; a workbook; a SQLite file; or a SQLAlchemy URL or
            engine, which is only read.
        table: The table to predict. By default, the one that has the target.
        target: Its column to predict, or several. Empty cells are unknowns.
        task: ``'regression'``, ``'binary'``, ``'multiclass'`` or
            ``'multilabel'``. By default it follows from the target's values.
        split: Its column that holds ``train``, ``val`` or ``test``.
        sample_weight: Its column of how much each row counts.
        schema: Overrides keys, links, times and types: a dict of
            :class:`Table` objects with no source, or the path of a TOML file.
            ``None`` in place of a ``Table`` leaves that table out.
        like: A fitted model's ``table_options_``, to read a later source the
            same way. It need not have the target.
        unlabelled: As in :func:`read_tables`, like the four below. They apply
            to every file.
        decimal: ``'.'`` or ``','``, where a file does not show which.
        date_order: ``'dmy'`` or ``'mdy'``, likewise.
        separator: What separates the cells of a text file, likewise.
        encoding: For text that is not UTF-8, UTF-16 or cp1252.

    Returns:
        A ``HeteroData``, whose ``notes`` list each choice made. Its stores
        are described in docs/databases.md.

    Raises:
        ValueError: If a table is malformed, a key is repeated, a link cannot
            hold, or the times cannot be compared.
    """
    options = Options(
        target=as_names(target),
        task=task,
        sample_weight=as_name(sample_weight),
        unlabelled=None if unlabelled is None else as_names(unlabelled),
        decimal=decimal,
        date_order=date_order,
        separator=separator,
        encoding=encoding,
    )
    request = Request(
        options,
        as_name(table),
        as_name(split),
        read_schema(schema),
        None if like is None else Saved.from_dict(like),
    )
    notes = Notes()
    found = survey(tables, request, notes)
    for opened in found.tables.values():
        announce(opened, notes)
    return build_graph(found, request, notes)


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
    options = Options(
        decimal=decimal,
        date_order=date_order,
        separator=separator,
        encoding=encoding,
    )
    found = survey(source, Request(options), Notes())
    return write_schema(found.tables.values())
