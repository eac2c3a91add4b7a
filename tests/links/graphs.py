"""Small graphs whose links have a known cause."""

import numpy as np
import torch
from torch_geometric.data import Data, HeteroData
from torch_geometric.utils import to_undirected

from bestow_pyg import LinkEnsemble


def ensemble(**arguments):
    return LinkEnsemble('fast', verbose=False, **arguments)


def draw(chances, seed=0):
    is_link = np.random.default_rng(seed).random(chances.shape) < chances
    return torch.from_numpy(np.stack(is_link.nonzero()))


def communities(size=200, directed=False, inside=0.3, seed=0):
    """Node i is in community i % 10."""
    groups = np.arange(size) % 10
    chances = np.where(groups[:, None] == groups, inside, 0.002)
    if directed:
        return Data(
            edge_index=draw(chances * (1 - np.eye(size)), seed), num_nodes=size
        )
    edge_index = to_undirected(draw(np.triu(chances, 1), seed))
    return Data(edge_index=edge_index, num_nodes=size)


def shop(inside=0.4):
    """User i mostly rates the items j with i % 6 == j % 6."""
    is_near = np.arange(150)[:, None] % 6 == np.arange(90) % 6
    rates = draw(np.where(is_near, inside, inside / 100))
    data = HeteroData()
    data['user'].node_id = [f'u{i}' for i in range(150)]
    data['item'].node_id = torch.arange(90) + 1000
    data['user'].num_nodes, data['item'].num_nodes = 150, 90
    data['user', 'rates', 'item'].edge_index = rates
    data['item', 'rev_rates', 'user'].edge_index = rates.flip(0)
    return data
