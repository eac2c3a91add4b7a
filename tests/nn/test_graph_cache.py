import copy
import pickle

import pytest
import torch
from torch.testing import assert_close

from bestow_pyg import EnergyPropagation
from bestow_pyg.sparse import Adjacency

PATH = torch.tensor([[0, 1, 2], [1, 2, 3]])
STAR = torch.tensor([[0, 0, 0], [1, 2, 3]])
X = torch.arange(12.0).view(4, 3)


def test_the_graph_is_built_once(monkeypatch):
    conv = EnergyPropagation(cached=True)
    expected = conv(X, PATH)
    monkeypatch.setattr(Adjacency, 'from_edges', None)
    assert_close(conv(2 * X, PATH), 2 * expected)


def test_another_graph_needs_a_reset():
    conv = EnergyPropagation(cached=True)
    conv(X, PATH)
    for inputs in ((X, STAR), (X.repeat(2, 1), PATH), (X, PATH, X[:3, 1])):
        with pytest.raises(ValueError, match='reset_parameters'):
            conv(*inputs)
    conv.reset_parameters()
    assert_close(conv(X, STAR), EnergyPropagation()(X, STAR))


@pytest.mark.parametrize('inference', [False, True])
def test_a_change_in_place_is_noticed(inference):
    with torch.inference_mode(inference):
        conv, edge_index = EnergyPropagation(cached=True), PATH.clone()
        conv(X, edge_index)
        edge_index[0] = 0
        with pytest.raises(ValueError, match='differs from the first'):
            conv(X, edge_index)


def test_learned_weights_get_gradients_until_they_move():
    conv, weight = (
        EnergyPropagation(cached=True),
        X[1].clone().requires_grad_(),
    )
    expected = torch.autograd.grad(
        EnergyPropagation()(X, PATH, weight), weight, X
    )
    for _ in range(2):
        found = torch.autograd.grad(conv(X, PATH, weight), weight, X)
        assert_close(found, expected)
    weight.data += 1
    with pytest.raises(ValueError, match='learned weights'):
        conv(X, PATH, weight)


@pytest.mark.parametrize('backend', ['auto', 'torch'])
def test_copies_casts_and_new_settings_work(backend):
    conv = EnergyPropagation(cached=True, backend=backend)
    expected = conv(X, PATH)
    assert not conv.state_dict()
    for twin in (copy.deepcopy(conv), pickle.loads(pickle.dumps(conv))):
        assert_close(twin(X, PATH), expected)
    exact = EnergyPropagation()(X.double(), PATH)
    assert_close(conv(X.double(), PATH), exact, atol=1e-12, rtol=0)
    conv.fidelity = 2.0
    assert_close(conv(X, PATH), EnergyPropagation(fidelity=2)(X, PATH))


@pytest.mark.parametrize('learnable', [False, True])
def test_training_can_follow_inference_mode(learnable):
    options = {'learnable': learnable, 'normalization': None}
    conv = EnergyPropagation(cached=True, add_self_loops=True, **options)
    with torch.inference_mode():
        conv(X, PATH)
    x, fresh = X.clone().requires_grad_(), copy.deepcopy(conv)
    assert_close(
        *(torch.autograd.grad(c(x, PATH), x, X) for c in (conv, fresh))
    )


def test_renumbering_is_invisible_in_both_passes(device):
    generator = torch.Generator().manual_seed(0)
    edge_index = torch.randint(40_000, (2, 90_000), generator=generator)
    x = torch.randn(40_000, 8, generator=generator).to(device).requires_grad_()
    convs = EnergyPropagation(cached=True), EnergyPropagation()
    outs = [conv(x, edge_index.to(device)) for conv in convs]
    assert convs[0]._cache.adjacency.renumbered is not None
    assert_close(*outs)
    assert_close(*(torch.autograd.grad(out, x, x) for out in outs))
