"""Foreign keys, proposed from names and values."""

from collections import defaultdict
from collections.abc import Collection, Mapping
from dataclasses import replace
from itertools import chain

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from bestow_pyg.tables.cells.keys import Ids, match
from bestow_pyg.tables.cells.names import normalize_name
from bestow_pyg.tables.schema.roles import ForeignKey
from bestow_pyg.tables.survey.opened import PROPOSED, OpenTable
from bestow_pyg.tables.survey.proposals import names

_SAMPLE_SIZE = 2_000
# Small whole numbers fall inside any short key by chance.
_LONG_KEY = 50


def propose_links(
    tables: Mapping[str, OpenTable], reserved: Mapping[str, Collection[str]]
) -> None:
    """Decides each table's undecided links: by name, then by values alone."""
    parents = [t for t in tables.values() if len(t.roles.key or ()) == 1]
    free = {
        name: [c for c in table.columns if c not in reserved[name]]
        for name, table in tables.items()
        if table.roles.links is None
    }
    by_name = _by_possible_name(parents)
    found = {
        name: {c: _by_name(tables[name], c, by_name) for c in columns}
        for name, columns in free.items()
    }
    named = {parent for links in found.values() for parent in links.values()}
    for table in tables.values():
        named.update(link.parent for link in table.roles.links or ())
    open_columns = [
        (name, column)
        for name, by_column in found.items()
        for column, parent in by_column.items()
        if parent is None and _may_link_by_values(tables[name], column)
    ]
    if open_columns:
        keys = _Keys(
            parents, [tables[x].sheet.cells[y] for x, y in open_columns]
        )
        for place, (name, column) in enumerate(open_columns):
            fits = keys.text_fits(place) | keys.number_fits(
                tables[name], column, named
            )
            found[name][column] = _best_fit(
                tables[name], column, parents, fits
            )
    composite = {x: t for x, t in tables.items() if len(t.roles.key or ()) > 1}
    for name, by_column in found.items():
        links = [
            ForeignKey([x], parent)
            for x, parent in by_column.items()
            if parent is not None
        ]
        links += _composite_links(tables[name], free[name], composite)
        tables[name].decide(PROPOSED, links=links)


def _key_of(table: OpenTable) -> str:
    assert table.roles.key
    return table.roles.key[0]


def _by_possible_name(parents: list[OpenTable]) -> dict[str, list[OpenTable]]:
    """For each normalized name, the tables that such a column may link to."""
    for_table, for_key = defaultdict(list), defaultdict(list)
    # Of tables that share a key, the one with most rows is the parent.
    for parent in sorted(parents, key=len, reverse=True):
        for name in names.key_names(parent.name):
            for_table[name].append(parent)
        if not names.is_generic(_key_of(parent)):
            for_key[normalize_name(_key_of(parent))].append(parent)
    return {**for_key, **for_table}


def _by_name(
    table: OpenTable, column: str, parents: Mapping[str, list[OpenTable]]
) -> str | None:
    """The table that the column is named after, if the values allow it."""
    for dropped, ending in enumerate(names.endings(column)):
        for parent in parents.get(ending, ()):
            if parent is table and [column] == table.roles.key:
                return None
            if _is_link(table, column, parent, is_whole=not dropped):
                return parent.name
    return None


def _is_link(
    table: OpenTable,
    column: str,
    parent: OpenTable,
    is_whole: bool,
) -> bool:
    """Whether a column named after ``parent`` holds its key.

    ``is_whole`` says that the name has no other words in front.
    """
    is_id = names.may_be_id(column)
    if is_whole and (is_id or not len(table)):
        # If its values do not match, that is reported as a fault.
        return True
    ids, key = table.ids(column), _key_of(parent)
    if (
        ids.kind == 'numbers'
        and not is_id
        and normalize_name(column) != normalize_name(key)
    ):
        # A column called customer may hold an id, but orders is a count, and
        # a rating of 1 to 5 is no link to a long table of ratings.
        is_plural = normalize_name(column).endswith('s') and (
            normalize_name(parent.name) in names.endings(column)
        )
        own = parent.ids(key)
        bounds = _bounds(ids) if own.kind == 'numbers' else None
        spans = _span(bounds, np.sort(own.values), is_linked=False)
        if is_plural or parent is table or spans < (0.5 if is_whole else 0.9):
            return False
    least = 0.5 if is_id or is_whole else 0.9
    return _share_found(table, column, parent) >= least


def _is_hinted(column: str) -> bool:
    hints = names.is_same_table, names.is_id, names.is_edge_end
    return any(hint(column) for hint in hints)


def _may_link_by_values(table: OpenTable, column: str) -> bool:
    if [column] == table.roles.key or names.is_generic(column):
        return False
    return _is_hinted(column) or table.sheet.cells[column].dtype.kind == 'O'


class _Keys:
    """The parents' keys, prepared once for all the ``columns`` that seek one.

    A fit says how likely a parent, given by its place, is for a column.
    """

    def __init__(
        self, parents: list[OpenTable], columns: list[pd.Series]
    ) -> None:
        self._parents = parents
        keys = {
            place: x.ids(_key_of(x))
            for place, x in enumerate(parents)
            if len(x)
        }
        self._numbers = {
            place: (
                np.sort(key.values),
                {*parents[place].columns} - {_key_of(parents[place])},
            )
            for place, key in keys.items()
            if key.kind == 'numbers'
        }
        # A look at the first cells spares most columns a full search.
        self._first = [
            x.dropna()
            .head(_SAMPLE_SIZE)
            .astype(str)
            .str.strip()
            .unique()
            .tolist()
            for x in columns
        ]
        self._holders = defaultdict(list)
        texts = {x: key for x, key in keys.items() if key.kind == 'text'}
        if texts:
            held = [
                pa.array(x.values.array).cast(pa.large_string())
                for x in texts.values()
            ]
            every = pa.chunked_array(
                [y for x in held for y in getattr(x, 'chunks', [x])],
                pa.large_string(),
            )
            wanted = pa.array([*chain(*self._first)], pa.large_string())
            rows = np.flatnonzero(np.array(pc.is_in(every, wanted), bool))
            owners = np.cumsum([*map(len, held)]).searchsorted(rows, 'right')
            places = np.array([*texts])[owners].tolist()
            for value, place in zip(
                every.take(rows).to_pylist(), places, strict=True
            ):
                self._holders[value].append(place)

    def text_fits(self, column: int) -> dict[int, float]:
        holders = {
            *chain(*(self._holders.get(x, ()) for x in self._first[column]))
        }
        return {place: 1 / len(self._parents[place]) for place in holders}

    def number_fits(
        self, table: OpenTable, column: str, named: Collection[str | None]
    ) -> dict[int, float]:
        if not (self._numbers and _is_hinted(column)):
            return {}
        fits, bounds = {}, _bounds(table.ids(column))
        for place, (key, others) in self._numbers.items():
            if (parent := self._parents[place]) is table:
                fits[place] = 2.0 * names.is_same_table(column)
            # Two tables with one column both refer to something else.
            elif column not in others:
                fits[place] = _span(bounds, key, parent.name in named)
        return fits


def _best_fit(
    table: OpenTable,
    column: str,
    parents: list[OpenTable],
    fits: dict[int, float],
) -> str | None:
    """The table whose key holds the column's values by more than chance."""
    for _, place in sorted((-fit, x) for x, fit in fits.items() if fit):
        parent = parents[place]
        least = 0.8 if parent.ids(_key_of(parent)).kind == 'text' else 0.95
        if _share_found(table, column, parent) >= least:
            return parent.name
    return None


def _bounds(ids: Ids) -> tuple[float, float] | None:
    is_empty = ids.kind != 'numbers' or ids.values.empty
    return None if is_empty else (ids.values.min(), ids.values.max())


def _span(
    bounds: tuple[float, float] | None, key: np.ndarray, is_linked: bool
) -> float:
    """The share of the sorted ``key`` within bounds; 0 if it may be chance.

    A table that ``is_linked`` by name already needs more evidence.
    """
    if bounds is None or not len(key):
        return 0
    inside = key.searchsorted(bounds[1], 'right') - key.searchsorted(bounds[0])
    share = int(inside) / len(key)
    if is_linked:
        return share * (share >= 0.9 and len(key) >= _LONG_KEY)
    return share * (share >= 0.5)


def _share_found(table: OpenTable, column: str, parent: OpenTable) -> float:
    """The share of the column's distinct values that are in the key."""
    ids = table.ids(column)
    step = max(1, len(ids.values) // _SAMPLE_SIZE)
    sample = replace(ids, values=ids.values[::step])
    found = match(parent.ids(_key_of(parent)), sample) >= 0
    return float(np.mean(found)) if len(found) else 0.0


def _composite_links(
    table: OpenTable, free: list[str], tables: Mapping[str, OpenTable]
) -> list[ForeignKey]:
    """Links to each known key of several columns that this table also has."""
    by_name = {normalize_name(column): column for column in free}
    own = {*map(normalize_name, table.roles.key or ())}
    return [
        ForeignKey(
            [by_name[normalize_name(part)] for part in key], parent.name
        )
        for parent in tables.values()
        if (key := parent.roles.key)
        and own != {*map(normalize_name, key)}
        and all(normalize_name(part) in by_name for part in key)
    ]
