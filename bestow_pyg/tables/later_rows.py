"""The cells of a few later rows, which need not have every column."""

from collections.abc import Sequence
from dataclasses import replace

import pandas as pd
import torch
from torch_geometric.data import Data

from bestow_pyg.tables.headers import match_column
from bestow_pyg.tables.nodes import align, read_features
from bestow_pyg.tables.notes import Notes, count, listing
from bestow_pyg.tables.options import Options, as_names
from bestow_pyg.tables.parsing import Conventions, Parser
from bestow_pyg.tables.row_ids import INDEX
from bestow_pyg.tables.sheets import Sheet
from bestow_pyg.tables.targets import add_target
from bestow_pyg.tables.times import is_column_name, read_time
from bestow_pyg.tables.timing import add_node_times, settle_time_kind
from bestow_pyg.tables.vectors import widths_of


def later_parser(sheet: Sheet, saved: Options, notes: Notes) -> Parser:
    """A file with another separator comes from a program with other habits."""
    usual = Conventions()
    if sheet.separator in (None, saved.separator):
        usual = Conventions(saved.decimal, saved.date_order)
    return Parser(sheet, notes, Conventions(), usual)


def read_later_rows(
    sheet: Sheet,
    saved: Options,
    any_new: bool,
    notes: Notes,
    needed: Sequence[str] = (),
) -> tuple[Data, pd.DataFrame]:
    """The rows' attributes, and the columns that links are made of.

    New rows may lack what is known later. Rows that were read before may lack
    everything.

    Args:
        needed: Further columns that new rows must have.
    """
    options = _as_present(sheet, saved, any_new)
    keys = [*options.link_by, *(needed if any_new else ())]
    if not (any_new or options.target):
        _warn_of_unread(sheet, saved, needed, notes)
    sheet = align(sheet, replace(options, link_by=keys), Options(), notes)
    if absent := [name for name in options.targets if name not in sheet.cells]:
        cells = sheet.cells.assign(**dict.fromkeys(absent, float('nan')))
        sheet = replace(sheet, cells=cells)
    parser, store = later_parser(sheet, saved, notes), Data()
    names = [name for name in options.column_types if name != saved.time]
    features = read_features(parser, names, options, keep_empty=True)
    store.table, store.column_types = features.table, features.types
    add_target(store, parser, options, sheet.cells.index, None, False)
    if options.time is not None:
        times = add_node_times(store, parser, options)
        if any_new and (empty := int(store.time.isnan().sum())):
            notes.warn(
                f'{sheet.name}: the time is empty in {count(empty, "row")}. A '
                f'row with no time is visible always, so fill it in.'
            )
    elif is_column_name(options.known_at):
        times = [read_time(parser, str(options.known_at))]
        store.known_at = torch.from_numpy(times[0].seconds)
    else:
        times = []
    store.known_later = [x for x in names if _is_later(x, saved)]
    settle_time_kind(store, times, saved, notes)
    return store, features.link_columns


def _as_present(sheet: Sheet, saved: Options, any_new: bool) -> Options:
    """The options, less the columns that these rows may lack and do lack."""

    def has(name: str) -> bool:
        names = name, *widths_of([name])
        return any(match_column(sheet.cells, each) for each in names)

    known_at = saved.known_at
    if is_column_name(known_at) and not has(str(known_at)):
        known_at = None
    options = replace(
        saved,
        target=saved.target if any(map(has, saved.targets)) else None,
        sample_weight=None,
        known_at=known_at,
        column_types={
            name: kind
            for name, kind in saved.column_types.items()
            if (any_new and not _is_later(name, saved)) or has(name)
        },
    )
    if any_new:
        return options
    time = saved.time if saved.time and has(saved.time) else None
    return replace(
        options,
        time=time,
        link_nearest=saved.link_nearest * all(map(has, saved.link_nearest)),
        link_by=[key for key in saved.link_by if all(map(has, as_names(key)))],
    )


def _warn_of_unread(
    sheet: Sheet, saved: Options, needed: Sequence[str], notes: Notes
) -> None:
    """Held rows with no label may have theirs under another name."""
    known = [*saved.column_types, *saved.link_columns, *saved.drop, *needed]
    known += as_names([saved.id_column, saved.time, saved.known_at, INDEX])
    known += widths_of(saved.column_types)
    unread = [x for x in sheet.cells if not match_column(known, x)]
    if unread and saved.targets:
        notes.warn(
            f'{sheet.name}: {listing(unread)} is not used. Labels are read '
            f'from {listing(saved.targets)}.'
        )


def _is_later(name: str, saved: Options) -> bool:
    return bool({name, *widths_of([name])} & {*saved.known_later})
