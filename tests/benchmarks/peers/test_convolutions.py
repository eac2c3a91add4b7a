import pytest
import scipy.sparse
import torch
from torch_geometric.nn import GATConv, GCNConv, SAGEConv
from torch_geometric.utils import to_undirected

from benchmarks.peers.convolutions import CONVOLUTIONS, Graph

# Uneven degrees, and node 5 has no edge.
EDGES = to_undirected(torch.tensor([[0, 0, 0, 1, 3], [1, 2, 3, 2, 4]]))


def pyg_twin(kind, ours):
    if kind == 'sage':
        twin = SAGEConv(3, 8)
        twin.lin_l.weight = ours.neighbours.weight
        twin.lin_l.bias, twin.lin_r.weight = ours.own.bias, ours.own.weight
        return twin
    twin = GCNConv(3, 8) if kind == 'gcn' else GATConv(3, 2, heads=4)
    twin.lin.weight, twin.bias = ours.linear.weight, ours.bias
    if kind == 'gat':
        twin.att_src, twin.att_dst = ours.source, ours.target
    return twin


@pytest.mark.parametrize('kind', CONVOLUTIONS)
def test_values_and_gradients_are_pygs(kind):
    torch.manual_seed(0)
    adjacency = scipy.sparse.csr_array(
        ([1.0] * EDGES.shape[1], tuple(EDGES.numpy())), shape=(6, 6)
    )
    layer = CONVOLUTIONS[kind]
    ours = layer(Graph(adjacency, layer.loops), 3, 8)
    x, grad = torch.randn(6, 3, requires_grad=True), torch.randn(6, 8)
    got, expected = ours(x), pyg_twin(kind, ours)(x, EDGES)
    torch.testing.assert_close(got, expected)
    leaves = [x, *ours.parameters()]
    torch.testing.assert_close(
        torch.autograd.grad(got, leaves, grad),
        torch.autograd.grad(expected, leaves, grad),
    )
