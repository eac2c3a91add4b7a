"""Which parts of a graph recommendations read, by the rule about time."""

from dataclasses import replace

import numpy as np
import pandas as pd

from bestow_pyg.data.columns.features import Features
from bestow_pyg.data.columns.kinds import ColumnType
from bestow_pyg.data.graphs.steps import Step
from bestow_pyg.data.graphs.typed import Relation, Store, TypedGraph
from bestow_pyg.data.time.past import settle_cells
from bestow_pyg.data.time.spans import DAY
from bestow_pyg.data.time.visibility.delays import Delays
from bestow_pyg.data.time.visibility.find_delays import find_delays
from bestow_pyg.data.time.visibility.hidden import without_hidden
from bestow_pyg.data.time.visibility.references import ends_of, steps_from
from bestow_pyg.links.events.inputs import (
    MAX_VALUES,
    EndInputs,
    Inputs,
    event_cells,
    event_times,
    x_columns,
)
from bestow_pyg.links.events.late_cells import find_late_cells
from bestow_pyg.links.graph import LinkGraph
from bestow_pyg.stacking.runtime.progress import Reporter
from bestow_pyg.utils.ranges import sample_evenly

_EVENTS = '(events)'
_SAMPLE_SIZE = 300_000
_MAX_OTHERS = 4
# The share of events that may be errors: earlier than their end, or with
# another cell than their end's first event has.
_MAX_ERRORS = 0.05


def choose_inputs(graph: LinkGraph, reporter: Reporter) -> Inputs:
    """It names what it leaves out."""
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
            hidden.append(
                f'the columns of {name} (its time is later than its events; '
                f'if they never change, give it time=False)'
            )
            sample = sample.with_store(name, bare)
    known, findings = settle_cells(sample)
    links = [_link_to(sample, side) for side in (0, 1)]
    found = {(x.key, x.column): x for x in find_late_cells(known, links)}
    late = [
        x for x in found.values() if x[:2] not in {y[:2] for y in findings}
    ]
    known, findings = without_hidden(known, late), findings + late
    hidden += [
        f'{".".join(filter(None, [_label(graph, key), column]))} ({why})'
        for key, column, why in findings
    ]
    kinds = known.rows.features.column_types()
    ends = []
    for side in 0, 1:
        ends.append(_end_inputs(known, types, side, kinds))
        kinds = {x: kinds[x] for x in kinds if x not in ends[-1].repeated}
    values = [name for name, kind in kinds.items() if kind == 'number']
    is_zoned = graph.typed.time_kind == 'zoned'
    periods = find_delays(sample, np.inf, is_zoned).periods
    keys = {step.relation for step in others}
    inputs = Inputs(
        ends[0],
        ends[1],
        [*values, *x_columns(known.rows)][:MAX_VALUES],
        others,
        Delays({key: periods[key] for key in periods if key in keys}),
        graph.is_bipartite or bool(np.any(np.equal(*relation.ends))),
    )
    if hidden:
        reporter.note(
            f'Hidden, as not shown to be known in time: '
            f'{"; ".join(hidden)}. To use a column, name it in '
            f'known_upfront.'
        )
    if unused := _unused(inputs, graph, known, undated):
        reporter.note(f'Not used: {", ".join(unused)}.')
    return inputs


def _end_inputs(
    known: TypedGraph,
    types: tuple[str, str],
    side: int,
    kinds: dict[str, ColumnType],
) -> EndInputs:
    """``kinds`` are the types of the events' columns that are still free."""
    store = known.nodes[types[side]]
    own = store.features if _is_known(store) else Features.empty(len(store))
    inputs = EndInputs(
        own.column_types(),
        own.x is not None,
        own.x_columns,
        own.text is not None,
        {},
        _tag_steps(known, types[side], types),
        store.time is not None,
    )
    # An event's cell shows that its node has an event, so it may describe only
    # nodes that do not exist before their first.
    if inputs.has_own or inputs.is_dated or types[0] == types[1]:
        return inputs
    return replace(inputs, repeated=_repeated(known, side, kinds))


def _unused(
    inputs: Inputs, graph: LinkGraph, known: TypedGraph, undated: set[str]
) -> list[str]:
    typed, relation = graph.typed, graph.relation
    ends = inputs.sources, inputs.targets
    types = {relation.source, relation.target}
    steps = [*inputs.others, *(x for end in ends for x in end.relations)]
    used = {graph.key, *(step.relation for step in steps)}
    read = {*inputs.values, *(x for end in ends for x in end.repeated)}
    rows = known.rows
    names = [
        *event_cells(rows),
        *(rows.later.table if rows.later else ()),
    ]
    unused = [f'{relation.name}.{x}' for x in names if x not in read]
    if rows.features.x is not None and not x_columns(rows):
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


def _link_to(sample: TypedGraph, side: int) -> Relation:
    """From the events to their sources (0) or their targets (1)."""
    return next(
        x
        for x in sample.relations.values()
        if (x.source, x.name) == (_EVENTS, str(side))
    )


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
    link = _link_to(known, side)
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


def _label(graph: LinkGraph, key: str) -> str:
    return graph.relation.name if key == _EVENTS else graph.typed.label(key)
