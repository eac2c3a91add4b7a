"""The typed benchmark's generated graphs, and its changes to real ones."""

import numpy as np
import pandas as pd
import scipy.sparse
import torch
from torch import Tensor
from torch_geometric.data import Data, HeteroData

from benchmarks.peers.typed_task import as_hetero, predicted_type, read_x

NUM_NODES = 3000
OUT_DEGREE = 5
NOISY_SHARE = 0.1
MASKS = 'train_mask', 'val_mask', 'test_mask'


def twin_relations(num_nodes: int = NUM_NODES) -> HeteroData:
    """Four classes. One relation keeps within them, and its twin is random.

    A tenth of the first one's edges are random too.
    """
    rng = np.random.default_rng(0)
    y = np.arange(num_nodes) % 4
    sources = np.arange(num_nodes).repeat(OUT_DEGREE)
    alike = 4 * rng.integers(num_nodes // 4, size=len(sources)) + y[sources]
    strays, twins = rng.integers(num_nodes, size=(2, len(sources)))
    alike = np.where(rng.random(len(sources)) < NOISY_SHARE, strays, alike)
    data = HeteroData({'item': _nodes(y, rng)})
    for name, targets in ('alike', alike), ('twin', twins):
        ends = torch.from_numpy(np.stack([sources, targets]))
        data['item', name, 'item'].edge_index = ends
    return data


def friend_or_foe(num_nodes: int = NUM_NODES) -> Data:
    """Two classes and random edges, whose first feature says if ends agree.

    It is 1 or -1, and random on a tenth of the edges. The second is noise.
    """
    rng = np.random.default_rng(0)
    y = rng.integers(2, size=num_nodes)
    sources = np.arange(num_nodes).repeat(OUT_DEGREE)
    size = len(sources)
    targets = (sources + rng.integers(1, num_nodes, size)) % num_nodes
    agree = np.where(
        rng.random(size) < NOISY_SHARE,
        rng.integers(2, size=size),
        y[sources] == y[targets],
    )
    attr = np.column_stack([2 * agree - 1, rng.normal(size=size)])
    return Data(
        edge_index=torch.from_numpy(np.stack([sources, targets])),
        edge_attr=torch.from_numpy(attr).float(),
        **_nodes(y, rng),
    )


def _nodes(y: np.ndarray, rng: np.random.Generator) -> dict[str, Tensor]:
    """Features that are noise, and a 40/20/40 split."""
    part = np.digitize(rng.random(len(y)), [0.4, 0.6])
    values = {'x': rng.normal(size=(len(y), 4)).astype('f4'), 'y': y}
    values |= {mask: part == number for number, mask in enumerate(MASKS)}
    return {key: torch.from_numpy(value) for key, value in values.items()}


def shuffle_labels(data: HeteroData) -> HeteroData:
    rows = data[predicted_type(data)]
    order = np.random.default_rng(0).permutation(rows.num_nodes)
    rows.y = rows.y[order]
    return data


def keep_labels(data: HeteroData, per_class: int) -> HeteroData:
    """Thins the training labels. Those that validate stay."""
    rows = data[predicted_type(data)]
    labels = pd.Series(rows.y.numpy())[rows.train_mask.numpy()]
    kept = labels.groupby(labels).sample(per_class, random_state=0).index
    rows.train_mask = torch.zeros_like(rows.train_mask)
    rows.train_mask[kept.tolist()] = True
    return data


def erase_types(data: Data | HeteroData) -> Data:
    """All nodes as one ``Data``, those to predict first, with bare edges."""
    data = as_hetero(data)
    first = predicted_type(data)
    names = sorted(data.node_types, key=lambda name: name != first)
    sizes = [data[name].num_nodes for name in names]
    start = dict(zip(names, np.cumsum([0, *sizes]).tolist(), strict=False))
    edges = [
        store.edge_index + torch.tensor([[start[source]], [start[target]]])
        for (source, _, target), store in data.edge_items()
    ]
    erased = Data(edge_index=torch.cat(edges, 1), num_nodes=sum(sizes))
    rows = data[first]
    for key in ('y', *MASKS):
        others = rows[key].new_zeros(sum(sizes[1:]), *rows[key].shape[1:])
        erased[key] = torch.cat([rows[key], others])
    if 'task' in rows:
        erased.task = rows.task
    x = scipy.sparse.block_diag([read_x(data[name]) for name in names])
    if x.shape[1]:
        erased.x = torch.from_numpy(x.toarray())
    tables = [
        data[name]
        .table.add_prefix(f'{name}.')
        .set_axis(start[name] + np.arange(data[name].num_nodes))
        for name in names
        if 'table' in data[name]
    ]
    if tables:
        erased.table = pd.concat(tables, axis=1).reindex(range(sum(sizes)))
    return erased
