"""How much the score suffers when a column, or the links, are shuffled."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial

import numpy as np
import pandas as pd
import torch
from torch import Tensor

from bestow_pyg.data.graphs.graph import EdgeList, Graph
from bestow_pyg.data.graphs.steps import TableKey
from bestow_pyg.data.masks import nodes_of
from bestow_pyg.data.problem import Rows
from bestow_pyg.stacking.inference.causes.linked_columns import LinkedColumns
from bestow_pyg.stacking.inference.causes.names import EARLIER_OUTCOMES
from bestow_pyg.stacking.inference.matched_graph import MatchedGraph
from bestow_pyg.stacking.inference.scoring import ScoredNodes
from bestow_pyg.stacking.inference.stack import Prediction
from bestow_pyg.stacking.plan import Member
from bestow_pyg.stacking.selection.metrics import Metric

GRAPH_ROW = '(graph)'

Shuffle = Callable[[torch.Generator], MatchedGraph]


def permutation_importance(
    scored: ScoredNodes,
    metric: Metric,
    columns: Sequence[str] | None,
    num_repeats: int,
    seed: int,
    describe: bool = False,
    rerun_others: bool = True,
) -> pd.DataFrame:
    """Reruns the whole stack, so a column counts through neighbours too."""
    matched = replace(scored.matched, graph=scored.matched.graph.for_reruns())
    scored, shuffles = replace(scored, matched=matched), list_shuffles(matched)
    names = list(shuffles)
    if unknown := [name for name in columns or () if name not in names]:
        raise ValueError(f'Expected columns among {names}, but got {unknown}.')
    if columns is not None:
        graph_row = [GRAPH_ROW] * (GRAPH_ROW in shuffles)
        names = list(dict.fromkeys([*columns, *graph_row]))
    generator = torch.Generator('cpu').manual_seed(seed)

    predict = scored.predict if rerun_others else _keeping_others(scored)

    def merit(graph: MatchedGraph) -> float:
        return metric.sign * scored.score(metric, predict(graph))

    whole, rows = merit(matched), []
    for name in names:
        losses = [
            whole - merit(shuffles[name](generator))
            for _ in range(num_repeats)
        ]
        rows.append((name, np.mean(losses), np.std(losses)))
    table = pd.DataFrame(rows, columns=['column', 'importance', 'std'])
    if describe:
        titles = _linked(matched).title
        table['description'] = table['column'].map(titles)
    return table.sort_values('importance', ascending=False, ignore_index=True)


def _keeping_others(
    scored: ScoredNodes,
) -> Callable[[MatchedGraph], Prediction]:
    """Predicts the scored rows. The others keep the first call's answers."""
    stack = scored.matched.model.stack
    nodes = scored.nodes.to(scored.matched.graph.device)
    first: dict[int, Tensor | None] = {}

    def run(member: Member, rows: Rows) -> Tensor | None:
        if len(rows) < rows.whole.graph.num_nodes:
            return stack.run(member, rows)
        if member.number not in first:
            first[member.number] = stack.run(member, rows)
        if (copies := first[member.number]) is None:
            return None
        own = stack.run(member, rows.at(nodes))
        assert own is not None
        return copies.index_copy(0, nodes, own.to(copies.dtype))

    return lambda graph: stack.predict(
        graph.problem(), nodes=nodes, run_member=run
    )


def list_shuffles(matched: MatchedGraph) -> dict[str, Shuffle]:
    """The rows' own columns, then other tables' columns, counts and links."""
    typed, paths = matched.dataset.typed, matched.model.stack.plan.paths
    linked = _linked(matched)
    shuffles: dict[str, Shuffle] = {
        name: partial(_column, matched, linked, (typed.predicted, False), name)
        for name in matched.dataset.features.names()
    }
    if paths is None:
        return shuffles | {GRAPH_ROW: partial(_renumbered, matched)}
    for table in paths.schemas:
        store = typed.store(table[0])
        features = store.later if table[1] else store.features
        if features and table != (typed.predicted, False):
            for name in features.names():
                title = f'{typed.label(table[0])}.{name}'
                shuffles[title] = partial(
                    _column, matched, linked, table, name
                )
    if typed.is_dated:
        shuffles |= _history_shuffles(matched, linked)
    options = matched.dataset.table_options
    if options is not None and options.makes_labels:
        # The reader made these rows and their links, and the counts above say
        # what each table of events adds.
        return shuffles
    keys = paths.relations()
    names = [typed.label(key) for key in keys]
    for key, name in zip(keys, names, strict=True) if len(keys) > 1 else ():
        title = f'({name if names.count(name) == 1 else key})'
        shuffles[title] = partial(_relinked, matched, [key])
    whole = partial(_relinked, matched, keys)
    return shuffles | {GRAPH_ROW: whole}


def _linked(matched: MatchedGraph) -> LinkedColumns:
    return LinkedColumns(matched.graph, matched.model.stack.plan.paths)


def _history_shuffles(
    matched: MatchedGraph, linked: LinkedColumns
) -> dict[str, Shuffle]:
    names = [name for name, x in linked.causes.items() if x.counted]
    return {
        name: partial(_history, matched, linked, name)
        for name in (*names, EARLIER_OUTCOMES)
    }


def _history(
    matched: MatchedGraph,
    linked: LinkedColumns,
    name: str,
    generator: torch.Generator,
) -> MatchedGraph:
    """Each row takes another's count or age, or the known labels move."""
    changed = matched.with_dataset(matched.dataset)
    order = _row_order(matched, generator)
    linked.shuffle_in(changed.graph, name, order)
    if name != EARLIER_OUTCOMES:
        return changed
    rows, labels = matched.rows, matched.rows.labels.clone()
    labels[nodes_of(rows.known)] = rows.labels[order[rows.known.cpu()[order]]]
    return replace(changed, rows=replace(rows, labels=labels))


def _column(
    matched: MatchedGraph,
    linked: LinkedColumns,
    table: TableKey,
    name: str,
    generator: torch.Generator,
) -> MatchedGraph:
    typed, (key, later) = matched.dataset.typed, table
    store, order = typed.store(key), _order(matched, key, generator)
    if later and store.later:
        store = replace(store, later=store.later.shuffled(name, order))
    else:
        store = replace(store, features=store.features.shuffled(name, order))
    changed = matched.with_dataset(
        matched.dataset.with_typed(typed.with_store(key, store))
    )
    if matched.model.stack.plan.paths:
        linked.reuse_in(changed.graph, table)
    return changed


def _relinked(
    matched: MatchedGraph, keys: list[str], generator: torch.Generator
) -> MatchedGraph:
    """Each node takes over the links of another of its type."""
    typed, dataset = matched.dataset.typed, matched.dataset
    relations = dict(typed.relations)
    for key in keys:
        relation = relations[key]
        order = _order(matched, relation.source, generator).numpy()
        sources, targets = relation.ends
        if relation.source == relation.target:
            targets = order[targets]
        else:
            targets = _order(matched, relation.target, generator).numpy()[
                targets
            ]
        relations[key] = replace(
            relation, ends=np.stack([order[sources], targets])
        )
    if not typed.is_hetero and not typed.is_dated:
        (relation,) = relations.values()
        edges = EdgeList(torch.from_numpy(relation.ends), dataset.edges.weight)
        dataset = replace(dataset, edges=edges)
    changed = matched.with_dataset(
        dataset.with_typed(replace(typed, relations=relations))
    )
    if matched.rows.embedding is None or len(keys) < len(relations):
        return changed
    return _with_embedding_in(changed, _row_order(matched, generator))


def _renumbered(
    matched: MatchedGraph, generator: torch.Generator
) -> MatchedGraph:
    """The same edges, with the nodes at their ends permuted."""
    graph = matched.graph
    order = _row_order(matched, generator)
    sources, targets, weight = next(iter(graph.directions.values())).edges()
    place = order.argsort().to(graph.device)
    edges = EdgeList(torch.stack([place[sources], place[targets]]), weight)
    directed = len(graph.directions) > 1
    graph = Graph.of(edges, graph.num_nodes, directed, graph.device)
    changed = replace(matched, graph=graph, is_fitted_graph=False)
    return _with_embedding_in(changed, order)


def _with_embedding_in(matched: MatchedGraph, order: Tensor) -> MatchedGraph:
    if (embedding := matched.rows.embedding) is None:
        return matched
    rows = replace(matched.rows, embedding=embedding[order])
    return replace(matched, rows=rows)


def _order(
    matched: MatchedGraph, key: str, generator: torch.Generator
) -> Tensor:
    typed = matched.dataset.typed
    if key == typed.predicted:
        return _row_order(matched, generator)
    return torch.randperm(
        len(typed.store(key)), generator=generator, device='cpu'
    )


def _row_order(matched: MatchedGraph, generator: torch.Generator) -> Tensor:
    """A permutation of the rows. Hidden link nodes keep their places."""
    order = torch.arange(matched.graph.num_nodes, device='cpu')
    hidden = matched.dataset.hidden
    size = len(order) if hidden is None else int((~hidden).sum())
    order[:size] = torch.randperm(size, generator=generator, device='cpu')
    return order
