import networkx as nx
import pytest
import torch
from torch_geometric.utils import from_networkx

from tests.toys import plain


def test_what_from_networkx_leaves_is_named():
    data = from_networkx(nx.karate_club_graph())
    data.y = torch.arange(34) // 17
    with pytest.warns(UserWarning) as caught:
        plain().fit(data)
    messages = ' '.join(str(each.message) for each in caught)
    assert 'set data.edge_weight = data.weight' in messages
    assert 'data.club is not used' in messages
