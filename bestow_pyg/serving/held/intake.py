"""Checks a reader's rows, and gives them the one form in which they are held.

Times become seconds, and labels are encoded as the model reads them.
"""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd
from torch import Tensor

from bestow_pyg.data.columns.features import Features
from bestow_pyg.data.columns.schema import Schema
from bestow_pyg.data.graphs.stores import (
    EDGE_FEATURES,
    read_edge_store,
    read_nodes,
)
from bestow_pyg.data.graphs.typed import TypedGraph
from bestow_pyg.data.ids import as_whole
from bestow_pyg.data.keyed import KEY, KeyedRows, Layout
from bestow_pyg.data.time.parsing import TimeKind
from bestow_pyg.data.time.times import TimeReader
from bestow_pyg.features.paths.plan import PathPlan
from bestow_pyg.serving.held.cells import (
    Cells,
    features_of,
    hash_cells,
    is_missing,
    join,
    size_of,
    take,
)
from bestow_pyg.serving.held.table import LABEL, NUMBER
from bestow_pyg.stacking.inference.model import FittedModel
from bestow_pyg.stacking.inference.reading import check_dates
from bestow_pyg.tables import SourceSchema
from bestow_pyg.utils.storable import storable

_SETTINGS = 'known_later', 'known_upfront', 'timeless'
# The columns that are made from a store's other attributes.
_DERIVED = '(time)', '(weight)'


@storable('held.form')
@dataclass(frozen=True)
class Form:
    """What the first rows of a table had, and so later ones must have.

    Attributes:
        columns: Those that are known from a row's own time.
        has_weights: ``None`` if all were 1, so that they may be left out.
    """

    columns: list[str]
    x_width: int
    has_time: bool
    has_known_at: bool
    has_weights: bool | None


@storable('held.intake')
@dataclass(frozen=True, eq=False)
class Intake:
    """Brings a call's rows into the form of the graph's own.

    Attributes:
        model: A ``FittedModel``, or a ``LinkModel``, for which all is held.
        options: How a reader made the graph, if one did.
        dates: Whether the graph's times count seconds since 1970.
        time_kind: How they were written, such as with a zone.
    """

    model: Any
    options: SourceSchema | None
    predicted: str
    is_hetero: bool
    layouts: dict[str, Layout]
    forms: dict[str, Form]
    dates: bool
    time_kind: TimeKind | None

    @classmethod
    def of(
        cls,
        model: Any,
        options: SourceSchema | None,
        typed: TypedGraph,
        tables: Mapping[str, tuple[Layout, KeyedRows]],
    ) -> tuple['Intake', dict[str, Cells]]:
        """From a graph's own rows, which it also returns, without labels."""
        self = cls(
            model,
            options,
            typed.predicted,
            typed.is_hetero,
            {name: layout for name, (layout, _) in tables.items()},
            {},
            typed.dates,
            typed.time_kind,
        )
        times, found = self._time_reader(typed.dates), {}
        for name, (layout, rows) in tables.items():
            cells, features = self._cells(name, rows, times)
            cells.setdefault(KEY, np.zeros(rows.size, np.uint64))
            # No later row can join a database's hand-made edges, so a reverse
            # keeps the times that it takes from its original now.
            is_by_hand = layout.by_ends and options and self.is_hetero
            own = typed.relations.get(name)
            if is_by_hand and own and (time := own.store.time) is not None:
                cells.setdefault('time', time)
            if rows.kept is not None:
                cells = take(cells, rows.kept)
            if unlinked := rows.unlinked:
                more = self._cells(name, unlinked, times)[0]
                more[KEY] = np.zeros(unlinked.size, np.uint64)
                # They lack any attribute that was added to the graph by hand.
                if more.keys() == cells.keys():
                    cells = join([cells, more])
            said = {x: rows.store[x] for x in _SETTINGS if x in rows.store}
            said['column_types'] = features.given_types
            settings = layout.settings | said
            is_bare = not cells.keys() & {'table', 'x', 'text', 'time'}
            is_implied = layout.is_implied or (
                self.is_of_links
                and is_bare
                and not (options and self.is_hetero)
            )
            self.layouts[name] = replace(
                layout, settings=settings, is_implied=is_implied
            )
            self.forms[name] = self._form(name, cells)
            cells[NUMBER] = np.arange(size_of(cells))
            found[name] = self._with_keys(name, cells)
        return self, found

    @property
    def is_of_links(self) -> bool:
        return not isinstance(self.model, FittedModel)

    @property
    def _paths(self) -> PathPlan | None:
        return None if self.is_of_links else self.model.stack.plan.paths

    def asked_at(self, time: float) -> 'Intake':
        """With the time from which an ``EventLabels`` counts its windows."""
        assert self.options is not None
        return replace(self, options=replace(self.options, asked_at=time))

    def read(self, tables: Mapping[str, KeyedRows]) -> dict[str, Cells]:
        """A call's rows, without their labels."""
        stores = [rows.store for rows in tables.values()]
        times = self._time_reader(any(x.get('time_is_date') for x in stores))
        found = {x: self._cells(x, tables[x], times)[0] for x in tables}
        times.check_zones(self.time_kind)
        if times.kind:
            check_dates(self.dates, times.dates)
        for name, cells in found.items():
            width = self.forms[name].x_width
            if 'x' in cells and width not in (0, cells['x'].shape[1]):
                raise ValueError(
                    f'The model was fitted with {width} columns in data.x of '
                    f'{self.label(name)}, but got {cells["x"].shape[1]}. '
                    f'Pass the same features.'
                )
            cells.setdefault(KEY, np.zeros(tables[name].size, np.uint64))
            self._with_keys(name, cells)
        return found

    def are_whole(self, name: str, cells: Cells) -> np.ndarray:
        """Which rows come with all their columns, not all of them empty."""
        form, table = self.forms[name], cells.get('table', ())
        if (form.x_width and 'x' not in cells) or not all(
            column in table for column in form.columns
        ):
            return np.zeros(size_of(cells), bool)
        parts = [cells[x] for x in ('x', 'text', 'table') if x in cells]
        if not (form.columns or form.x_width):
            return np.ones(size_of(cells), bool)
        if 'table' in cells and len(table.columns) > len(form.columns):
            parts[-1] = table[form.columns]
        return ~np.all([*map(is_missing, parts)], axis=0)

    def completed(self, name: str, cells: Cells) -> Cells:
        """Rows that are to be held. Raises if they lack what a row needs."""
        form, size, cells = self.forms[name], size_of(cells), dict(cells)
        if form.has_time and 'time' not in cells:
            raise self._no_time(name)
        if form.has_known_at:
            cells.setdefault('known_at', np.full(size, np.nan))
            if LABEL in cells:
                _check_known_at(cells)
        weight = cells.pop('weight', None)
        is_weighted = weight is not None and not (weight == 1).all()
        if form.has_weights is not False:
            cells['weight'] = np.ones(size) if weight is None else weight
        if (
            weight is None
            if form.has_weights
            else (is_weighted and form.has_weights is False)
        ):
            raise ValueError(
                f'Of the new and the earlier edges of {self.label(name)}, '
                f'only the {"new" if is_weighted else "earlier"} ones have '
                f'weights. Give weights to both, or to neither.'
            )
        features = features_of(cells)
        lacking = [x for x in form.columns if x not in features.table]
        lacking += ['x'] * (form.x_width > 0 and features.x is None)
        if lacking and self.is_of_links:
            raise ValueError(
                f'The new rows of {self.label(name)} lack {lacking}. Add '
                f'them, empty if they are unknown.'
            )
        for schema in self._schemas(name, False):
            types = {
                x: kind
                for x, kind in schema.types.items()
                if x not in _DERIVED
            }
            replace(schema, types=types).check(features)
        return cells

    def content_keys(self, name: str, cells: Cells) -> np.ndarray:
        """What names a row that has no id."""
        layout, form = self.layouts[name], self.forms[name]
        columns = form.columns
        if layout.by_ends:
            columns = [x for x in columns if x == 'edge_type']
        if form.has_time and 'time' not in cells:
            raise self._no_time(name)
        table = cells.get('table', ())
        others = [] if layout.by_ends else ['x', 'text', 'link_table']
        if self._is_series(name):
            columns, others = [], ['link_table']
        parts = [table[x] for x in columns if x in table] + [
            cells[x] for x in (*layout.links, 'time', *others) if x in cells
        ]
        return hash_cells(parts, size_of(cells))

    def has_events(self, name: str) -> bool:
        """Whether two rows with the same cells can be different things.

        Not so an edge, or a row to predict that is only an entity at a time.
        """
        layout, form = self.layouts[name], self.forms[name]
        if name != self.predicted or self.is_of_links:
            return not layout.by_ends
        own = [x for x in form.columns if f'link {x}' not in layout.links]
        has_cells = bool(own or form.x_width or not layout.links)
        return has_cells and not self._is_series(name)

    def is_read(self, relation: str) -> bool:
        if not (self.is_hetero and (paths := self._paths)):
            return True
        steps = paths.dated_parents
        return relation in [*paths.relations(), *(x.relation for x in steps)]

    def _is_series(self, name: str) -> bool:
        """Whether a row's links and time tell it from all others."""
        series = self._paths and self._paths.series
        is_read = name == self.predicted and self.options is not None
        return bool(is_read and series and series.ahead is None)

    def _with_keys(self, name: str, cells: Cells) -> Cells:
        if not (keys := cells[KEY]).all():
            by_content = self.content_keys(name, cells)
            cells[KEY] = np.where(keys == 0, by_content, keys)
        return cells

    def _cells(
        self, name: str, rows: KeyedRows, times: TimeReader
    ) -> tuple[Cells, Features]:
        store, size, ids = dict(rows.store), rows.size, None
        store.pop('known_later', None)
        untimed, schemas = TimeReader(False, False), self._schemas(name)
        if is_edges := self.layouts[name].edge_type is not None:
            if self.layouts[name].by_ends and not self.is_of_links:
                store = _without_unread(store, schemas)
            features = read_edge_store(store, size, 'edges', untimed).features
        else:
            read = read_nodes(store, size, 'rows', untimed)
            features, ids = read.features, read.ids
        cells: Cells = dict(rows.keys)
        if len(features.table.columns):
            cells['table'] = features.table.reset_index(drop=True)
        if features.x is not None and (
            self.is_of_links or any(x.x_width for x in schemas)
        ):
            cells['x'] = _as_array(features.x)
        if features.text is not None:
            cells['text'] = features.text
        if ids is not None:
            cells['node_id'] = as_whole(ids).to_frame(index=False)
            cells['node_id'].columns = range(ids.nlevels)
        if rows.numbers is not None:
            cells[NUMBER] = rows.numbers
        if 'links_from' in store:
            cells['link_table'] = store['links_from'].reset_index(drop=True)
        if is_edges and store.get('edge_weight') is not None:
            cells['weight'] = _as_array(store['edge_weight']).astype(float)
        own = 'edge_time' if 'edge_time' in store else 'time'
        subject, known_at = (
            'edges' if is_edges else 'rows',
            store.get('known_at'),
        )
        if times.enabled and store.get(own) is not None:
            time, known_at = times.read(store, own, size, subject)
            assert time is not None
            cells['time'] = np.where(time == -np.inf, np.nan, time)
            if known_at is not None:
                cells['known_at'] = known_at
        elif times.enabled and known_at is not None and np.ndim(known_at):
            # Rows that are held already need not repeat their time.
            times.dates |= self.dates
            cells['known_at'] = times.seconds(known_at, size, 'rows.known_at')
        return cells, features

    def _form(self, name: str, cells: Cells) -> Form:
        later = self.layouts[name].settings.get('known_later') or []
        later = [later] if isinstance(later, str) else later
        weight, paths = cells.get('weight'), self._paths
        has_weights = weight is not None and (
            bool((weight != 1).any()) or None
        )
        inherits = paths and any(x.near == name for x in paths.dated_parents)
        was_dated = paths and name in paths.dated_stores and not inherits
        widths = [schema.x_width for schema in self._schemas(name)]
        return Form(
            [x for x in cells.get('table', ()) if x not in later],
            cells['x'].shape[1] if 'x' in cells else max(widths, default=0),
            'time' in cells or bool(was_dated and not size_of(cells)),
            'known_at' in cells,
            has_weights,
        )

    def _schemas(self, name: str, later_too: bool = True) -> list[Schema]:
        if self.is_of_links:
            return []
        paths = self._paths
        schemas = paths.schemas if paths else {}
        keys = [(name, False), (name, True)][: 1 + later_too]
        found = [schemas[key].schema for key in keys if key in schemas]
        return found + [self.model.schema] * (name == self.predicted)

    def _time_reader(self, dates: bool) -> TimeReader:
        if self.is_of_links:
            return TimeReader(dates, self.model.is_dated)
        return TimeReader(dates, bool(self._paths and self._paths.reads_times))

    def label(self, name: str) -> str:
        """What the user calls a table."""
        edge_type = self.layouts[name].edge_type
        return edge_type[1] if edge_type else name

    def _no_time(self, name: str) -> ValueError:
        return ValueError(
            f'The sent rows of {self.label(name)} have no time, but the '
            f'others have one. Add their times.'
        )


def _without_unread(store: dict[str, Any], schemas: list[Schema]) -> dict:
    """An edge store may hold anything under the names that no fit read."""
    columns = {name for schema in schemas for name in schema.types}
    is_read = {
        'edge_attr': any(schema.x_width for schema in schemas),
        'edge_type': 'edge_type' in columns,
    }
    return {
        name: values
        for name, values in store.items()
        if name not in EDGE_FEATURES or is_read.get(name, bool(schemas))
    }


def _as_array(values: Any) -> Any:
    if isinstance(values, Tensor):
        if values.is_floating_point() and values.element_size() < 4:
            values = values.float()
        # The caller may change its tensor afterwards.
        return values.detach().cpu().numpy().copy()
    return np.array(values) if isinstance(values, list | pd.Series) else values


def _check_known_at(cells: Cells) -> None:
    if count := (
        ~is_missing(cells[LABEL]) & is_missing(cells['known_at'])
    ).sum():
        raise ValueError(
            f'{count} labels have no known_at, but the earlier labels have '
            f'one. Say when each became known.'
        )
