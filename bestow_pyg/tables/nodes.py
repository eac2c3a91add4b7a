"""The node table: which column has which job."""

from dataclasses import dataclass, replace

import pandas as pd

from bestow_pyg.data.columns import ColumnType
from bestow_pyg.tables.headers import find_column, fold, match_column
from bestow_pyg.tables.ids import choose_id_column
from bestow_pyg.tables.notes import Notes, listing, option, quote
from bestow_pyg.tables.options import Options, as_target
from bestow_pyg.tables.parsing import Parser
from bestow_pyg.tables.sheets import Sheet


@dataclass(frozen=True)
class Features:
    """The typed columns to learn from, and those that links are made of."""

    table: pd.DataFrame
    types: dict[str, ColumnType]
    link_columns: pd.DataFrame


def resolve(sheet: Sheet, options: Options, needs_ids: bool) -> Options:
    """The options, with each column named as the sheet spells it."""

    def find(names: list[str], purpose: str) -> list[str]:
        found = (
            find_column(sheet, part, purpose)
            for name in names
            for part in _split(sheet, name)
        )
        return list(dict.fromkeys(found))

    targets = find(options.targets, 'to predict')
    nearest = find(options.link_nearest, 'to link by')
    link_by = find(options.link_by, 'to link by')
    if options.id_column is None:
        taken = [*targets, *nearest, *link_by]
        id_column = choose_id_column(sheet, taken, needs_ids)
    else:
        id_column = find_column(sheet, options.id_column, 'for the ids')
    for target in {id_column, *nearest, *link_by}.intersection(targets):
        job = 'the ids' if target == id_column else 'what rows are linked by'
        raise ValueError(
            f'{quote(target)} cannot be both the target and {job}. Name '
            f'another column, with {option("id_column")} for the ids.'
        )
    return replace(
        options,
        target=as_target(targets),
        id_column=id_column,
        link_nearest=nearest,
        link_by=link_by,
        drop=find(options.drop, 'to drop'),
        column_types={
            find_column(sheet, name, 'to give a type'): kind
            for name, kind in options.column_types.items()
        },
    )


def _split(sheet: Sheet, name: str) -> list[str]:
    """``'lat,lon'`` as two names, unless a column is called that."""
    is_column = match_column(sheet.cells, name) is not None
    return [name] if is_column else name.split(',')


def align(sheet: Sheet, saved: Options, given: Options, notes: Notes) -> Sheet:
    """A later file's columns, under the names that the fit knew them by."""
    needed = [*saved.column_types, *saved.link_nearest, *saved.link_by]
    optional = [*saved.targets, *filter(None, [saved.id_column])]
    names, present = {}, set(sheet.cells)
    spare = present - {*needed, *optional}
    for name in dict.fromkeys([*needed, *optional]):
        found = name if name in present else match_column(spare, name)
        if found is not None:
            names[found] = name
    if missing := [name for name in needed if name not in names.values()]:
        raise ValueError(
            f'{sheet.name} lacks {listing(dict.fromkeys(missing))}, which the '
            f'model was fitted on. Its columns are {listing(sheet.cells)}. '
            f'Add what is missing; the cells may be empty.'
        )
    expected = {*map(fold, [*saved.drop, given.id_column, *given.targets])}
    if extra := [
        name
        for name in sheet.cells
        if name not in names and fold(name) not in expected
    ]:
        notes.append(f'Not used, as the model did not: {listing(extra)}.')
    return replace(sheet, cells=sheet.cells.rename(columns=names))


def read_features(
    parser: Parser, names: list[str], options: Options, keep_empty: bool
) -> Features:
    defaults: dict[str, ColumnType] = {
        **dict.fromkeys(options.link_by, 'category'),
        **dict.fromkeys(options.link_nearest, 'number'),
    }
    columns, types = {}, {}
    for name in dict.fromkeys([*names, *defaults]):
        declared = options.column_types.get(name)
        types[name] = declared or defaults.get(name) or parser.infer(name)
        columns[name] = parser.parse(name, types[name], declared is None)
    parsed = pd.DataFrame(columns, index=parser.sheet.cells.index)
    parsed = parsed.reset_index(drop=True)
    empty = [name for name in names if not parsed[name].notna().any()]
    if empty and not keep_empty:
        parser.notes.append(f'Left out, being empty: {listing(empty)}.')
        names = [name for name in names if name not in set(empty)]
    return Features(
        parsed[names],
        {name: types[name] for name in names},
        parsed[list(defaults)],
    )
