"""Which parts of a graph recommendations read, and reading those parts."""

from dataclasses import dataclass, replace

import numpy as np
import pandas as pd

from bestow_pyg.data.columns.features import Features, densify
from bestow_pyg.data.columns.kinds import ColumnType
from bestow_pyg.data.graphs.steps import Step
from bestow_pyg.data.graphs.typed import Relation, Store, TypedGraph
from bestow_pyg.data.time.past import settle_cells
from bestow_pyg.data.time.spans import DAY, spell_time
from bestow_pyg.data.time.strays import find_strays
from bestow_pyg.data.time.visibility.delays import Delays
from bestow_pyg.data.time.visibility.find_delays import find_delays
from bestow_pyg.data.time.visibility.references import ends_of, steps_from
from bestow_pyg.features.pairs.products import as_matrix
from bestow_pyg.links.graph import LinkGraph
from bestow_pyg.links.recommending.catalogue import Events
from bestow_pyg.links.recommending.ends import End, as_numbers
from bestow_pyg.links.recommending.logs import Log
from bestow_pyg.stacking.runtime.progress import Reporter
from bestow_pyg.tables.notes import count
from bestow_pyg.utils.ranges import sample_evenly
from bestow_pyg.utils.storable import storable

_EVENTS = '(events)'
_SAMPLE_SIZE = 300_000
_MAX_VALUES, _MAX_OTHERS = 4, 4
# The share of events that may be errors: earlier than their end, or with
# another cell than their end's first event has.
_MAX_ERRORS = 0.05


@storable('end_inputs')
@dataclass(frozen=True)
class EndInputs:
    """What is read of the sources, or of the targets.

    Attributes:
        columns: The types of their own.
        has_x: Whether ``x`` is read, and ``has_text`` the same for ``text``.
        repeated: The types of the events' columns that describe this end.
        relations: The undated ones to other types, each with its direction.
        is_dated: Whether their time is when they began.
    """

    columns: dict[str, ColumnType]
    has_x: bool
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

    def read(self, graph: LinkGraph, side: int, times: np.ndarray) -> End:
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
        features = replace(
            own,
            table=table,
            x=own.x if self.has_x else None,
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
        return End(starts, features, self.columns | self.repeated, related)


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

    @classmethod
    def choose(cls, graph: LinkGraph, reporter: Reporter) -> 'Inputs':
        """By the rule about time. It names what it leaves out."""
        relation, times = graph.relation, event_times(graph, reporter)
        types = relation.source, relation.target
        others = _other_events(graph)[:_MAX_OTHERS]
        sample, hidden = _with_event_rows(graph, times, others), []
        undated = set()
        for name in dict.fromkeys(types):
            if _comes_after_events(sample, name):
                # Such a time is the last change, which shows what came later.
                undated.add(name)
                bare = Store(Features.empty(len(sample.nodes[name])))
                hidden.append(f'the columns of {name} (later than its events)')
                sample = sample.with_store(name, bare)
        known, findings = settle_cells(sample)
        hidden += [
            f'{".".join(filter(None, [_label(graph, key), column]))} ({why})'
            for key, column, why in findings
        ]
        kinds = known.rows.features.column_types()
        ends = []
        for side, name in enumerate(types):
            store = known.nodes[name]
            own = EndInputs(
                store.features.column_types() if _is_known(store) else {},
                store.features.x is not None and _is_known(store),
                store.features.text is not None and _is_known(store),
                {},
                _tag_steps(known, name, types),
                store.time is not None,
            )
            # Such a cell shows that its node has an event, so none may exist
            # before its first.
            if not (own.has_own or own.is_dated) and graph.is_bipartite:
                own = replace(own, repeated=_repeated(known, side, kinds))
                kinds = {x: kinds[x] for x in kinds if x not in own.repeated}
            ends.append(own)
        values = [name for name, kind in kinds.items() if kind == 'number']
        is_zoned = graph.typed.time_kind == 'zoned'
        periods = find_delays(sample, np.inf, is_zoned).periods
        inputs = cls(
            ends[0],
            ends[1],
            [*values, *_x_columns(known.rows)][:_MAX_VALUES],
            others,
            Delays(
                {
                    x.relation: periods[x.relation]
                    for x in others
                    if x.relation in periods
                }
            ),
            graph.is_bipartite or bool(np.any(np.equal(*relation.ends))),
        )
        if hidden:
            reporter.note(
                f'Hidden, as not shown to be known in time: '
                f'{"; ".join(hidden)}. To use a column, name it in '
                f'known_upfront.'
            )
        if unused := inputs._unused(graph, known, undated):
            reporter.note(f'Not used: {", ".join(unused)}.')
        return inputs

    def read(self, graph: LinkGraph) -> Events:
        relation, times = graph.relation, event_times(graph)
        shape = len(graph.sources), len(graph.targets)
        cells = _event_cells(relation.store)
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
        return Events(
            Log.of(relation.ends, times, values, shape),
            others,
            self.sources.read(graph, 0, times),
            self.targets.read(graph, 1, times),
            graph.is_bipartite,
            self.has_loops,
        )

    def _unused(
        self, graph: LinkGraph, known: TypedGraph, undated: set[str]
    ) -> list[str]:
        typed, relation = graph.typed, graph.relation
        ends, types = (
            (self.sources, self.targets),
            {relation.source, relation.target},
        )
        steps = [*self.others, *(x for end in ends for x in end.relations)]
        used = {graph.key, *(step.relation for step in steps)}
        read = {*self.values, *(x for end in ends for x in end.repeated)}
        rows = known.rows
        names = [
            *_event_cells(rows),
            *(rows.later.table if rows.later else ()),
        ]
        unused = [f'{relation.name}.{x}' for x in names if x not in read]
        if rows.features.x is not None and not _x_columns(rows):
            unused.append(f'the features of {relation.name}')
        for key in [
            *used - {graph.key},
            *{step.far for step in steps} - types,
        ]:
            if typed.store(key).features.names():
                unused.append(f'the columns of {typed.label(key)}')
        for name in types - undated:
            store = typed.nodes[name]
            late = store.later.table if store.later else ()
            unused += [f'{name}.{x}' for x in late]
            if not _is_known(store):
                unused.append(f'the columns of {name}')
        reached = types | {step.far for step in steps}
        unused += [name for name in typed.nodes if name not in reached]
        unused += [
            each.name
            for key, each in typed.relations.items()
            if key not in used
            and {each.source, each.target} <= reached
            and not each.name.startswith('rev_')
        ]
        return sorted(unused)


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


def _other_events(graph: LinkGraph) -> list[Step]:
    """Dated steps from the sources to the targets, but for a mirror image."""
    own, typed = graph.relation, graph.typed
    steps = []
    for step in steps_from(typed, own.source):
        store = typed.store(step.relation)
        is_mirror = (
            graph.is_bipartite
            and len(store) == len(own.store)
            and np.array_equal(np.sort(store.times), np.sort(own.store.times))
        )
        is_own = step.relation == graph.key and step.direction == 'along'
        if step.far == own.target and store.time is not None:
            steps += [step] * (not is_own and not is_mirror)
    return steps


def _with_event_rows(
    graph: LinkGraph, times: np.ndarray, others: list[Step]
) -> TypedGraph:
    """A sample of the events as the rows to predict, linked to both ends."""
    typed, own = graph.typed, graph.relation
    rows = sample_evenly(np.flatnonzero(np.isfinite(times)), _SAMPLE_SIZE)
    rows = rows[np.argsort(times[rows], kind='stable')]
    relations = {
        key: each
        for key, each in typed.relations.items()
        if key != graph.key
        # An undated link between the two types may be a copy of the events.
        and (
            {each.source, each.target} != {own.source, own.target}
            or key in (step.relation for step in others)
        )
    }
    for side, name in enumerate([own.source, own.target]):
        ends = np.stack([np.arange(len(rows)), own.ends[side, rows]])
        link = Relation(
            _EVENTS, str(side), name, ends, Store(Features.empty(len(rows)))
        )
        relations[link.key] = link
    store = own.store.take(rows)
    if not _is_known(store):
        store = replace(store, features=Features.empty(len(rows)))
    nodes = typed.nodes | {_EVENTS: store}
    return replace(typed, nodes=nodes, relations=relations, predicted=_EVENTS)


def _is_known(store: Store) -> bool:
    """A ``known_at`` that names no columns holds for them all."""
    return store.given_known_at is None or bool(store.later)


def _comes_after_events(sample: TypedGraph, name: str) -> bool:
    store = sample.nodes[name]
    if store.time is None or 'time' in store.upfront:
        return False
    # An event may be dated by the day.
    latest = sample.rows.times + DAY * sample.dates
    return any(
        (store.times[x.ends[1]] > latest).mean() > _MAX_ERRORS
        for x in sample.relations.values()
        if (x.source, x.target) == (_EVENTS, name)
    )


def _tag_steps(
    known: TypedGraph, name: str, types: tuple[str, str]
) -> list[Step]:
    """The undated links to undated nodes that several nodes share."""
    steps: dict[tuple[str, int], Step] = {}
    for step in steps_from(known, name):
        stores = known.store(step.relation), known.nodes[step.far]
        is_undated = all(store.time is None for store in stores)
        is_shared = np.bincount(ends_of(known, step)[1]).max() > 1
        if is_undated and is_shared and step.far not in types:
            # A reverse relation has as many links, and adds nothing.
            steps.setdefault((step.far, len(stores[0])), step)
    return [*steps.values()]


def _repeated(
    known: TypedGraph, side: int, kinds: dict[str, ColumnType]
) -> dict[str, ColumnType]:
    """The events' columns that have one value for each node of an end."""
    link = next(
        x
        for x in known.relations.values()
        if (x.source, x.name) == (_EVENTS, str(side))
    )
    _, first, nodes = np.unique(link.ends[1], True, True)
    repeated: dict[str, ColumnType] = {}
    num_later = len(nodes) - len(first)
    for name, kind in kinds.items():
        codes = pd.factorize(known.rows.features.table[name])[0]
        # A cell that is nearly always the same says nothing of its node.
        by_chance = 1 - ((np.bincount(codes + 1) / len(codes)) ** 2).sum()
        changes = (codes != codes[first][nodes]).sum()
        if kind != 'date' and changes < _MAX_ERRORS * by_chance * num_later:
            repeated[name] = kind
    return repeated


def _first_events(
    nodes: np.ndarray, times: np.ndarray, size: int
) -> np.ndarray:
    """Each node's earliest event, or -1."""
    earliest, first = np.full(size, np.inf), np.full(size, -1)
    np.fmin.at(earliest, nodes, times)
    events = np.flatnonzero(times == earliest[nodes])[::-1]
    first[nodes[events]] = events
    return first


def _x_columns(store: Store) -> dict[str, pd.Series]:
    """Those of a narrow ``edge_attr``."""
    x = store.features.x
    if x is None or x.shape[1] > _MAX_VALUES:
        return {}
    columns = densify(x).cpu().numpy().T
    return {f'x[{i}]': pd.Series(cells) for i, cells in enumerate(columns)}


def _event_cells(store: Store) -> dict[str, pd.Series]:
    return dict(store.features.table.items()) | _x_columns(store)


def _label(graph: LinkGraph, key: str) -> str:
    return graph.relation.name if key == _EVENTS else graph.typed.label(key)


def _check_present(wanted: list[str], held: list[str], subject: str) -> None:
    if missing := [name for name in wanted if name not in held]:
        raise ValueError(
            f'{subject} lacks {missing}, which the fit read. Pass data with '
            f'the same tables and columns.'
        )
