"""Columns made from the graph and the features. No label enters them."""

from collections.abc import Iterator

import torch
from torch import Tensor

from bestow_pyg.data.blocks import GRAPH, Block, Kind, storage_dtype
from bestow_pyg.data.graph import Graph, neighbour_mean, neighbour_sum
from bestow_pyg.sparse import Adjacency, Operator, neighbour_extremes

NUM_POSITIONS = 16
_NARROW = 32
_LEADING_COMPONENTS = 64
_MAX_LEVEL_SHARES = 64
_CHUNK_COLUMNS = 32


def neighbourhood_columns(graph: Graph, features: list[Block]) -> list[Block]:
    """Summaries of the neighbours' features and degrees, in each direction."""
    blocks = []
    for direction, adjacency in graph.directions.items():
        degree = adjacency.degree.log1p()[:, None]
        around = neighbour_mean(adjacency).run(degree, 1)
        degrees = torch.cat([degree, around], dim=1)
        blocks.append(Block(f'{direction}: degree', 'number', degrees, GRAPH))
        for block in features:
            kind: Kind = 'number' if block.kind == 'number' else 'vector'
            blocks += [
                Block(f'{direction}: {block.name} {name}', kind, values, GRAPH)
                for name, values in _summaries(adjacency, block)
            ]
    return blocks


def centrality_columns(graph: Graph) -> list[Block]:
    """Log PageRank, and how well linked a node's neighbours are."""
    adjacency = next(iter(graph.directions.values()))
    outgoing = adjacency.column_sums.float()
    passed_on = torch.where(outgoing > 0, 1 / outgoing, 0)
    ones = outgoing.new_ones(graph.num_nodes, 1)
    rank = Operator(adjacency, 0.85, passed_on, 0.0, 0.15).run(ones, 20)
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
    return [Block('centrality', 'number', values, GRAPH)]


def find_positions(graph: Graph, seed: int) -> Tensor:
    """Leading eigenvectors by subspace iteration, in rows of length 1."""
    degree = graph.adjacency.degree
    # Without the mean degree, small components would take every vector.
    scale = (degree + degree.mean() + 1e-30).rsqrt()
    step = Operator(graph.adjacency, scale, scale, 0.25, 0.0)
    generator = torch.Generator().manual_seed(seed)
    width = min(NUM_POSITIONS + 8, graph.num_nodes)
    shape = graph.num_nodes, width
    basis = torch.randn(shape, generator=generator, device='cpu')
    basis = basis.to(graph.device)
    for _ in range(10):
        basis = torch.linalg.qr(step.run(basis, 4))[0].contiguous()
    rotation = torch.linalg.eigh(basis.T @ step.run(basis, 1))[1]
    leading = basis @ rotation[:, -NUM_POSITIONS:]
    # A row that is only rounding noise must not be blown up to length 1.
    return torch.nn.functional.normalize(leading, eps=1e-3 / len(basis) ** 0.5)


def extend_positions(graph: Graph, positions: Tensor, old: Tensor) -> Tensor:
    """Keeps the rows of ``old`` nodes, and propagates them to the others."""
    if old.all():
        return positions
    degree = graph.adjacency.degree
    pulled = torch.where(~old & (degree > 0), 1 / degree, 0)
    step = Operator(graph.adjacency, pulled, 1.0, 0.0, old.float())
    spread = torch.nn.functional.normalize(step.run(positions, 10))
    return torch.where(old[:, None], positions, spread)


def _summaries(
    adjacency: Adjacency, block: Block
) -> Iterator[tuple[str, Tensor]]:
    if not block.is_dense:
        return
    x = block.values
    if block.kind == 'category':
        x = _commonest_levels(block)
    elif block.name.endswith('svd'):
        x = x[:, :_LEADING_COMPONENTS]
    if x.sum().isnan():
        x = torch.where(x.isnan(), x.nanmean(0).nan_to_num(), x)
    near, far = _hop_means(adjacency, x)
    yield 'mean', near
    if block.kind != 'category':
        yield 'mean at two hops', far
    if block.kind == 'number' and block.width <= _NARROW:
        low, high = neighbour_extremes(adjacency, x)
        yield 'minimum', low
        yield 'maximum', high
        yield 'less the mean', block.values - near


def _hop_means(adjacency: Adjacency, x: Tensor) -> list[Tensor]:
    dtype = storage_dtype(*x.shape)
    if dtype != torch.float32:
        spread, mean = torch.std_mean(x[:: len(x) // 10_000 + 1], dim=0)
        near_one = (spread > 1e-2) & (spread < 1e2) & (mean.abs() < 8 * spread)
        if not near_one.all() or max(x.max(), -x.min()) > 6e4:
            dtype = torch.float32
    means = [torch.empty_like(x, dtype=dtype) for _ in range(2)]
    step = neighbour_mean(adjacency)
    for start in range(0, x.shape[1], _CHUNK_COLUMNS):
        columns = slice(start, start + _CHUNK_COLUMNS)
        hops = step.iterate(x[:, columns].contiguous(), (1, 2))
        for mean, hop in zip(means, hops, strict=True):
            mean[:, columns] = hop
    return means


def _commonest_levels(block: Block) -> Tensor:
    """One-hot columns. Codes run from the commonest level down."""
    most = max(_MAX_LEVEL_SHARES // block.width, 2)
    columns = [
        codes == code
        for codes, levels in zip(block.values.T, block.levels, strict=True)
        for code in range(min(levels, most) if levels > 2 else 1)
    ]
    return torch.stack(columns, dim=1).float()
