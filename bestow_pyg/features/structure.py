"""Columns made from the graph and the features. They use no labels."""

from collections.abc import Iterator

import torch
from torch import Tensor

from bestow_pyg.data.columns.blocks import (
    GRAPH,
    Block,
    Kind,
    Origin,
    derived_block,
    storage_dtype,
)
from bestow_pyg.data.graphs.graph import (
    Graph,
    inverse_out_degree,
    neighbour_mean,
    neighbour_sum,
)
from bestow_pyg.data.problem import Problem
from bestow_pyg.features.panels import spread_columns
from bestow_pyg.features.paths.bags import bag_blocks
from bestow_pyg.features.paths.columns import path_blocks
from bestow_pyg.features.plan import FeaturePlan
from bestow_pyg.features.settings import FeatureSettings
from bestow_pyg.sparse import Adjacency, Operator, neighbour_extremes
from bestow_pyg.utils.ranges import sample_evenly
from bestow_pyg.utils.workspace import by_rows, row_chunks

PATH_COLUMNS = 'paths'


def graph_columns(problem: Problem, plan: FeaturePlan) -> list[Block]:
    """The first layer's graph features, beside each node's own."""
    graph, settings, blocks = problem.graph, plan.settings, []
    if paths := plan.paths:
        blocks += graph.memo(
            PATH_COLUMNS, lambda: path_blocks(graph, paths.columns)
        )
        blocks += graph.memo(
            'bags', lambda: bag_blocks(graph.encoded, paths.bags)
        )
    if not plan.uses_adjacency:
        dense = any(block.is_dense for block in problem.features + blocks)
        return blocks if dense else [*blocks, _constant(problem)]
    if plan.neighbourhood_columns:
        blocks += graph.memo(
            'neighbourhood',
            lambda: neighbourhood_columns(problem, settings),
        )
    if plan.structural_columns and not settings.has_hubs:
        blocks += graph.memo(
            'centrality', lambda: centrality_columns(graph, settings.damping)
        )
    return blocks


def _constant(problem: Problem) -> Block:
    """A column of zeros, for learners that would otherwise get none."""
    values = torch.zeros(len(problem.known), 1, device=problem.graph.device)
    return derived_block(values, frozenset(), (), 'constant')


def neighbourhood_columns(
    problem: Problem, settings: FeatureSettings
) -> list[Block]:
    """Summaries of the neighbours' features and degrees, in each direction."""
    blocks = []
    for direction, adjacency in problem.graph.directions.items():
        degree = adjacency.degree.log1p()[:, None]
        degrees = degree
        if not settings.has_hubs:
            around = neighbour_mean(adjacency).run(degree, 1)
            degrees = torch.cat([degree, around], dim=1)
        blocks.append(
            derived_block(degrees, GRAPH, (direction,), 'degree', 'number')
        )
        for place, block in enumerate(problem.features):
            if block.is_dense:
                blocks += _summaries(problem, direction, place, settings)
    return blocks


def centrality_columns(graph: Graph, damping: float) -> list[Block]:
    """Log PageRank, and statistics of the neighbours' degrees."""
    adjacency = next(iter(graph.directions.values()))
    passed_on = inverse_out_degree(adjacency)
    ones = passed_on.new_ones(graph.num_nodes, 1)
    rank = Operator(adjacency, damping, passed_on, 0.0, 1 - damping).run(
        ones, 20
    )
    degree = graph.adjacency.degree.log1p()[:, None]
    moments = torch.cat([degree, degree**2], dim=1)
    mean, square = neighbour_mean(graph.adjacency).run(moments, 1).split(1, 1)
    spread = (square - mean**2).clamp(min=0).sqrt()
    reach = neighbour_sum(graph.adjacency, graph.adjacency.degree[:, None])
    columns = [
        rank.log(),
        spread,
        *neighbour_extremes(graph.adjacency, degree),
        reach.log1p(),
        neighbour_sum(adjacency, passed_on[:, None]).log1p(),
        neighbour_mean(graph.adjacency).run(degree, 2),
    ]
    values = torch.cat(columns, dim=1)
    return [derived_block(values, GRAPH, (), 'centrality', 'number')]


def spectral_embedding(graph: Graph, seed: int, width: int = 16) -> Tensor:
    """Leading eigenvectors by subspace iteration, in rows of length 1."""
    degree = graph.adjacency.degree
    # Without the mean degree, small components would take every vector.
    scale = (degree + degree.mean() + 1e-30).rsqrt()
    step = Operator(graph.adjacency, scale, scale, 0.25, 0.0)
    generator = torch.Generator().manual_seed(seed)
    shape = graph.num_nodes, min(width + width // 2, graph.num_nodes)
    basis = torch.randn(shape, generator=generator, device='cpu')
    basis = basis.to(graph.device)
    # A wide basis costs more to orthogonalise than to propagate.
    stride = 8 if 64 < width <= graph.num_nodes // 8 else 4
    for _ in range(40 // stride):
        basis = torch.linalg.qr(step.run(basis, stride))[0].contiguous()
    rotation = torch.linalg.eigh(basis.T @ step.run(basis, 1))[1]
    leading = basis @ rotation[:, -width:]
    # A row that is only rounding noise must not be blown up to length 1.
    return torch.nn.functional.normalize(leading, eps=1e-3 / len(basis) ** 0.5)


def extend_embedding(graph: Graph, embedding: Tensor, old: Tensor) -> Tensor:
    """Keeps the rows of ``old`` nodes, and propagates them to the others."""
    if old.all():
        return embedding
    degree = graph.adjacency.degree
    pulled = torch.where(~old & (degree > 0), 1 / degree, 0)
    step = Operator(graph.adjacency, pulled, 1.0, 0.0, old.float())
    spread = torch.nn.functional.normalize(step.run(embedding, 10))
    return torch.where(old[:, None], embedding, spread)


def _averaged(
    block: Block, settings: FeatureSettings
) -> tuple[Tensor, tuple[Origin, ...]]:
    """The columns of a block that are averaged over the neighbours."""
    if block.kind == 'category':
        return commonest_levels(block, settings.max_level_shares)
    if block.is_svd:
        return block.values[:, : settings.leading_components], block.origins
    return block.values, block.origins


def _means(problem: Problem, place: int, settings: FeatureSettings) -> Tensor:
    x, _ = _averaged(problem.features[place], settings)
    counts = sum((~x[i].isnan()).sum(0) for i in row_chunks(*x.shape))
    return (x.nansum(0) / counts).nan_to_num()


def _summaries(
    problem: Problem, direction: str, place: int, settings: FeatureSettings
) -> Iterator[Block]:
    adjacency = problem.graph.directions[direction]
    block = problem.features[place]
    x, origins = _averaged(block, settings)
    if x.sum().isnan():
        gapped, means = x, problem.overall(_means, place, settings)
        x = by_rows(
            lambda i: gapped[i].where(~gapped[i].isnan(), means), *x.shape
        )
    near, far = _hop_means(adjacency, x)
    summaries = {'mean': near}
    if block.kind != 'category' and not settings.has_hubs:
        summaries['mean at two hops'] = far
    if block.kind == 'number' and block.width <= settings.narrow_width:
        low, high = neighbour_extremes(adjacency, x)
        summaries |= {'minimum': low, 'maximum': high}
        summaries['less the mean'] = by_rows(
            lambda i: block.values[i] - near[i], *near.shape
        )
    kind: Kind = 'number' if block.kind == 'number' else 'vector'
    for summary, values in summaries.items():
        yield Block(
            f'{direction}: {block.name} {summary}',
            kind,
            values,
            GRAPH,
            origins=tuple(x.through((direction,), summary) for x in origins),
        )


def _hop_means(adjacency: Adjacency, x: Tensor) -> list[Tensor]:
    dtype = storage_dtype(*x.shape)
    if dtype != torch.float32:
        spread, mean = torch.std_mean(sample_evenly(x, 10_000), dim=0)
        near_one = (spread > 1e-2) & (spread < 1e2) & (mean.abs() < 8 * spread)
        if not near_one.all() or max(x.max(), -x.min()) > 6e4:
            dtype = torch.float32
    return spread_columns(
        neighbour_mean(adjacency), x, (1, 2), 'features', dtype
    )


def commonest_levels(
    block: Block, width: int
) -> tuple[Tensor, tuple[Origin, ...]]:
    """About ``width`` one-hot columns, for each category's lowest codes.

    Codes are numbered from the commonest level down.
    """
    most = max(width // block.width, 2)
    pairs = [
        (column, code)
        for column, levels in enumerate(block.levels)
        for code in range(min(levels, most) if levels > 2 else 1)
    ]
    columns, codes = torch.tensor(pairs, device=block.values.device).T
    shape = len(block.values), len(pairs)
    values = by_rows(
        lambda i: (block.values[i][:, columns] == codes).float(), *shape
    )
    origins = [
        block.origin(j).through((), f'level {code}') for j, code in pairs
    ]
    return values, tuple(origins)
