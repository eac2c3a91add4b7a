"""Generated graphs: of OGB's sizes, and the batches that loaders give.

At OGB's sizes, degrees follow a Pareto law, most edges stay inside a
community, and the ids are shuffled, so that memory order says nothing about
the structure.
"""

import numpy as np
import torch
from torch_geometric.data import Batch, Data
from torch_geometric.utils import to_undirected

# Nodes, and undirected edges.
SIZES = {
    'arxiv': (169_343, 1_157_799),
    'products': (2_449_029, 61_859_140),
    'papers100M': (111_059_956, 1_615_685_872),
}
# Features, classes, training nodes and validation nodes.
TASKS = {
    'arxiv': (128, 40, 90_941, 29_799),
    'products': (100, 47, 196_615, 39_323),
    'papers100M': (128, 172, 1_207_179, 125_265),
}
# The test nodes, where the other nodes have no label.
NUM_TESTED = {'papers100M': 214_338}
COMMUNITY_SIZE = 2000
INSIDE_SHARE = 0.8
TYPICAL_SHARE = 0.7
_CLASS_SIGNAL = 2.5
_CHUNK = 2**21


def generate(
    name: str,
    scale: float = 1.0,
    *,
    seed: int = 0,
    community_size: int = COMMUNITY_SIZE,
) -> Data:
    """An undirected graph with no repeated edge and no self-loop.

    Args:
        name: A key of ``SIZES``.
        scale: Multiplies the nodes and the edges.
        seed: The same seed gives the same graph.
        community_size: The nodes in a community.

    Returns:
        ``num_nodes``; ``community``, each node's number from 0; and
        ``edge_index``, whose first half lists each edge once and whose second
        half reverses the first.
    """
    num_nodes, num_edges = (round(size * scale) for size in SIZES[name])
    num_edges = min(num_edges, num_nodes**2 // 8)
    rng = np.random.default_rng(seed)
    ids = rng.permutation(num_nodes)
    keys = _draw_edges(rng, ids, num_edges, community_size)
    edge_index = np.empty((2, 2, num_edges), np.int64)
    np.divmod(keys, num_nodes, out=(edge_index[0, 0], edge_index[1, 0]))
    edge_index[0, 1], edge_index[1, 1] = edge_index[1, 0], edge_index[0, 0]
    return Data(
        edge_index=torch.from_numpy(edge_index.reshape(2, -1)),
        community=torch.from_numpy(ids.argsort() // community_size),
        num_nodes=num_nodes,
    )


def generate_task(name: str, scale: float = 1.0, *, seed: int = 0) -> Data:
    """The graph with ``x``, ``y`` and three masks, in OGB's proportions.

    Most nodes take their community's class, and the rest a random one. The
    features are the class's centre under noise. So the graph and the features
    each know something that the other does not.
    """
    width, num_classes, num_train, num_val = TASKS[name]
    size = round(SIZES[name][0] * scale)
    community_size = min(COMMUNITY_SIZE, max(size // num_classes, 2))
    data = generate(name, scale, seed=seed, community_size=community_size)
    generator = torch.Generator().manual_seed(seed)
    data.y = torch.where(
        torch.rand(size, generator=generator) < TYPICAL_SHARE,
        data.community % num_classes,
        torch.randint(num_classes, [size], generator=generator),
    )
    centres = torch.randn(num_classes, width, generator=generator)
    centres *= _CLASS_SIGNAL / width**0.5
    data.x = torch.randn(size, width, generator=generator)
    for rows in torch.arange(size).split(_CHUNK // width):
        data.x[rows] += centres[data.y[rows]]
    turn = torch.randperm(size, generator=generator)
    data.train_mask = turn < num_train * scale
    data.test_mask = turn >= (num_train + num_val) * scale
    data.val_mask = ~data.train_mask & ~data.test_mask
    if name in NUM_TESTED:
        labelled = turn < (num_train + num_val + NUM_TESTED[name]) * scale
        data.test_mask &= labelled
        data.y[~labelled] = -1
        # A citation is listed once.
        data.edge_index = data.edge_index[:, : data.num_edges // 2]
    return data


def molecules(count: int, *, seed: int = 0) -> Batch:
    """Graphs of 10 to 40 nodes: branching chains, with a few rings."""
    rng = np.random.default_rng(seed)
    graphs = []
    for size in rng.integers(10, 41, count).tolist():
        later = np.arange(1, size)
        earlier = np.maximum(later - rng.geometric(0.7, size - 1), 0)
        rings = rng.integers(size - 5, size=size // 10)
        pairs = np.hstack([[earlier, later], [rings, rings + 5]])
        edge_index = to_undirected(torch.from_numpy(pairs))
        graphs.append(Data(edge_index=edge_index, num_nodes=size))
    return Batch.from_data_list(graphs)


def sample_neighbours(
    data: Data, seeds: int, fan_outs: list[int], *, seed: int = 0
) -> Data:
    """A mini-batch as ``NeighborLoader`` gives it, with ids in ``n_id``.

    Edges point towards the seeds, and nodes are numbered hop by hop.
    """
    rng = np.random.default_rng(seed)
    source, target = data.edge_index.numpy()
    shuffled = np.lexsort([rng.random(len(target)), target])
    source, target = source[shuffled], target[shuffled]
    turn = np.arange(len(target)) - target.searchsorted(target)
    nodes = latest = rng.choice(data.num_nodes, seeds, replace=False)
    hops = []
    for fan_out in fan_outs:
        taken = np.isin(target, latest) & (turn < fan_out)
        hops.append([source[taken], target[taken]])
        latest = np.setdiff1d(source[taken], nodes)
        nodes = np.append(nodes, latest)
    number = np.empty(data.num_nodes, np.int64)
    number[nodes] = np.arange(len(nodes))
    return Data(
        edge_index=torch.from_numpy(number[np.hstack(hops)]),
        n_id=torch.from_numpy(nodes),
        num_nodes=len(nodes),
    )


def _draw_edges(
    rng: np.random.Generator, ids: np.ndarray, count: int, community_size: int
) -> np.ndarray:
    """``count`` distinct edges, each as ``low * N + high``, in order."""
    num_nodes = len(ids)
    popularity = np.minimum(1 + rng.pareto(2.0, num_nodes), 500)
    tickets = np.rint(4 * popularity).astype(np.int64)
    urn = np.repeat(np.arange(num_nodes, dtype=np.int32), tickets)
    starts = np.append(
        (tickets.cumsum() - tickets)[::community_size], len(urn)
    )

    def draw(size: int) -> np.ndarray:
        source = urn[np.sort(rng.integers(len(urn), size=size))]
        home = source // community_size
        inside = rng.random(size) < INSIDE_SHARE
        low = np.where(inside, starts[home], 0)
        high = np.where(inside, starts[home + 1], len(urn))
        ends = ids[source], ids[urn[rng.integers(low, high)]]
        keys = np.minimum(*ends) * num_nodes + np.maximum(*ends)
        return keys[ends[0] != ends[1]]

    keys = np.empty(0, np.int64)
    while len(keys) < count:
        wanted = (count - len(keys)) * 5 // 4 + 16  # Some will be repeats.
        sizes = np.diff([*range(0, wanted, _CHUNK), wanted])
        keys = np.concatenate([keys, *map(draw, sizes)])
        keys.sort()
        keys = keys[np.append(True, keys[1:] != keys[:-1])]
    keep = np.ones(len(keys), bool)
    keep[rng.choice(len(keys), len(keys) - count, replace=False)] = False
    return keys[keep]
