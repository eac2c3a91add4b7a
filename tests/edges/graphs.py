"""Small graphs with labels on their edges."""

import torch
from torch_geometric.data import Data, HeteroData, TemporalData
from torch_geometric.transforms import ToUndirected

from bestow_pyg import StackedEnsemble

RATES, REVERSE = ('user', 'rates', 'film'), ('film', 'rev_rates', 'user')


def trainer(**arguments):
    defaults = {'preset': 'fast', 'num_folds': 3, 'verbose': False}
    return StackedEnsemble(['linear'], **defaults | arguments)


def random_pairs(num_nodes=120, num_edges=700):
    """Distinct pairs, in no order, each with its lower node first."""
    torch.manual_seed(0)
    pairs = torch.randint(num_nodes, (2, num_edges)).sort(0)[0].unique(dim=1)
    pairs = pairs[:, pairs[0] != pairs[1]]
    return pairs[:, torch.randperm(pairs.size(1))]


def undirected(informative=True):
    """An edge is of class 1 if its ends are far apart, or at random."""
    pairs, x = random_pairs(), torch.randn(120, 2)
    gap = (x[pairs[0], 0] - x[pairs[1], 0]).abs()
    y = gap > 1 if informative else torch.rand(len(gap)) < 0.5
    edge_index = torch.cat([pairs, pairs.flip(0)], 1)
    return Data(x=x, edge_index=edge_index, edge_label=y.long().repeat(2))


def with_masks(data):
    """Drawn for each listed edge, so that they part the copies of one."""
    draw = torch.rand(len(data.edge_label))
    data.train_mask, data.test_mask = draw < 0.6, draw > 0.75
    data.val_mask = ~data.train_mask & ~data.test_mask
    return data


def ratings():
    """The sum of a user's and a film's bias, with noise of 0.3."""
    torch.manual_seed(0)
    data = HeteroData()
    data['user'].num_nodes, data['film'].num_nodes = 60, 40
    cells = torch.randperm(60 * 40)[:1200]
    users, films = cells // 40, cells % 40
    data[RATES].edge_index = torch.stack([users, films])
    data[RATES].edge_label = (
        torch.randn(60)[users]
        + torch.randn(40)[films]
        + 0.3 * torch.randn(1200)
    )
    return ToUndirected()(data)


def events():
    """Each source has its own rate of class 1. Two events share each time."""
    torch.manual_seed(0)
    src, dst = torch.randint(30, (2, 900))
    y = (2 * torch.randn(30)[src] + torch.randn(900) > 0).long()
    time = torch.arange(900) // 2
    return TemporalData(src=src, dst=dst, t=time, msg=torch.randn(900, 1), y=y)
