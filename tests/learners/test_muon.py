from dataclasses import replace

import pytest
import torch

from bestow_pyg.learners import MLP
from bestow_pyg.learners.common.muon import orthogonalised
from tests import toys


@pytest.mark.parametrize('shape', [(2, 20, 40), (2, 200, 80)])
def test_an_update_is_near_its_polar_factor(shape):
    grads = torch.randn(shape, generator=torch.Generator().manual_seed(0))
    left, _, right = torch.linalg.svd(grads, full_matrices=False)
    grads[1] *= 1000
    inner = left.mT @ orthogonalised(grads).float() @ right.mT
    assert (inner - torch.eye(min(shape[1:]))).abs().max() < 0.35


def test_muon_learns_and_no_copy_sees_its_fold():
    data = toys.graph(size=1800)
    data.y = data.x[:, 0].sin() + data.x[:, 1] * data.x[:, 0]
    mlp = MLP((64, 64), num_epochs=25, patience=None, optimizer='muon')
    model = toys.plain([mlp]).fit(data)
    assert toys.rmse(model, data) < 0.3 * data.y.std()
    # Swapping two labels of one fold keeps every mean and scale.
    fold = model.fitted_.nodes.held_out[:, 0].nonzero()[:, 0]
    data.y[fold[:2]] = data.y[fold[:2].flip(0)]
    again = toys.plain([mlp]).fit(data)
    torch.testing.assert_close(again.predict()[fold], model.predict()[fold])
    with pytest.raises(ValueError, match="'adamw' or 'muon', but got 'sgd'"):
        toys.plain([replace(mlp, optimizer='sgd')]).fit(data)
