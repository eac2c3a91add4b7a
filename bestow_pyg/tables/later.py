"""Reading a later table as an earlier one was read."""

from dataclasses import replace

from bestow_pyg.tables.notes import Notes, listing, quote
from bestow_pyg.tables.options import Options
from bestow_pyg.tables.sheets import Sheet
from bestow_pyg.tables.times import is_column_name

# What the caller leaves out of these is taken from the earlier table.
_REMEMBERED = (
    *('task', 'link_nearest', 'link_by', 'weight_column', 'encoding'),
    *('unlabelled', 'edge_format', 'edge_header', 'edge_features', 'time'),
    *('edge_time', 'known_at', 'known_later'),
)
# These describe what the model learned from, so they cannot be changed.
_FIXED = (
    *('class_names', 'column_types', 'edge_column_types', 'categories'),
    *('spread_ties', 'time_is_date'),
)


def inherit(
    sheet: Sheet, given: Options, saved: Options, notes: Notes
) -> tuple[Sheet, Options]:
    """The saved options, except where the caller gave others.

    The sheet gains, empty, any column of labels that it can do without.
    """
    if saved.has_edges and not given.has_edges:
        notes.warn(
            'The model was fitted with an edge table, but none is given, so '
            'the predictions will be worse.'
        )
    unset = [
        name
        for name in _REMEMBERED
        if getattr(given, name) == getattr(Options(), name)
    ]
    options = replace(
        given,
        keep_types=given.keep_types or saved.keep_types,
        **{name: getattr(saved, name) for name in (*unset, *_FIXED)},
    )
    if not (given.id_column or given.row_ids):
        options = replace(
            options, id_column=saved.id_column, row_ids=saved.row_ids
        )
    if not given.sample_weight and saved.sample_weight in sheet.cells:
        options = replace(options, sample_weight=saved.sample_weight)
    absent = [name for name in saved.targets if name not in sheet.cells]
    if given.target or absent == saved.targets:
        absent = []
    else:
        options = replace(options, target=saved.target)
    if absent:
        notes.append(f'{sheet.name} has no labels for {listing(absent)}.')
    if _lacks_known_at(sheet, options):
        if options.target:
            raise ValueError(
                f'{sheet.name} has labels, but lacks '
                f'{quote(options.known_at)}, which says when each became '
                f'known. Add that column.'
            )
        absent.append(str(options.known_at))
    cells = sheet.cells.assign(**dict.fromkeys(absent, float('nan')))
    return replace(sheet, cells=cells), options


def _lacks_known_at(sheet: Sheet, options: Options) -> bool:
    name = options.known_at
    return is_column_name(name) and name not in sheet.cells
