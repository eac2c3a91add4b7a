import pytest
import torch

from bestow_pyg.data.targets.link import Link
from bestow_pyg.learners.common import dual_ridge
from bestow_pyg.learners.common.dual_ridge import fit_copies

NUM_ROWS, WIDTH, NUM_FOLDS = 260, 300, 5
HELD_OUT = torch.eye(NUM_FOLDS).bool()[torch.arange(NUM_ROWS) % NUM_FOLDS]


def problem():
    generator = torch.Generator().manual_seed(0)
    x = torch.randn(NUM_ROWS, WIDTH, generator=generator) + 1
    noise = torch.randn(NUM_ROWS, 2, generator=generator)
    weights = torch.rand(NUM_ROWS, generator=generator) + 0.5
    return x, x[:, :2] + noise * torch.tensor([0.1, 2.0]), weights


@pytest.mark.parametrize('place', [0, 4])
def test_a_copy_and_its_left_out_rows_solve_the_normal_equations(place):
    x, y, weights = problem()
    kernel = dual_ridge._Kernel(x, weights)
    ridge = dual_ridge._DualRidge(kernel, y, HELD_OUT[:, 1])
    alpha, rows = kernel.alphas[place], (~HELD_OUT[:, 1]).nonzero()[:, 0]
    design = torch.nn.functional.pad(x.double(), (0, 1), value=1.0)

    def solved(rows):
        weighted = design[rows].T * weights[rows]
        gram = weighted @ design[rows]
        gram.diagonal()[:-1] += alpha
        return torch.linalg.solve(gram, weighted @ y[rows].double())

    weight, bias = ridge.solve(alpha)
    found = torch.cat([weight, bias[None]]).double()
    assert torch.allclose(found, solved(rows), atol=1e-4)
    left_out = design[rows[0]] @ solved(rows[1:])
    assert torch.allclose(ridge.left_out(alpha)[1][0, 0], left_out, atol=1e-4)
    errors = torch.cat([ridge.left_out(x)[2] for x in kernel.alphas])
    tried = ridge.left_out(None)[0].tolist()
    assert all(kernel.alphas[x] in tried for x in errors.argmin(0))


@pytest.mark.parametrize('kind', ['identity', 'sigmoid'])
def test_a_copy_ignores_the_labels_that_it_holds_out(kind, monkeypatch):
    monkeypatch.delattr(dual_ridge, 'fit_labels')
    x, y, _ = problem()
    y = (y > 1).float()
    flipped = torch.where(HELD_OUT[:, :1], 1 - y, y)
    first, second = (
        fit_copies(x, each, HELD_OUT, Link(kind, 2)) for each in (y, flipped)
    )
    assert torch.equal(first[0](x), second[0](x))
    assert not torch.allclose(first[1](x), second[1](x))
