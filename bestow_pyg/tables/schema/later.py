"""Matching a later table's columns to those of a stored schema."""

from collections.abc import Collection, Iterable
from dataclasses import replace

from bestow_pyg.tables.cells import vectors
from bestow_pyg.tables.cells.names import match_column, normalize_name
from bestow_pyg.tables.cells.sheets import Sheet
from bestow_pyg.tables.notes import Notes, listing
from bestow_pyg.tables.schema.roles import Roles
from bestow_pyg.tables.schema.stored import SourceSchema, TargetSpec


def with_known_names(sheet: Sheet, schema: SourceSchema, name: str) -> Sheet:
    """The table ``name``, with its columns called as the schema calls them."""
    sheet = _with_vectors(sheet, schema.tables[name].columns)
    known, present = (
        schema.known_columns(name),
        {*sheet.cells.columns.tolist()},
    )
    spare = present.difference(known)
    names = {
        found: column
        for column in known
        if column not in present and (found := match_column(spare, column))
    }
    if not names:
        return sheet
    return replace(sheet, cells=sheet.cells.rename(columns=names))


def new_columns(sheet: Sheet, schema: SourceSchema, name: str) -> list[str]:
    """The columns that the schema's table did not have."""
    known = {*schema.known_columns(name)}
    others = {*map(normalize_name, schema.tables[name].other_columns)}
    return [
        x
        for x in sheet.cells
        if x not in known and normalize_name(x) not in others
    ]


def check_columns(sheet: Sheet, required: Iterable[str]) -> None:
    if missing := [name for name in required if name not in sheet.cells]:
        raise ValueError(
            f'{sheet.name} lacks {listing(missing)}, which the model was '
            f'fitted on. Its columns are {listing(sheet.cells)}. Add what is '
            f'missing; the cells may be empty.'
        )


def align(
    sheet: Sheet,
    schema: SourceSchema,
    name: str,
    roles: Roles,
    target: TargetSpec,
    notes: Notes,
) -> Sheet:
    """A whole later table under the schema's names, checked against it.

    Args:
        roles: The saved ones, with any that the user gave in their place.
        target: What the user says of the target.
    """
    sheet = with_known_names(sheet, schema, name)
    check_columns(sheet, schema.required_columns(name))
    said = {
        *map(normalize_name, [*(roles.key or ()), *roles.drop, *target.names])
    }
    new = [
        x
        for x in new_columns(sheet, schema, name)
        if normalize_name(x) not in said
    ]
    if new:
        notes.append(f'Not used, as the model did not: {listing(new)}.')
    if name != schema.predicted:
        return sheet
    if not target.names:
        sheet = with_all_targets(sheet, schema.target.names, notes)
    absent = [x for x in roles.known_at_columns if x not in sheet.cells]
    if absent and later_target(sheet, target, schema.target).names:
        raise ValueError(
            f'{sheet.name} has labels, but lacks {listing(absent)}, which '
            f'says when each became known. Add that column.'
        )
    return _with_empty(sheet, absent)


def with_all_targets(sheet: Sheet, names: list[str], notes: Notes) -> Sheet:
    """A table that has only some of several targets gains the rest, empty."""
    absent = [name for name in names if name not in sheet.cells]
    if len(absent) in (0, len(names)):
        return sheet
    notes.append(f'{sheet.name} has no labels for {listing(absent)}.')
    return _with_empty(sheet, absent)


def later_target(
    sheet: Sheet, given: TargetSpec, saved: TargetSpec
) -> TargetSpec:
    """What a later table has of the saved target, except for what is given."""
    names = [name for name in saved.names if name in sheet.cells]
    weight = (
        saved.sample_weight if saved.sample_weight in sheet.cells else None
    )
    marks = saved.unlabelled if given.unlabelled is None else given.unlabelled
    return replace(
        saved,
        names=given.names or names,
        task=given.task or saved.task,
        unlabelled=marks,
        sample_weight=given.sample_weight or weight,
    )


def _with_empty(sheet: Sheet, names: list[str]) -> Sheet:
    cells = sheet.cells.assign(**dict.fromkeys(names, float('nan')))
    return replace(sheet, cells=cells)


def _with_vectors(sheet: Sheet, columns: Collection[str]) -> Sheet:
    """Expands the vectors that an earlier file's ``columns`` came from."""
    present = {*sheet.cells.columns.tolist()}
    absent = (name for name in columns if name not in present)
    for name, width in vectors.widths_of(absent).items():
        if found := match_column(sheet.cells, name):
            cells = sheet.cells.rename(columns={found: name})
            parts = vectors.expand(replace(sheet, cells=cells), name, width)
            sheet = replace(sheet, cells=cells.drop(columns=name).join(parts))
    return sheet
