"""How much the score suffers when one column, or the graph, is shuffled."""

from collections.abc import Sequence

import numpy as np
import pandas as pd
import torch
from torch import Tensor
from torch_geometric.data import Data

from bestow_pyg.data.graph import Graph
from bestow_pyg.stacking.fitted import Visit
from bestow_pyg.stacking.metrics import Metric
from bestow_pyg.stacking.stack import Answer

GRAPH_ROW = '(graph)'


def permutation_importance(
    visit: Visit,
    nodes: Tensor,
    y: np.ndarray,
    metric: Metric,
    columns: Sequence[str] | None,
    num_repeats: int,
    seed: int,
) -> pd.DataFrame:
    """Reruns the whole stack, so a column counts through neighbours too."""
    names = [*visit.features.names(), GRAPH_ROW]
    if unknown := [name for name in columns or () if name not in names]:
        raise ValueError(f'Expected columns among {names}, but got {unknown}.')
    if columns is not None:
        names = list(dict.fromkeys([*columns, GRAPH_ROW]))
    generator = torch.Generator('cpu').manual_seed(seed)
    graph, positions = visit.graph, visit.positions()

    def merit(answer: Answer) -> float:
        prediction = answer.prediction[nodes].numpy()
        return metric.sign * metric(y, prediction, answer.blend.tilt)

    def shuffled(name: str) -> Answer:
        order = _shuffle(visit, generator)
        if name == GRAPH_ROW:
            moved = None if positions is None else positions[order]
            return visit.rerun(visit.blocks, _renumbered(graph, order), moved)
        features = visit.features.shuffled(name, order)
        blocks = visit.fitted.schema.encode(features, graph.device)
        return visit.rerun(blocks, graph.afresh(), positions)

    whole, rows = merit(visit.answer()), []
    for name in names:
        losses = [whole - merit(shuffled(name)) for _ in range(num_repeats)]
        rows.append((name, np.mean(losses), np.std(losses)))
    table = pd.DataFrame(rows, columns=['column', 'importance', 'std'])
    return table.sort_values('importance', ascending=False, ignore_index=True)


def _shuffle(visit: Visit, generator: torch.Generator) -> Tensor:
    """Hidden link nodes have no features to trade, so they stay put."""
    order = torch.arange(visit.graph.num_nodes, device='cpu')
    order[: visit.num_real] = torch.randperm(
        visit.num_real, generator=generator, device='cpu'
    )
    return order


def _renumbered(graph: Graph, order: Tensor) -> Graph:
    """The graph in which node i sits where node ``order[i]`` sat."""
    sources, targets, weight = next(iter(graph.directions.values())).edges()
    place = order.argsort().to(graph.device)
    edge_index = torch.stack([place[sources], place[targets]])
    data = Data(edge_index=edge_index, edge_weight=weight)
    directed = len(graph.directions) > 1
    return Graph.of(data, graph.num_nodes, directed, graph.device)
