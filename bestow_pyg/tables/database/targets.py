"""The labels and masks of the table to predict."""

from dataclasses import replace

import pandas as pd
from torch_geometric.data.storage import NodeStorage

from bestow_pyg.tables.database.contents import Contents
from bestow_pyg.tables.database.giveaways import find_giveaways
from bestow_pyg.tables.database.opened import OpenTable
from bestow_pyg.tables.database.saved import Saved
from bestow_pyg.tables.database.survey import Request, Survey
from bestow_pyg.tables.labels import Target, read_split_column
from bestow_pyg.tables.notes import listing, quote
from bestow_pyg.tables.suspects import warn_of_suspects
from bestow_pyg.tables.targets import add_target


def add_labels(
    store: NodeStorage,
    found: Survey,
    contents: Contents,
    request: Request,
    saved: Saved,
) -> Saved:
    """Fills ``store``, and returns ``saved`` with the task and classes."""
    table = found.tables[str(found.predicted)]
    layout, given, is_first = table.layout, request.options, not request.like
    jobs = {*(layout.key or ()), *layout.link_columns, found.split}
    jobs |= {layout.time, str(layout.known_at)}
    if clash := [name for name in found.targets if name in jobs]:
        raise ValueError(
            f'{listing(clash)} in {table.name} cannot be the target and also '
            f'its key, a link, a time or the split. Name another column.'
        )
    options = replace(
        given,
        target=found.targets,
        task=given.task or saved.task,
        class_names=saved.class_names,
        column_types=layout.column_types,
        keep_types=True,
        sample_weight=found.sample_weight,
        unlabelled=saved.unlabelled
        if given.unlabelled is None
        else given.unlabelled,
    )
    parts = (
        read_split_column(table.sheet, found.split) if found.split else None
    )
    ids = store.node_id if layout.key else pd.RangeIndex(1, len(table) + 1)
    target = add_target(store, table.parser, options, ids, parts, is_first)
    if target is None:
        return saved
    if target.class_values is not None:
        new = target.class_values[len(saved.class_values) :]
        store.class_names = [*saved.class_values, *new]
    if is_first:
        _warn_of_columns(table, contents, ids, target)
    return replace(
        saved,
        targets=found.targets,
        task=target.task,
        class_names=target.class_names or [],
        class_values=getattr(store, 'class_names', []),
        unlabelled=options.unlabelled,
        sample_weight=found.sample_weight or saved.sample_weight,
    )


def _warn_of_columns(
    table: OpenTable, contents: Contents, ids: pd.Index, target: Target
) -> None:
    notes = table.parser.notes
    columns = contents.columns.drop(columns=contents.known_later)
    if contents.time is not None:
        giveaways = find_giveaways(columns, target)
        columns = columns.drop(columns=giveaways)
        for name in giveaways:
            notes.warn(
                f'{quote(name)} all but gives the target away, which would '
                f"make the score too good. If it is filled in after the row's "
                f'time, name it in known_later=, so that only later rows see '
                f'it.'
            )
    links = columns.columns.intersection(table.layout.link_columns)
    warn_of_suspects(
        columns.drop(columns=links), contents.types, ids, target, notes
    )
