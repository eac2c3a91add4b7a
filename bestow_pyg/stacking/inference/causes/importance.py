"""How much the score suffers when a column, or the links, are shuffled."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from functools import partial
from itertools import count

import numpy as np
import pandas as pd
import torch
from torch import Tensor

from bestow_pyg.data.graphs.graph import EdgeList, Graph
from bestow_pyg.data.graphs.steps import TableKey
from bestow_pyg.data.masks import nodes_of
from bestow_pyg.data.problem import Rows
from bestow_pyg.stacking.inference.causes.linked_shuffles import (
    LinkedShuffles,
    with_shuffled,
)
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
    scored = replace(scored, matched=matched)
    linked = (
        LinkedShuffles(matched) if matched.model.stack.plan.paths else None
    )
    shuffles = list_shuffles(matched, linked)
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

    if linked and any(map(linked.columns.title, names)):
        linked.columns.keep_summaries()
    whole, rows = merit(matched), []
    for name in names:
        graphs = (shuffles[name](generator) for _ in range(num_repeats))
        losses = [0.0 if x is matched else whole - merit(x) for x in graphs]
        rows.append((name, np.mean(losses), np.std(losses)))
    table = pd.DataFrame(rows, columns=['column', 'importance', 'std'])
    if describe:
        titles = linked.columns.title if linked else lambda _: None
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

    def predict(graph: MatchedGraph) -> Prediction:
        problem = graph.problem()
        # A score needs no intervals, whose inputs take a pass of their own.
        blend = replace(stack.richest_blend(problem), conformal=None)
        return stack.predict(problem, blend=blend, nodes=nodes, run_member=run)

    return predict


def list_shuffles(
    matched: MatchedGraph, linked: LinkedShuffles | None = None
) -> dict[str, Shuffle]:
    """The rows' own columns, then other tables' columns, counts and links."""
    typed, paths = matched.dataset.typed, matched.model.stack.plan.paths
    own = typed.predicted, False
    linked = linked or (LinkedShuffles(matched) if paths else None)
    shuffles: dict[str, Shuffle] = {
        name: partial(_column, matched, linked, own, name, count())
        for name in matched.dataset.features.names()
    }
    if paths is None or linked is None:
        return shuffles | {GRAPH_ROW: partial(_renumbered, matched)}
    for table in paths.schemas:
        store = typed.store(table[0])
        features = store.later if table[1] else store.features
        for name in features.names() if features and table != own else ():
            shuffles[f'{typed.label(table[0])}.{name}'] = partial(
                _column, matched, linked, table, name, count()
            )
    if typed.is_dated:
        names = [
            name for name, x in linked.columns.causes.items() if x.counted
        ]
        for name in *names, EARLIER_OUTCOMES:
            shuffles[name] = partial(_history, matched, linked, name)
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


def _history(
    matched: MatchedGraph,
    linked: LinkedShuffles,
    name: str,
    generator: torch.Generator,
) -> MatchedGraph:
    """Each row takes another's count or age, or the known labels move."""
    changed = linked.count(name, order := _row_order(matched, generator))
    if name != EARLIER_OUTCOMES:
        return changed
    rows, labels = matched.rows, matched.rows.labels.clone()
    labels[nodes_of(rows.known)] = rows.labels[order[rows.known.cpu()[order]]]
    return replace(changed, rows=replace(rows, labels=labels))


def _column(
    matched: MatchedGraph,
    linked: LinkedShuffles | None,
    table: TableKey,
    name: str,
    turns: Iterator[int],
    generator: torch.Generator,
) -> MatchedGraph:
    draw = partial(_order, matched, table[0], generator)
    if linked is None:
        return with_shuffled(matched, table, [name], draw())
    return linked.column(table, name, next(turns), draw)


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
