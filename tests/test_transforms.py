import pytest
import torch
from torch.testing import assert_close
from torch_geometric.data import Data, HeteroData
from torch_geometric.transforms import ToSparseTensor

from bestow_pyg.transforms import EnergyFeatures


def pair():
    return Data(
        x=torch.tensor([[4.0], [0.0], [8.0]]),
        edge_index=torch.tensor([[0, 2], [1, 1]]),
        edge_weight=torch.tensor([3.0, 1.0]),
    )


@pytest.mark.parametrize('sparse', [False, True])
def test_energy_features_replace_x_in_a_copy(sparse):
    data = ToSparseTensor()(pair()) if sparse else pair()
    out = EnergyFeatures(1, lam=0.5, normalization='rw')(data)
    assert_close(out.x, torch.tensor([[4.0], [2.5], [8.0]]))
    assert_close(data.x, pair().x)


def test_energy_features_put_steps_side_by_side():
    data = pair()
    data.x = data.x.to_sparse()
    transform = EnergyFeatures(steps=(0, 1), lam=1, normalization='rw')
    assert_close(transform(data).x, torch.tensor([[4.0, 4], [0, 5], [8, 8]]))
    assert repr(transform).startswith('EnergyFeatures(steps=[0, 1], lam=1.0')


def test_energy_features_name_what_is_missing():
    with pytest.raises(ValueError, match='edge_index or adj_t'):
        EnergyFeatures()(Data(x=pair().x))
    with pytest.raises(TypeError, match='to_homogeneous'):
        EnergyFeatures()(HeteroData())
