"""``read_tables`` and ``read_database``, which hand over to the reader."""

import datetime
from collections.abc import Iterable, Mapping
from typing import Any, Literal

import numpy as np
from torch_geometric.data import Data, HeteroData

from bestow_pyg.data.columns.kinds import ColumnType
from bestow_pyg.tables.cells.names import as_name, as_names
from bestow_pyg.tables.cells.sheets import FileFormat
from bestow_pyg.tables.reader import Reader
from bestow_pyg.tables.schema.event_labels import EventLabels
from bestow_pyg.tables.schema.options import Options
from bestow_pyg.tables.schema.overrides import Overrides, read_overrides
from bestow_pyg.tables.schema.stored import (
    NodeTableSpec,
    SourceSchema,
    TargetSpec,
)
from bestow_pyg.tables.schema.table import Table
from bestow_pyg.tables.sources.files import EdgeSource, Source
from bestow_pyg.tables.survey.node_tables.arguments import (
    EdgeTable,
    NodeTables,
)


def read_tables(
    nodes: Source,
    edges: EdgeSource | None = None,
    *,
    target: str | Iterable[str] | None = None,
    task: str | None = None,
    id_column: str | None = None,
    edge_columns: Iterable[str | int] | None = None,
    weight_column: str | int | None = None,
    drop: Iterable[str] = (),
    column_types: Mapping[str, ColumnType] | None = None,
    splits: Source | None = None,
    split: str | None = None,
    link_nearest: Iterable[str] | None = None,
    link_by: Iterable[str | Iterable[str]] = (),
    like: SourceSchema | None = None,
    decimal: str | None = None,
    date_order: str | None = None,
    separator: str | None = None,
    encoding: str | None = None,
    unlabelled: Iterable[object] | None = None,
    keep_types: bool = False,
    edge_format: str | None = None,
    edge_header: bool | None = None,
    edge_features: Iterable[str | int] = (),
    time: str | Literal[False] | None = None,
    edge_time: str | int | None = None,
    known_at: str | float | datetime.timedelta | None = None,
    known_later: Iterable[str] = (),
    known_upfront: Iterable[str] = (),
    sample_weight: str | None = None,
) -> Data:
    """Reads a table of nodes, and perhaps one of edges, as a graph.

    A table is a DataFrame, or the path of a CSV, TSV, Parquet or Excel file.
    Text may be gzipped, and ``'book.xlsx#Sheet'`` names a sheet. A networkx
    graph, or a GraphML, GML, GEXF or Pajek file, serves as both tables.

    Args:
        nodes: One row for each node.
        edges: One row for each edge, with the ids of its two ends. Also
            an ``edge_index``, an adjacency matrix or lists of neighbours.
        target: The column to predict. Its empty cells are the unknowns.
            Several columns must be all yes/no or all quantities.
        task: ``'regression'``, ``'binary'`` or ``'multiclass'``. By default,
            fractions, and whole numbers that look like counts, are regression.
        id_column: By default the column named like ``id``, else the first.
            ``'index'`` is a frame's index, or the rows' places from 0.
        edge_columns: The two ends, by name or by place from 1. By default
            those named like source and target, else the first two.
        weight_column: By default the edge column named ``weight``, if any.
        drop: Columns not to learn from. Links can still use them.
        column_types: ``'number'``, ``'category'``, ``'date'`` or ``'text'``
            for any column whose type should not be inferred.
        splits: A table of ids with ``train``, ``val`` or ``test``.
        split: The column of ``splits`` to use; without it, of ``nodes``.
        link_nearest: Coordinates: joins each row to its 10 nearest.
        link_by: Joins rows that share a value in one of these columns,
            through one hidden node for each value. A tuple of columns in
            the list joins rows that agree on all of them.
        like: A fitted model's ``table_options_``, to read a later file with
            the same columns, types and links. It need not have the target.
        decimal: ``'.'`` or ``','``, where a file does not show which.
        date_order: ``'dmy'`` or ``'mdy'``, likewise.
        separator: What separates the cells of a text file, likewise.
        encoding: For text that is not UTF-8, UTF-16 or cp1252.
        unlabelled: What the target holds where it has no label, such as
            ``['unknown', -1]``. An empty list says that nothing does.
        keep_types: Gives ids and classes in the table's own types, such as
            integers, and not as text.
        edge_format: ``'pairs'``, ``'rows'``, ``'matrix'`` or ``'lists'``,
            where the edge table's shape does not show which.
        edge_header: Whether its first row names the columns, likewise.
        edge_features: Edge columns to learn from.
        time: The column of each row's time: dates, or numbers. By default,
            a date by which the rows to predict come last. ``False`` for none.
        edge_time: The edge column of each edge's time.
        known_at: When a row's label became known: a column, or a delay after
            ``time`` such as ``'30D'``.
        known_later: Columns that are known only when the label is.
        known_upfront: Columns that are known from the row's own time though
            they do not look it, such as a due date.
        sample_weight: The column of how much each row counts. It becomes
            ``data.sample_weight``, and no feature.

    Returns:
        A ``Data`` with ``table``, ``column_types``, ``node_id``,
        ``edge_index``, ``table_options`` and ``notes``, which lists each
        choice made. With a target it also has ``y``, ``task``, the masks
        and, for classes, ``class_names``.

    Raises:
        ValueError: If a table is malformed or has two readings. The message
            names the cell, and the option that settles it.
    """
    keys = [link_by] if isinstance(link_by, str | int) else link_by
    source = NodeTables(
        Table(
            nodes,
            key=as_name(id_column),
            time=time if time is False else as_name(time),
            known_at=known_at,
            known_later=known_later,
            known_upfront=known_upfront,
            drop=drop,
            column_types=column_types,
        ),
        EdgeTable(
            edges,
            as_names(edge_columns),
            as_name(weight_column),
            as_names(edge_features),
            as_name(edge_time),
            edge_format,
            edge_header,
        ),
        splits,
        NodeTableSpec(
            keep_types=keep_types,
            link_nearest=as_names(link_nearest),
            link_by=[
                *filter(None, map(as_names, () if keys is None else keys))
            ],
        ),
    )
    options = Options(
        FileFormat(separator, decimal, date_order, encoding),
        _target(target, task, unlabelled, sample_weight),
        split=as_name(split),
    )
    return Reader(options, like).read(source)


def read_database(
    tables: Any,
    *,
    table: str | None = None,
    target: str | Iterable[str] | None = None,
    task: str | None = None,
    split: str | None = None,
    sample_weight: str | None = None,
    labels: EventLabels | None = None,
    ends: tuple[str, str, str] | None = None,
    as_of: str | float | datetime.date | np.datetime64 | None = None,
    schema: Overrides | None = None,
    like: SourceSchema | None = None,
    outcomes: bool = False,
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
            RelBench ``Database``; a folder of files; a workbook; a SQLite
            file; or a SQLAlchemy URL or engine, which is only read. With
            ``labels`` or ``ends``, one frame or file of events is enough.
        table: The table to predict. By default, the one that has the target.
        target: Its column to predict, or several. Empty cells are unknowns.
        task: ``'regression'``, ``'binary'``, ``'multiclass'`` or
            ``'multilabel'``. By default it follows from the target's values.
        split: Its column that holds ``train``, ``val`` or ``test``.
        sample_weight: Its column of how much each row counts.
        labels: Makes the table to predict from a table of events, in place of
            ``table``, ``target``, ``split`` and ``sample_weight``.
        ends: For :class:`LinkEnsemble`, a table of events and the columns of
            their sources and targets. A column that links to no table gets a
            table of its own values. Two that name the same nodes share one.
        as_of: Hides everything after this time, such as ``'2024-01-31'``,
            which is that day's start. ``labels`` are asked as of then, and by
            default as of the end of the whole database. Without ``labels``,
            the later rows of ``table`` stay, unlabelled, to be predicted.
        schema: Overrides keys, links, times and types: a dict of
            :class:`Table` objects with no source, or the path of a TOML file.
            ``None`` in place of a ``Table`` leaves that table out.
        like: A fitted model's ``table_options_``, to read a later source the
            same way. It need not have the target. Any ``labels`` are made
            again, from the later events.
        outcomes: Asks the question of ``like`` as of its own time, and not
            anew, so that the rows it predicted get their labels. It is for
            :meth:`StackedEnsemble.evaluate_outcomes`.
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
    if not isinstance(labels, EventLabels | None):
        raise TypeError(
            f'labels must be an EventLabels, but it is a '
            f'{type(labels).__name__}. Pass a frame of labels as a table.'
        )
    others: dict[str, object] = {
        'table': table,
        'target': target,
        'split': split,
        'sample_weight': sample_weight,
    }
    if labels or getattr(like, 'labels', None):
        others['like'] = like if labels else None
        if given := [name for name in others if others[name] is not None]:
            raise ValueError(
                f'The table to predict is made from events, as labels= says, '
                f'so leave out {given[0]}=.'
            )
    if ends is not None and (len(as_names(ends)) != 3 or labels or like):
        raise ValueError(
            f'ends is {ends!r}. Expected a table and two of its columns, as '
            f"in ('orders', 'customer_id', 'product_id'), with no labels= or "
            f'like=.'
        )
    if outcomes and like is None:
        raise ValueError(
            'outcomes=True labels the rows that a model predicted, so pass '
            'its table_options_ as like=.'
        )
    options = Options(
        FileFormat(separator, decimal, date_order, encoding),
        _target(target, task, unlabelled, sample_weight),
        as_name(table),
        as_name(split),
        read_overrides(schema),
        labels,
        as_of,
        outcomes,
        tuple(as_names(ends)),
    )
    return Reader(options, like).read(tables)


def _target(
    names: object, task: str | None, unlabelled: object, sample_weight: object
) -> TargetSpec:
    marks = None if unlabelled is None else as_names(unlabelled)
    return TargetSpec(as_names(names), task, marks, as_name(sample_weight))
