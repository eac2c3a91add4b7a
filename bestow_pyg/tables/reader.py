"""``read_tables``: from a node table and an edge table to a graph."""

from collections.abc import Iterable, Mapping
from dataclasses import asdict, replace
from functools import partial
from typing import Any

import numpy as np
import pandas as pd
import torch
from torch_geometric.data import Data

from bestow_pyg.data.columns import ColumnType
from bestow_pyg.tables import edges as edge_tables
from bestow_pyg.tables.files import Source, load
from bestow_pyg.tables.headers import (
    find_column,
    match_column,
    with_header,
)
from bestow_pyg.tables.ids import read_ids, without_totals
from bestow_pyg.tables.labels import (
    Target,
    read_split_column,
    read_split_table,
    read_targets,
)
from bestow_pyg.tables.links import add_links
from bestow_pyg.tables.nodes import align, read_features, resolve
from bestow_pyg.tables.notes import Notes, count, listing, quote
from bestow_pyg.tables.options import Options, as_name, as_names, as_target
from bestow_pyg.tables.parsing import Conventions, Parser
from bestow_pyg.tables.sheets import Sheet
from bestow_pyg.tables.suspects import warn_of_spellings, warn_of_suspects


def read_tables(
    nodes: Source,
    edges: Source | None = None,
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
    link_by: Iterable[str] = (),
    like: Mapping[str, Any] | None = None,
    decimal: str | None = None,
    date_order: str | None = None,
    separator: str | None = None,
    encoding: str | None = None,
    unlabelled: Iterable[object] | None = None,
) -> Data:
    """Reads a table of nodes, and perhaps one of edges, as a graph.

    A table is a DataFrame, or the path of a CSV, TSV, Parquet or Excel file.
    Text may be gzipped, and ``'book.xlsx#Sheet'`` names a sheet.

    Args:
        nodes: One row for each node.
        edges: One row for each edge, with the ids of its two ends.
        target: The column to predict. Its empty cells are the unknowns.
            Several columns must be all yes/no or all quantities.
        task: ``'regression'``, ``'binary'`` or ``'multiclass'``. By default,
            numbers with fractions or with over 20 values are regression.
        id_column: By default the column named like ``id``, else the first.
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
            through one hidden node for each value.
        like: A fitted model's ``table_options_``, to read a later file with
            the same columns, types and links. It need not have the target.
        decimal: ``'.'`` or ``','``, where a file does not show which.
        date_order: ``'dmy'`` or ``'mdy'``, likewise.
        separator: What separates the cells of a text file, likewise.
        encoding: For text that is not UTF-8, UTF-16 or cp1252.
        unlabelled: What the target holds where it has no label, such as
            ``['unknown', -1]``. An empty list says that nothing does.

    Returns:
        A ``Data`` with ``table``, ``column_types``, ``node_id``,
        ``edge_index``, ``table_options`` and ``notes``, which lists each
        choice made. With a target it also has ``y``, ``task``, the masks
        and, for classes, ``class_names``.

    Raises:
        ValueError: If a table is malformed or has two readings. The message
            names the cell, and the option that settles it.
    """
    given = Options(
        target=as_target(as_names(target)),
        task=task,
        id_column=as_name(id_column),
        column_types={str(k): v for k, v in (column_types or {}).items()},
        drop=as_names(drop),
        link_nearest=as_names(link_nearest),
        link_by=as_names(link_by),
        has_edges=edges is not None,
        edge_columns=as_names(edge_columns),
        weight_column=as_name(weight_column),
        separator=separator,
        decimal=decimal,
        date_order=date_order,
        unlabelled=None if unlabelled is None else as_names(unlabelled),
    )
    saved = None if like is None else Options.from_dict(dict(like))
    notes = Notes()
    open_table = partial(
        load, notes=notes, encoding=encoding, separator=separator
    )
    known = saved or given
    anchors = [*given.targets, *known.targets, known.id_column, 'id']
    sheet = with_header(open_table(nodes, 'node'), anchors, notes)

    options = given
    if saved:
        sheet = align(sheet, saved, given, notes)
        options = _inherit(given, saved, sheet, notes)
    options = resolve(sheet, options, edges is not None or splits is not None)
    sheet = without_totals(sheet, options.id_column, notes)
    ids = _node_ids(sheet, options.id_column, notes)
    data = Data(num_nodes=len(ids), node_id=ids.tolist())

    parts = split_column = None
    if splits is not None:
        table = with_header(open_table(splits, 'split'), [split, 'id'], notes)
        parts = read_split_table(table, split, ids, options.id_column, notes)
    elif split is not None:
        split_column = find_column(sheet, split, 'for the split')
        parts = read_split_column(sheet, split_column)

    parser = _parser(sheet, given, saved, notes)
    jobs = {options.id_column, *options.targets, split_column, *options.drop}
    columns = saved.column_types if saved else sheet.cells
    names = [name for name in columns if name not in jobs]
    features = read_features(parser, names, options, keep_empty=bool(saved))
    data.table, data.column_types = features.table, features.types
    labels = _add_target(data, parser, options, ids, parts, required=not saved)
    if not saved:
        warn_of_suspects(features.table, features.types, ids, labels, notes)
    options = replace(
        options,
        task=labels.task if labels else options.task,
        class_names=(labels and labels.class_names) or options.class_names,
        column_types=features.types,
        drop=[*options.drop, *filter(None, [split_column])],
        separator=sheet.separator,
        **asdict(parser.found),
    )

    data.edge_index = torch.empty(2, 0, dtype=torch.long)
    if edges is not None:
        table = open_table(edges, 'edge')
        options = _add_edges(data, table, ids, options, given, saved, notes)
    if options.link_nearest or options.link_by:
        links = options.link_nearest, options.link_by
        add_links(data, features.link_columns, notes, *links)
    data.table_options, data.notes = asdict(options), list(notes)
    return data


def _inherit(
    given: Options, saved: Options, sheet: Sheet, notes: Notes
) -> Options:
    """The saved options, except where the caller gave others."""
    if saved.has_edges and not given.has_edges:
        notes.warn(
            'The model was fitted with an edge table, but none is given, so '
            'the predictions will be worse.'
        )
    has_targets = all(name in sheet.cells for name in saved.targets)
    target = saved.target if has_targets else None
    unlabelled = given.unlabelled
    return replace(
        given,
        target=given.target or target,
        task=given.task or saved.task,
        class_names=saved.class_names,
        unlabelled=saved.unlabelled if unlabelled is None else unlabelled,
        id_column=given.id_column or saved.id_column,
        column_types=saved.column_types,
        link_nearest=given.link_nearest or saved.link_nearest,
        link_by=given.link_by or saved.link_by,
    )


def _node_ids(sheet: Sheet, id_column: str | None, notes: Notes) -> pd.Index:
    rows = f'{sheet.name}: {count(len(sheet.cells), "node")}'
    if id_column is None:
        notes.append(f'{rows}, numbered from 1, as no column holds ids.')
        return pd.RangeIndex(1, len(sheet.cells) + 1).astype(str)
    notes.append(f'{rows}, with their ids in {quote(id_column)}.')
    return read_ids(sheet, id_column)


def _parser(
    sheet: Sheet, given: Options, earlier: Options | None, notes: Notes
) -> Parser:
    usual = Conventions()
    # Another separator means another program, with habits of its own.
    if earlier and earlier.separator == sheet.separator:
        usual = Conventions(earlier.decimal, earlier.date_order)
    told = Conventions(given.decimal, given.date_order)
    return Parser(sheet, notes, told, usual)


def _add_target(
    data: Data,
    parser: Parser,
    options: Options,
    ids: pd.Index,
    parts: dict[str, np.ndarray] | None,
    required: bool,
) -> Target | None:
    names, notes = options.targets, parser.notes
    if not names:
        for part, mask in (parts or {}).items():
            data[f'{part}_mask'] = torch.tensor(mask)
        return None
    target = read_targets(
        parser,
        names,
        options.task,
        options.column_types,
        options.class_names,
        options.unlabelled,
        ids,
    )
    labelled = target.is_labelled
    if required and not labelled.any():
        raise ValueError(
            f'{parser.sheet.name}: the target {listing(names)} is empty in '
            f'every row. Fill it in for the rows to learn from.'
        )
    target.store(data, options.keep_types)
    if target.class_names is not None:
        warn_of_spellings(names[0], target.class_names, notes)
    notes.append(target.describe())
    masks = {p: m & labelled for p, m in (parts or {}).items()}
    for part, mask in (masks or {'train': labelled}).items():
        if part == 'train' or mask.any():
            data[f'{part}_mask'] = torch.from_numpy(mask)
    if masks and required and not masks['train'].any():
        raise ValueError(
            f'The split marks no row with a known {listing(names)} as train. '
            f'Mark the rows to learn from.'
        )
    if masks:
        sizes = ', '.join(f'{m.sum():,} {part}' for part, m in masks.items())
        notes.append(f'The split of the known rows is {sizes}.')
    return target


def _add_edges(
    data: Data,
    sheet: Sheet,
    ids: pd.Index,
    options: Options,
    given: Options,
    saved: Options | None,
    notes: Notes,
) -> Options:
    """Adds the edges, and returns the options with the columns used."""
    earlier = saved or Options()
    named = given.edge_columns or earlier.edge_columns
    sheet = edge_tables.edge_table(sheet, ids, named, notes)
    if sheet.cells.empty:
        notes.warn(f'{sheet.name} holds no edges.')
        return options
    if not all(match_column(sheet.cells, name) for name in named):
        named = given.edge_columns
    if not named:
        edge_tables.check_is_edge_list(sheet, ids)
    ends = edge_tables.find_ends(sheet, named)
    edge_index, known = edge_tables.read_ends(sheet, ends, ids, notes)
    data.edge_index = torch.from_numpy(edge_index).long().contiguous()
    wanted = given.weight_column or earlier.weight_column
    name = None
    if wanted or not earlier.has_edges:
        name = edge_tables.find_weights(sheet, ends, wanted, notes)
    if name is not None:
        parser = _parser(sheet, given, options, notes)
        weights = edge_tables.read_weights(parser, name)[known]
        data.edge_weight = torch.from_numpy(weights).float()
    return replace(options, edge_columns=ends, weight_column=name)
