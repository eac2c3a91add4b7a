"""The part of a dated graph that a fit may read."""

from dataclasses import replace

import pandas as pd
import torch
from torch import Tensor

from bestow_pyg.data.columns.features import Features
from bestow_pyg.data.dataset import Dataset
from bestow_pyg.data.graphs.steps import Step
from bestow_pyg.data.graphs.typed import TypedGraph
from bestow_pyg.data.splits.window import Window
from bestow_pyg.data.time.calendar import recurring_parts, without_date_numbers
from bestow_pyg.data.time.implied_times import (
    find_dated_parents,
    with_parents_times,
)
from bestow_pyg.data.time.periods import last_known
from bestow_pyg.data.time.visibility.delays import Delays
from bestow_pyg.data.time.visibility.find_delays import find_delays
from bestow_pyg.data.time.visibility.hidden import find_hidden, without_hidden
from bestow_pyg.data.time.visibility.horizon import find_horizon
from bestow_pyg.data.time.visibility.label_sums import find_label_sums
from bestow_pyg.data.time.visibility.past_rows import Finding, PastRows
from bestow_pyg.data.time.visibility.wording import (
    describe_label_sums,
    describe_visibility,
)


def settle_past(whole: Dataset, labelled: Tensor) -> Window:
    """The past for a first fit, which also decides when each cell is known.

    Some times are delayed, and undated tables take their parents'. Cells that
    cannot be shown to be known are dropped, and so are useless columns.
    """
    given, options = whole.typed, whole.table_options
    is_zoned = options is not None and options.time_kind == 'zoned'
    cutoff = last_known(given, labelled)
    delays = find_delays(given, cutoff, is_zoned)
    typed = delays.apply(given)
    parents = find_dated_parents(typed, cutoff)
    typed = with_parents_times(typed, parents)
    _check_later_columns(typed)
    window = cut_to_past(whole.with_typed(typed), labelled)
    past = PastRows.of(window, labelled, parents)
    if horizon := find_horizon(past):
        delays = replace(delays, label=horizon)
        typed = Delays(label=horizon).apply(typed)
        window = cut_to_past(whole.with_typed(typed), labelled)
        past = PastRows.of(window, labelled, parents)
    graph, hidden = window.graph, find_hidden(past)
    parts = recurring_parts(graph.rows.times) if graph.dates else ()
    used, dropped = without_date_numbers(_without_empty_columns(graph), parts)
    notes = [describe_visibility(given, delays, parents, hidden)]
    if dropped:
        notes.append(
            f'Not used: {", ".join(dropped)}. They repeat the month or day of '
            f'a time that spans under two years.'
        )
    return replace(
        window,
        dataset=whole.with_typed(without_hidden(used, hidden)),
        notes=tuple(notes),
        dated_parents=parents,
        delays=delays,
    )


def settle_cells(
    graph: TypedGraph, parents: tuple[Step, ...] = ()
) -> tuple[TypedGraph, list[Finding]]:
    """The same rule for rows that have no labels, such as events.

    Returns the graph without what is hidden, and the reasons.
    """
    hidden = find_hidden(PastRows(graph, pd.DataFrame(), parents))
    return without_hidden(_without_empty_columns(graph), hidden), hidden


def cut_to_past(whole: Dataset, labelled: Tensor) -> Window:
    """The graph as it was when the last of these labels became known."""
    graph, kept = whole.typed.until(last_known(whole.typed, labelled))
    rows = torch.from_numpy(kept)
    return Window(whole, whole.with_typed(graph), graph, rows)


def without_label_sums(
    dataset: Dataset, train: Tensor
) -> tuple[Dataset, tuple[str, ...]]:
    """An undated graph without its totals of the labels, and a note."""
    if dataset.typed.is_plain and dataset.features.table.empty:
        return dataset, ()
    past = PastRows.of(Window.of_all(dataset), train)
    if not (found := [*dict.fromkeys(find_label_sums(past))]):
        return dataset, ()
    note = describe_label_sums(past.graph, found)
    return dataset.with_typed(without_hidden(past.graph, found)), (note,)


def _check_later_columns(graph: TypedGraph) -> None:
    for key, store in graph.stores().items():
        if store.later and store.time is None:
            raise ValueError(
                f'{graph.label(key)} has the known_later columns '
                f'{list(store.later.table)}, but no time for them to be later '
                f'than. Give it a time, or drop them.'
            )


def _without_empty_columns(graph: TypedGraph) -> TypedGraph:
    """Drops empty columns, as the type of their later cells is unknown."""

    def filled(features: Features) -> Features:
        return replace(
            features, table=features.table.dropna(axis=1, how='all')
        )

    for key, store in graph.stores().items():
        later = store.later and filled(store.later)
        store = replace(store, features=filled(store.features), later=later)
        graph = graph.with_store(key, store)
    return graph
