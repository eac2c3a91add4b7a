"""The layer among PyG's and torch's other parts."""

import copy

import pytest
import torch
from torch.testing import assert_close
from torch_geometric import typing as pyg
from torch_geometric.data import Batch, Data
from torch_geometric.explain import Explainer, GNNExplainer
from torch_geometric.explain.algorithm.utils import clear_masks, set_masks
from torch_geometric.loader import NeighborLoader
from torch_geometric.nn import Sequential, to_hetero

from bestow_pyg import EnergyPropagation

EDGE_INDEX = torch.tensor([[2, 0, 1, 3, 3], [1, 1, 0, 3, 2]])
WEIGHT = torch.tensor([1.0, 3.0, 2.0, 0.5, 1.5])
X = torch.randn(4, 3, generator=torch.Generator().manual_seed(0))


def sequential(conv):
    layers = [(conv, 'x, edge_index -> x'), torch.nn.ReLU(inplace=True)]
    return Sequential('x, edge_index', layers)


def test_sequential_on_a_batch():
    conv = EnergyPropagation()
    graphs = [Data(X, EDGE_INDEX), Data(X[:3], EDGE_INDEX[:, :2])]
    batch = Batch.from_data_list(graphs)
    expected = torch.cat([conv(g.x, g.edge_index) for g in graphs]).relu()
    assert_close(sequential(conv)(batch.x, batch.edge_index), expected)


def test_to_hetero_on_edges_within_one_type():
    class Model(torch.nn.Module):
        def __init__(self):
            super().__init__()
            self.conv = EnergyPropagation(cached=True)

        def forward(self, x, edge_index):
            return self.conv(x, edge_index)

    edges = {('v', 'a', 'v'): EDGE_INDEX, ('v', 'b', 'v'): EDGE_INDEX.flip(0)}
    model = to_hetero(Model(), (['v'], list(edges)))
    expected = sum(EnergyPropagation()(X, ids) for ids in edges.values())
    assert_close(model({'v': X}, edges)['v'], expected)


@pytest.mark.skipif(
    not (pyg.WITH_PYG_LIB or pyg.WITH_TORCH_SPARSE), reason='needs a sampler'
)
@pytest.mark.filterwarnings('ignore:Using .NeighborSampler')
def test_whole_neighbourhoods_from_a_loader_give_the_full_result():
    conv = EnergyPropagation(2, normalization='rw')
    loader = NeighborLoader(Data(X, EDGE_INDEX), [-1, -1], batch_size=2)
    seeds = [conv(b.x, b.edge_index)[: b.batch_size] for b in loader]
    assert_close(torch.cat(seeds), conv(X, EDGE_INDEX))


@pytest.mark.parametrize('backend', ['auto', 'torch'])
def test_autocast_does_not_lower_the_sums(backend, device):
    conv = EnergyPropagation(backend=backend, learnable=True).to(device)
    x, edge_index = X.to(device), EDGE_INDEX.to(device)
    with torch.autocast(device.type, torch.bfloat16):
        out, half = conv(x, edge_index), conv(x.bfloat16(), edge_index)
        half.sum().backward()
    assert_close(out, conv(x, edge_index))
    assert_close(half, out.bfloat16(), atol=0.02, rtol=0)
    assert conv.lam_logit.grad.dtype == torch.float32


@pytest.mark.parametrize('backend', ['auto', 'torch'])
def test_no_tensor_is_made_on_the_default_device(backend):
    options = {'add_self_loops': True, 'learnable': True, 'cached': True}
    conv = EnergyPropagation(backend=backend, **options)
    x, weight = (t.clone().requires_grad_() for t in (X, WEIGHT))

    def everything(conv):
        graph = (EDGE_INDEX, weight)
        y = conv.trajectory(x, *graph).sum(0) + conv.solve(x, *graph)
        energy = conv.energy(y, x, *graph)
        return torch.autograd.grad(energy, (x, weight, conv.lam_logit))

    expected = everything(copy.deepcopy(conv))
    with torch.device('meta'):
        found = everything(conv)
    assert_close(found, expected)


@pytest.mark.parametrize('flow', ['source_to_target', 'target_to_source'])
def test_an_edge_mask_scales_the_callers_edges_in_order(flow):
    conv = EnergyPropagation(1, lam=0.5, normalization='rw', flow=flow)
    edge_index = EDGE_INDEX if flow[0] == 's' else EDGE_INDEX.flip(0)
    expected = conv(X, edge_index, WEIGHT)
    mask = torch.tensor([0.0, 1, 1, 1, 1])
    set_masks(conv, mask, edge_index, apply_sigmoid=False)
    out = conv(X, edge_index, WEIGHT)
    with pytest.raises(ValueError, match='cannot be explained'):
        conv.solve(X, edge_index)
    clear_masks(conv)
    expected[1] -= 0.5 * X[2] / 4
    assert_close(out, expected)


def test_the_explainer_finds_the_edges_that_reach_a_node():
    explainer = Explainer(
        sequential(EnergyPropagation(1, add_self_loops=True, cached=True)),
        GNNExplainer(epochs=3),
        explanation_type='model',
        edge_mask_type='object',
        model_config={
            'mode': 'regression',
            'task_level': 'node',
            'return_type': 'raw',
        },
    )
    mask = explainer(X.abs(), EDGE_INDEX, index=1).edge_mask
    assert (mask > 0).tolist() == [True, True, False, False, False]


def test_a_subclass_and_a_hook_see_the_messages():
    class Doubled(EnergyPropagation):
        def message(self, x_j):
            return 2 * x_j

    options = {'num_steps': 1, 'lam': 1, 'normalization': 'rw'}
    conv = EnergyPropagation(**options)
    expected = 2 * conv(X, EDGE_INDEX)
    assert_close(Doubled(**options)(X, EDGE_INDEX), expected)
    conv.register_message_forward_hook(lambda _, __, message: 2 * message)
    assert_close(conv(X, EDGE_INDEX), expected)


def test_a_subclass_can_pass_its_own_arguments_to_propagate():
    class Shifted(EnergyPropagation):
        def forward(self, x, edge_index):
            # propagate_type: (x: Tensor, shift: float)
            return self.propagate(edge_index, x=x, shift=1.0)

        def message(self, x_j, shift):
            return x_j + shift

    assert_close(Shifted()(X, EDGE_INDEX)[1], X[0] + X[2] + 2)


@pytest.mark.parametrize('learned', [False, True])
def test_it_compiles_without_a_graph_break(learned, device):
    conv = EnergyPropagation(
        3, add_self_loops=True, learnable=learned, cached=not learned
    ).to(device)
    x, edge_index = (
        X.to(device).clone().requires_grad_(),
        EDGE_INDEX.to(device),
    )
    weight = WEIGHT.to(device).clone().requires_grad_() if learned else None
    inputs = [x, weight, conv.lam_logit] if learned else [x]
    compiled = torch.compile(conv, fullgraph=True, backend='aot_eager')
    outs = [model(x, edge_index, weight) for model in (compiled, conv)]
    assert_close(*outs)
    assert_close(*(torch.autograd.grad(out, inputs, x) for out in outs))
    if not learned:
        with pytest.raises(ValueError, match='cached=True'):
            compiled(x, edge_index.flip(0), weight)


@pytest.mark.filterwarnings('ignore:Sparse ')
def test_a_compiled_model_runs_sparse_input_eagerly():
    conv, adj_t = EnergyPropagation(), X[:, :1].abs().expand(4, 4)
    out = torch.compile(conv, backend='eager')(X, adj_t.to_sparse_csr())
    assert_close(out, conv(X, adj_t.to_sparse()))


@pytest.mark.parametrize('learned', [False, True])
def test_no_tensor_has_a_row_for_each_edge(learned):
    generator = torch.Generator().manual_seed(0)
    edge_index = torch.randint(500, (2, 200_000), generator=generator)
    x = torch.ones(500, 64, requires_grad=True)
    weight = torch.full((200_000,), 0.5, requires_grad=learned)
    with torch.profiler.profile(profile_memory=True) as profile:
        for backend in ('auto', 'torch'):
            conv = EnergyPropagation(1, backend=backend)
            conv(x, edge_index, weight).sum().backward()
    largest = max(event.self_cpu_memory_usage for event in profile.events())
    assert 0 < largest < 200_000 * 64 * 4 / 3
