"""From the rows that a call sends to the edits of the held ones."""

from dataclasses import replace

from bestow_pyg.data.keyed import KeyedRows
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
) -> tuple[dict[str, Cells], Edits]:
    """The sent rows, and the edits of the tables in which any is not held."""
    tables, own, edits = intake.read(sent), sent.get(intake.predicted), {}
    if with_labels and own and own.store.get('y') is not None:
        table = held.tables[intake.predicted]
        labels = read_labels(intake.model, own.store, table)
        tables[intake.predicted][LABEL] = labels
    for name, cells in tables.items():
        edit = held.tables[name].plan(cells, intake.are_whole(name, cells))
        if len(edit) and edit.cells:
            cells = intake.completed(name, edit.cells)
            edits[name] = replace(edit, cells=cells)
    return tables, edits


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
            edge_type = held.layouts[name].edge_type
            warn(
                TableWarning(
                    f'{edge_type[1] if edge_type else name}: '
                    f'{title.removeprefix("link ")!r} has '
                    f'{count(missing, "dangling link")}, to rows that '
                    f'{link.parent} lacks. They are read as missing links.'
                )
            )
