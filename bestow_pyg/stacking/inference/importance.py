"""How much the score suffers when one column, or the graph, is shuffled."""

from collections.abc import Sequence

import numpy as np
import pandas as pd
import torch
from torch import Tensor

from bestow_pyg.data.graph import EdgeList, Graph
from bestow_pyg.stacking.inference.matched_graph import MatchedGraph
from bestow_pyg.stacking.inference.stack import Prediction
from bestow_pyg.stacking.selection.metrics import Metric

GRAPH_ROW = '(graph)'


def permutation_importance(
    matched: MatchedGraph,
    nodes: Tensor,
    y: np.ndarray,
    metric: Metric,
    columns: Sequence[str] | None,
    num_repeats: int,
    seed: int,
) -> pd.DataFrame:
    """Reruns the whole stack, so a column counts through neighbours too."""
    names = [*matched.dataset.features.names(), GRAPH_ROW]
    if unknown := [name for name in columns or () if name not in names]:
        raise ValueError(f'Expected columns among {names}, but got {unknown}.')
    if columns is not None:
        names = list(dict.fromkeys([*columns, GRAPH_ROW]))
    generator = torch.Generator('cpu').manual_seed(seed)
    graph, embedding = matched.graph, matched.embedding()

    def merit(prediction: Prediction) -> float:
        values = prediction.values[nodes].numpy()
        return metric.sign * metric(y, values, prediction.blend.class_weights)

    def shuffled(name: str) -> Prediction:
        order = _shuffle(matched, generator)
        if name == GRAPH_ROW:
            moved = None if embedding is None else embedding[order]
            return matched.rerun(
                matched.blocks, _renumbered(graph, order), moved
            )
        features = matched.dataset.features.shuffled(name, order)
        blocks = matched.model.schema.encode(features, graph.device)
        return matched.rerun(blocks, graph.afresh(), embedding)

    whole, rows = merit(matched.predict()), []
    for name in names:
        losses = [whole - merit(shuffled(name)) for _ in range(num_repeats)]
        rows.append((name, np.mean(losses), np.std(losses)))
    table = pd.DataFrame(rows, columns=['column', 'importance', 'std'])
    return table.sort_values('importance', ascending=False, ignore_index=True)


def _shuffle(matched: MatchedGraph, generator: torch.Generator) -> Tensor:
    """Hidden link nodes have no features to trade, so they stay put."""
    order = torch.arange(matched.graph.num_nodes, device='cpu')
    hidden = matched.dataset.hidden
    size = len(order) if hidden is None else int((~hidden).sum())
    order[:size] = torch.randperm(size, generator=generator, device='cpu')
    return order


def _renumbered(graph: Graph, order: Tensor) -> Graph:
    """The graph in which node i sits where node ``order[i]`` sat."""
    sources, targets, weight = next(iter(graph.directions.values())).edges()
    place = order.argsort().to(graph.device)
    edge_index = torch.stack([place[sources], place[targets]])
    edges = EdgeList(edge_index, weight)
    directed = len(graph.directions) > 1
    return Graph.of(edges, graph.num_nodes, directed, graph.device)
