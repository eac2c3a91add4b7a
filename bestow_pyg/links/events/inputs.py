"""The parts of a graph that a fit chose, read from it or a later one."""

from dataclasses import dataclass, replace

import numpy as np
import pandas as pd

from bestow_pyg.data.columns.features import densify
from bestow_pyg.data.columns.kinds import ColumnType
from bestow_pyg.data.graphs.steps import Step
from bestow_pyg.data.graphs.typed import Store
from bestow_pyg.data.time.spans import spell_time
from bestow_pyg.data.time.strays import find_strays
from bestow_pyg.data.time.visibility.delays import Delays
from bestow_pyg.data.time.visibility.references import ends_of
from bestow_pyg.features.pairs.products import as_matrix
from bestow_pyg.links.events.log import Log
from bestow_pyg.links.events.sides import Side, as_numbers
from bestow_pyg.links.graph import LinkGraph
from bestow_pyg.stacking.runtime.progress import Reporter
from bestow_pyg.tables.notes import count
from bestow_pyg.utils.storable import storable

MAX_VALUES = 4


@dataclass(frozen=True, eq=False)
class EventGraph:
    """All that is read of a graph with dated links.

    Attributes:
        others: By name, other dated links from the sources to the targets.
        is_bipartite: If not, the sources and the targets are the same nodes.
        has_two_roles: Whether they are the same, yet no source is a target.
        has_loops: Whether a source may link to the target of its own position.
    """

    log: Log
    others: dict[str, Log]
    sources: Side
    targets: Side
    is_bipartite: bool
    has_two_roles: bool
    has_loops: bool


@storable('end_inputs')
@dataclass(frozen=True)
class EndInputs:
    """What is read of the sources, or of the targets.

    Attributes:
        columns: The types of their own.
        has_x: Whether ``x`` is read, and ``has_text`` the same for ``text``.
        x_columns: The columns of ``x`` that are not hidden, if any is.
        repeated: The types of the events' columns that describe this end.
        relations: The undated ones to other types, each with its direction.
        is_dated: Whether their time is when they began.
    """

    columns: dict[str, ColumnType]
    has_x: bool
    x_columns: tuple[int, ...] | None
    has_text: bool
    repeated: dict[str, ColumnType]
    relations: list[Step]
    is_dated: bool

    @property
    def has_own(self) -> bool:
        """Whether anything is known of a node that has no event."""
        return (
            bool(self.columns or self.relations) or self.has_x or self.has_text
        )

    def read(self, graph: LinkGraph, side: int, times: np.ndarray) -> Side:
        relation = graph.relation
        name = (relation.source, relation.target)[side]
        store = graph.typed.nodes[name]
        own, size = store.features, len(store)
        wanted = [
            *self.columns,
            *['x'] * self.has_x,
            *['text'] * self.has_text,
        ]
        held = [*own.table, *['x'] * (own.x is not None), *own.names()[-1:]]
        _check_present(wanted, held, name)
        first = _first_events(relation.ends[side], times, size)
        starts = np.append(times, np.inf)[first]
        if self.is_dated:
            starts = np.fmin(store.times, starts)
        elif self.has_own:
            starts = np.full(size, -np.inf)
        table = own.table[[*self.columns]].reset_index(drop=True)
        cells = relation.store.features.table
        _check_present([*self.repeated], [*cells], relation.name)
        for column in self.repeated:
            table[column] = cells[column].array.take(first, allow_fill=True)
        x = own.x if self.has_x else None
        if x is not None and self.x_columns is not None:
            x = x[:, [*self.x_columns]]
        features = replace(
            own,
            table=table,
            x=x,
            text=own.text if self.has_text else None,
        )
        keys = [step.relation for step in self.relations]
        _check_present(keys, [*graph.typed.relations], 'The data')
        related = {
            step.relation: as_matrix(
                ends_of(graph.typed, step),
                (size, len(graph.typed.nodes[step.far])),
            )
            for step in self.relations
        }
        return Side(starts, features, self.columns | self.repeated, related)


@storable('event_inputs')
@dataclass(frozen=True)
class Inputs:
    """What a fit decided to read, which holds for every later graph.

    Attributes:
        values: The events' numeric columns.
        others: The other dated relations between the two types.
        delays: For those whose times stand for whole days, or longer.
    """

    sources: EndInputs
    targets: EndInputs
    values: list[str]
    others: list[Step]
    delays: Delays
    has_loops: bool

    def read(self, graph: LinkGraph) -> EventGraph:
        relation, times = graph.relation, event_times(graph)
        shape = len(graph.sources), len(graph.targets)
        cells = event_cells(relation.store)
        _check_present(self.values, [*cells], relation.name)
        values = {name: as_numbers(cells[name]) for name in self.values}
        typed = self.delays.apply(graph.typed)
        keys = [step.relation for step in self.others]
        _check_present(keys, [*typed.relations], 'The data')
        others = {
            f'{typed.label(step.relation)} {place}': Log.of(
                ends_of(typed, step),
                times
                if step.relation == graph.key
                else typed.store(step.relation).times,
                {},
                shape,
            )
            for place, step in enumerate(self.others)
        }
        return EventGraph(
            Log.of(relation.ends, times, values, shape),
            others,
            self.sources.read(graph, 0, times),
            self.targets.read(graph, 1, times),
            graph.is_bipartite,
            graph.has_two_roles,
            self.has_loops,
        )


def event_times(
    graph: LinkGraph, reporter: Reporter | None = None
) -> np.ndarray:
    """NaN for an event whose time is empty, or far from all the others."""
    store, dates = graph.relation.store, graph.typed.dates
    times = np.where(np.isfinite(store.times), store.times, np.nan)
    empty = int(np.isnan(times).sum())
    if reporter and empty:
        reporter.note(f'Left out {count(empty, "event")} with no time.')
    if (
        'time' not in store.upfront
        and (odd := find_strays(times, dates)).any()
    ):
        if reporter:
            reporter.note(
                f'Left out {count(odd.sum(), "event")} dated far from all '
                f'the others, such as {spell_time(times[odd][0], dates)}. If '
                f'it is right, name the time in known_upfront.'
            )
        times[odd] = np.nan
    if np.isnan(times).all():
        raise ValueError(
            f'{graph.relation.name} has no event with a time and both its '
            f'ends. Expected one row for each event.'
        )
    return times


def _first_events(
    nodes: np.ndarray, times: np.ndarray, size: int
) -> np.ndarray:
    """Each node's earliest event, or -1."""
    earliest, first = np.full(size, np.inf), np.full(size, -1)
    np.fmin.at(earliest, nodes, times)
    events = np.flatnonzero(times == earliest[nodes])[::-1]
    first[nodes[events]] = events
    return first


def x_columns(store: Store) -> dict[str, pd.Series]:
    """Those of a narrow ``edge_attr``."""
    x = store.features.x
    if x is None or x.shape[1] > MAX_VALUES:
        return {}
    columns = densify(x).cpu().numpy().T
    return {f'x[{i}]': pd.Series(cells) for i, cells in enumerate(columns)}


def event_cells(store: Store) -> dict[str, pd.Series]:
    return dict(store.features.table.items()) | x_columns(store)


def _check_present(wanted: list[str], held: list[str], subject: str) -> None:
    if missing := [name for name in wanted if name not in held]:
        raise ValueError(
            f'{subject} lacks {missing}, which the fit read. Pass data with '
            f'the same tables and columns.'
        )
