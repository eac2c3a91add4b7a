"""From the rows that a call sends to the edits of the held ones."""

from dataclasses import replace
from typing import Literal

import numpy as np

from bestow_pyg.data.keyed import KEY, KeyedRows
from bestow_pyg.serving.held.cells import Cells
from bestow_pyg.serving.held.intake import Intake
from bestow_pyg.serving.held.labels import read_labels
from bestow_pyg.serving.held.table import LABEL
from bestow_pyg.serving.held.tables import Edits, HeldTables
from bestow_pyg.tables.assembly.relations import MANY_DANGLING
from bestow_pyg.tables.notes import TableWarning, count
from bestow_pyg.utils.warn import warn


def plan_edits(
    intake: Intake,
    held: HeldTables,
    sent: dict[str, KeyedRows],
    with_labels: bool,
    duplicates: Literal['drop', 'warn', 'keep'] = 'drop',
) -> tuple[dict[str, Cells], Edits]:
    """The sent rows, and the edits of the tables in which any is not held.

    Args:
        duplicates: What to do with a row that has no id and equals a held one.
    """
    tables, own, edits = intake.read(sent), sent.get(intake.predicted), {}
    if with_labels and own and own.store.get('y') is not None:
        table = held.tables[intake.predicted]
        labels = read_labels(intake.model, own.store, table)
        tables[intake.predicted][LABEL] = labels
    for name, cells in tables.items():
        table, is_whole = held.tables[name], intake.are_whole(name, cells)
        edit = table.plan(cells, is_whole)
        has_no_id = sent[name].keys.get(KEY, np.zeros(1)) == 0
        has_no_id &= duplicates != 'drop' and intake.has_events(name)
        if has_no_id.any():
            rows = table.match(cells[KEY])
            is_equal = has_no_id & (rows >= 0) & ~np.isin(rows, edit.replaced)
            if is_equal.any() and duplicates == 'keep':
                edit = table.plan(cells, is_whole, is_equal)
            elif is_equal.any():
                _warn_of_duplicates(intake.label(name), is_equal)
        if len(edit) and edit.cells:
            cells = intake.completed(name, edit.cells)
            edits[name] = replace(edit, cells=cells)
    return tables, edits


def _warn_of_duplicates(table: str, is_equal: np.ndarray) -> None:
    places = np.flatnonzero(is_equal).tolist()
    warn(
        TableWarning(
            f'{table}: {count(len(places), "row")} not added, as each has no '
            f'id and equals a held one (positions {places[:5]}). For other '
            f'events with the same cells, pass keep_duplicates=True or, to '
            f'the server, an Idempotency-Key.'
        )
    )


def warn_of_unheld(
    intake: Intake, held: HeldTables, keys: dict[str, np.ndarray]
) -> None:
    """A mistyped id would otherwise pass for a removal."""
    for name, each in keys.items():
        if places := np.flatnonzero(held.tables[name].find(each) < 0).tolist():
            warn(
                TableWarning(
                    f'{intake.label(name)}: {count(len(places), "row")} not '
                    f'removed, as none such is held (positions {places[:5]}).'
                )
            )


def check_links(
    intake: Intake, held: HeldTables, tables: dict[str, Cells]
) -> None:
    """For rows that are answered now, whose links cannot wait."""
    for name, title, link in held.links():
        if (keys := tables.get(name, {}).get(title)) is None:
            continue
        found = held.tables[link.parent].find(keys, link.parent_key)
        missing = int(((found < 0) & (keys > 0)).sum())
        if missing and intake.options is None:
            raise ValueError(
                f'The edges name node {int(keys[found < 0][0]) - 1} of '
                f'{link.parent}, which is not there. With the sent rows, its '
                f'numbers end at {held.next_number(link.parent) - 1}.'
            )
        if missing > MANY_DANGLING * len(keys):
            warn(
                TableWarning(
                    f'{intake.label(name)}: '
                    f'{title.removeprefix("link ")!r} has '
                    f'{count(missing, "dangling link")}, to rows that '
                    f'{link.parent} lacks. They are read as missing links.'
                )
            )
