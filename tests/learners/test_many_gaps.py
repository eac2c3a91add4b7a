import numpy as np
import pytest
import torch
from sklearn.linear_model import Ridge
from sklearn.metrics import log_loss

from bestow_pyg.data.targets.link import Link
from bestow_pyg.learners.common.ridge import fit_labels

NUM_TARGETS = 20


def problem(num_rows, width):
    generator = torch.Generator().manual_seed(0)
    x = torch.randn(num_rows, width, generator=generator) + 3
    clean = (x - 3) @ torch.randn(width, NUM_TARGETS, generator=generator)
    y = clean + torch.randn(clean.shape, generator=generator)
    return x, clean, y, torch.rand(y.shape, generator=generator) < 0.3


@pytest.mark.parametrize('width', [8, 150])
def test_each_target_gets_the_ridge_of_its_own_rows(width):
    x, _, y, gaps = problem(120, width)
    weights = 0.5 + torch.arange(120) % 3
    gaps[:, 0] = True
    link = Link('identity', NUM_TARGETS)
    fitted = fit_labels(x, y.masked_fill(gaps, torch.nan), link, 50.0, weights)
    assert not fitted(x)[:, 0].any()
    for column in range(1, NUM_TARGETS):
        rows = ~gaps[:, column]
        own = Ridge(50.0).fit(x[rows], y[rows, column], weights[rows])
        np.testing.assert_allclose(
            fitted(x)[:, column], own.predict(x), atol=0.02
        )


def test_penalties_are_chosen_and_probabilities_calibrated():
    x, clean, y, gaps = problem(800, 8)
    labels = (y > 0).float().masked_fill(gaps, torch.nan)
    fitted = fit_labels(x, labels, Link('sigmoid', NUM_TARGETS))
    truth = (y > 0).flatten()
    least = log_loss(truth, torch.special.ndtr(clean).flatten())
    assert log_loss(truth, fitted(x).flatten()) < 1.1 * least
